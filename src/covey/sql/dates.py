"""Days since 1970 from a cell's text, by arithmetic: SQLite parses no format, and PostgreSQL stops at a bad date."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from covey.sql.cells import clock_seconds, from_end, number_in, words
from covey.sql.dialects import first_of, literal
from covey.sql.steps import Steps
from covey.tables.cells.spellings import Spelling
from covey.tables.encoders.date import FIRST_COMPACT_DATE, SERIAL_OF_EPOCH
from covey.tables.encoders.number import SECONDS_A_DAY

_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = "('mon', 'tue', 'wed', 'thu', 'fri', 'sat', 'sun')"
_DAYS_BEFORE_1970 = 719_469


class Reading(NamedTuple):
    """One way to read a cell, which counts if it `fits`."""

    fits: str
    year: str
    month: str
    day: str


def read_date(steps: Steps, text: str, spelling: Spelling | None) -> str:
    """A date or a timestamp, or a text in ISO's format or in one of the fit's, or a number such as 20250630."""
    spelling = spelling or Spelling()
    parts = _parts(steps, text, spelling.formats)
    number = number_in(steps, text)
    orders = dict.fromkeys(tuple(re.findall("%([YymBd])", form)) for form in (*_ISO_FORMATS, *spelling.formats))
    numbers = [number_in(steps, each) for each in parts[:3]]
    readings = [*_compact(number), *(_reading(steps, order, parts, numbers, spelling.last_year) for order in orders)]
    year = steps.let(first_of((each.fits, each.year) for each in readings))
    month = steps.let(first_of((each.fits, each.month) for each in readings))
    day = steps.let(first_of((each.fits, each.day) for each in readings))
    hours, minutes, seconds = (number_in(steps, f"SUBSTR({each}, 1, 2)") for each in parts[3:])
    time = f"COALESCE({clock_seconds(hours, minutes, seconds, text)} - {_zone_seconds(steps, text)}, 0)"
    moment = f"{_days(steps, year, month, day)} + {time} / {literal(SECONDS_A_DAY)}"
    return steps.let(first_of([(f"{number} < {FIRST_COMPACT_DATE}", f"{number} - {SERIAL_OF_EPOCH}")], moment))


def _parts(steps: Steps, text: str, formats: tuple[str, ...]) -> list[str]:
    """Three words for the day, and three for the time."""
    cases = [(f"SUBSTR({text}, 5, 1) = '-' AND SUBSTR({text}, 11, 1) = 't'", f"REPLACE({text}, 't', ' ')")]
    if any("%d%B%Y" in form for form in formats):
        spaced = f"SUBSTR({text}, 1, 2) || ' ' || SUBSTR({text}, 3, 3) || ' ' || SUBSTR({text}, 6)"
        cases.append((f"SUBSTR({text}, 3, 3) IN {_MONTHS}", spaced))
    if formats:
        weekday = steps.dialect.word.format(text=text, place=1)
        cases.append((f"SUBSTR({text}, 1, 3) IN {_WEEKDAYS}", f"SUBSTR({text}, LENGTH({weekday}) + 2)"))
    marks = dict.fromkeys("-:" + "".join(re.sub(r"%[.#]?\w|[A-Za-z ]", "", form) for form in formats) + "/.")
    return words(steps, steps.replaced(first_of(cases, text), [*((mark, " ") for mark in marks), ("  ", " ")]), 6)


def _compact(number: str) -> Iterator[Reading]:
    hundreds = f"FLOOR({number} / 100)"
    year = f"FLOOR({number} / 10000)"
    yield _checked(f"{number} >= 1e7", year, f"{hundreds} - 100 * {year}", f"{number} - 100 * {hundreds}")
    yield _checked(f"{number} < 1e6", hundreds, f"{number} - 100 * {hundreds}", "1")


def _reading(steps: Steps, order: tuple[str, ...], parts: list[str], numbers: list[str], last_year: int) -> Reading:
    """`order` holds the letters of a format's fields, such as d, m and Y."""
    place = order.index("y" if "y" in order else "Y")
    year = numbers[place]
    fits = f"LENGTH({parts[place]}) = {2 if 'y' in order else 4} AND {year} IS NOT NULL"
    if "y" in order:
        year = f"{year} + 100 * FLOOR(({last_year} - {year}) / 100)"
    if "B" in order:
        names = ((f"'{name}'", str(count)) for count, name in enumerate(_MONTHS, 1))
        month = steps.let(first_of(names, subject=f"SUBSTR({parts[order.index('B')]}, 1, 3)"))
    else:
        month = numbers[order.index("m")]
    if "d" in order:
        return _checked(fits, year, month, numbers[order.index("d")])
    return _checked(f"{fits} AND {parts[2]} = ''", year, month, "1")


def _checked(fits: str, year: str, month: str, day: str) -> Reading:
    return Reading(f"{fits} AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND 31", year, month, day)


def _days(steps: Steps, year: str, month: str, day: str) -> str:
    """Years are counted from March, so that a leap day comes last."""
    years = steps.let(f"CASE WHEN {month} <= 2 THEN {year} - 1 ELSE {year} END")
    months = f"CASE WHEN {month} <= 2 THEN {month} + 9 ELSE {month} - 3 END"
    leap_days = f"FLOOR({years} / 4) - FLOOR({years} / 100) + FLOOR({years} / 400)"
    return f"365 * {years} + {leap_days} + FLOOR((153 * {months} + 2) / 5.0) + {day} - {_DAYS_BEFORE_1970}"


def _zone_seconds(steps: Steps, text: str) -> str:
    """How far the time is ahead of UTC, if the text ends as +02, +0200 or +02:00 do."""
    minutes = number_in(steps, from_end(text, 2, 2))
    cases = []
    for length in 3, 5, 6:
        sign = from_end(text, length)
        size = f"3600 * ABS({number_in(steps, from_end(text, length, 3))})" + f" + 60 * {minutes}" * (length > 3)
        is_zone = f"LENGTH({text}) > {12 + length} AND {sign} IN ('+', '-')"
        cases.append((is_zone, f"CASE {sign} WHEN '-' THEN -1 ELSE 1 END * ({size})"))
    return first_of(cases, "0")
