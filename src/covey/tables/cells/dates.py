"""Dates and durations as people write them: 2024-01-31, 31/01/2024, Jan 31, 2024, 19:10, 2:30 PM and 1h 20m."""

import re
from datetime import date

import numpy as np
import polars as pl

from covey.tables.cells.numbers import TIDY, evaluated

MAX_FORMATS = 6
USUAL_LAST_YEAR = 2069
"""Polars puts a two-digit year in the century that ends here."""
MAX_YEARS_TO_START = 10
MAX_YEARS_TO_END = 35
_BIRTH = re.compile(r"birth|born|dob\b|geburt|naissance|nacimiento", re.IGNORECASE)
_TIME = re.compile(
    r"(?P<gap>T|,? )\d\d?:\d\d(?P<seconds>:\d\d(\.\d+)?)?(?P<half> ?[AaPp][Mm])?"
    r"(?P<zone> ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?))?$"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_PLAIN_DATE = (
    TIDY.str.replace(_WEEKDAY, "")
    .str.replace(r"(?:GMT|UTC)([-+])(\d)$", "${1}0$2")
    .str.replace(r"(GMT|UTC)([-+])", "$2")
)
_DAYS = [
    (r"\d{4}([-/.])\d\d?([-/.])\d\d?", "%Y{}%m{}%d"),
    (r"(?:19|20)\d\d(-)(?:0\d|1[012])", "%Y{}%m"),
    (r"\d{4}(年)\d\d?(月)\d\d?(日)", "%Y{}%m{}%d{}"),
    (r"\d\d?(\.)\d\d?(\.)\d{4}", "%d{}%m{}%Y"),
    (r"\d\d(\.)\d\d(\.)\d\d", "%d{}%m{}%y"),
    (r"\d\d?([-/])\d\d?([-/])\d{4}", "{a}{}{b}{}%Y"),
    (r"\d\d?([-/])\d\d?([-/])\d\d", "{a}{}{b}{}%y"),
    (rf"\d\d?(\.? |[-/]?){_MONTH}(,? |[-/]?)\d{{4}}", "%d{}%B{}%Y"),
    (rf"\d\d?([- /]){_MONTH}([- /])\d\d", "%d{}%B{}%y"),
    (rf"{_MONTH}(\.? )\d\d?(,? )\d{{4}}", "%B{}%d{}%Y"),
    (rf"{_MONTH}([- ])\d{{4}}", "%B{}%Y"),
    (rf"{_MONTH}(-)\d\d", "%B{}%y"),
    (r"(?:0\d|1[012])(/)(?:19|20)\d\d", "%m{}%Y"),
]
_COUNT = r"\d+(?:[.,]\d+)?"
_GAP = r"[ ,]*"
_DURATION = (
    rf"(?i)^(?<sign>-)?P?(?:(?<y>{_COUNT}) ?y(?:(?:ea)?rs?)?{_GAP})?(?:(?<mo>{_COUNT}) ?mo(?:nth)?s?{_GAP})?"
    rf"(?:(?<w>{_COUNT}) ?w(?:(?:ee)?ks?)?{_GAP})?(?:(?<d>{_COUNT}) ?d(?:ays?)?{_GAP})?T?(?:"
    r"(?<days>\d+)\.(?<dh>\d\d):(?<dm>\d\d):(?<ds>\d\d(?:\.\d+)?)|(?<hh>\d+) ?h ?(?<hm>[0-5]\d)|"
    r"(?:(?<hours>\d+):)?(?<minutes>\d+):(?<seconds>[0-5]\d(?:[.,]\d+)?)(?: ?(?<half>[ap])\.?m\.?)?|"
    rf"(?:(?<h>{_COUNT}) ?h(?:(?:ou)?rs?)?{_GAP})?"
    rf"(?:(?<m>{_COUNT}) ?m(?:in(?:ute)?s?)?{_GAP})?"
    rf"(?:(?<s>{_COUNT}) ?s(?:ec(?:ond)?s?)?)?)$"
)
_PARTS = {
    31_557_600: "y",
    2_629_800: "mo",
    604_800: "w",
    86_400: "d days",
    3600: "h hours dh hh",
    60: "m minutes dm hm",
    1: "s seconds ds",
}
_SECONDS = {name: size for size, names in _PARTS.items() for name in names.split()}
HAS_SEVERAL_PARTS = r"\d:[0-5]\d|\d ?[A-Za-z]+[ ,]*\d|^PT?\d"
"""One part alone, such as 5 min, is an amount with a unit."""


def find_formats(sample: pl.Series, day_first: bool) -> tuple[str, ...]:
    """The strftime formats of the cells that look like dates, the commonest first."""
    # Cells of one shape share a format, so one of each is enough.
    shapes = (
        evaluated(_PLAIN_DATE, sample)
        .to_frame("cell")
        .group_by(pl.col("cell").str.replace_all(r"\d", "0").alias("shape"))
    )
    cells = shapes.agg(pl.col("cell").first(), pl.len()).sort("len", "shape", descending=True)["cell"]
    formats = dict.fromkeys(filter(None, (_format_of(cell, day_first) for cell in cells.head(100))))
    # %Y would take 24 for the year 24, so %y has the first try.
    return tuple(sorted(list(formats)[:MAX_FORMATS], key=lambda form: "%y" not in form))


def _format_of(cell: str, day_first: bool) -> str | None:
    clock = ""
    if time := _TIME.search(cell):
        cell = cell[: time.start()]
        clock = time["gap"] + ("%I:%M" if time["half"] else "%H:%M") + (":%S%.f" if time["seconds"] else "")
        clock += re.sub("[a-zA-Z]+", "%p", time["half"] or "") + re.sub(r"Z|[-+].*", "%#z", time["zone"] or "")
    first, second = ("%d", "%m") if day_first else ("%m", "%d")
    for pattern, form in _DAYS:
        if match := re.fullmatch(pattern, cell, re.IGNORECASE):
            return form.format(*match.groups(), a=first, b=second) + clock
    return None


def parse_dates(cells: pl.Series, formats: tuple[str, ...], last_year: int = USUAL_LAST_YEAR) -> pl.Series:
    """Dates from text, or moments in UTC if a format has a time. A cell that fits no format gives null.

    A two-digit year falls in the century that ends with `last_year`.
    """
    moments = _moments(cells.str.strip_chars(), formats, last_year)
    if moments.null_count() > cells.null_count():
        others = (moments.is_null() & cells.is_not_null()).arg_true()
        tidied = evaluated(_PLAIN_DATE, cells.gather(others))
        moments = moments.scatter(others, _moments(tidied, formats, last_year))
    return moments if any("%M" in form for form in formats) else moments.dt.date()


def _moments(cells: pl.Series, formats: tuple[str, ...], last_year: int) -> pl.Series:
    readings = []
    for form in formats:
        moment = pl.first().str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
        if "%y" in form:
            years = (last_year - moment.dt.year()) // 100 * 100
            moment = moment.dt.offset_by(years.cast(pl.String) + "y")
        readings.append(moment)
    return cells.to_frame().select(pl.coalesce(readings)).to_series()


def find_last_year(cells: pl.Series, formats: tuple[str, ...]) -> int:
    """The end of the century that holds a column's two-digit years.

    The years stay together, so the century is cut in the widest gap between them, and a gap after this year counts
    threefold. It is the latest century in which they end in the near future or before. Nobody is born in the future.
    """
    short = tuple(form for form in formats if "%y" in form)
    years = parse_dates(cells.unique(), short).dt.year().drop_nulls().to_numpy() if short else np.empty(0)
    if len(years) == 0:
        return USUAL_LAST_YEAR
    today = date.today().year
    if is_birth(cells.name):
        return today
    years = np.unique(years % 100)
    gaps = np.diff(years, append=years[0] + 100)
    cut = int(np.argmax(gaps * (1 + 2 * ((today - years) % 100 < gaps))))
    gap = int(gaps[cut])
    latest_end = today + min(MAX_YEARS_TO_END, MAX_YEARS_TO_START + 100 - gap)
    end = latest_end - (latest_end - int(years[cut])) % 100
    return end + gap // 2


def is_birth(name: str) -> bool:
    """Whether a column's name says that it holds dates of birth."""
    return _BIRTH.search(name) is not None


def parse_durations(cells: pl.Series) -> pl.Series:
    """Seconds from text, or null. Two fields are minutes and seconds, unless AM or PM follows them."""
    parts = cells.to_frame().select(TIDY.str.extract_groups(_DURATION)).to_series().struct.unnest()
    parts = parts.with_columns(pl.col(*_SECONDS).str.replace(",", ".").cast(pl.Float64, strict=False))
    counts = [pl.col(name) * size for name, size in _SECONDS.items()]
    total = pl.when(pl.any_horizontal(pl.col(*_SECONDS).is_not_null())).then(pl.sum_horizontal(counts))
    on_clock = pl.when(pl.col("hours").is_null()).then(total * 60).otherwise(total)
    in_day = on_clock % 43_200 + 43_200 * (pl.col("half").str.to_lowercase() == "p")
    seconds = pl.coalesce(in_day, total) * (1 - 2 * pl.col("sign").is_not_null().cast(pl.Int8))
    return parts.select(seconds.alias(cells.name)).to_series()
