"""Numbers and durations from a cell's text. A column of any type has one, so a query suits any of them."""

from covey.sql.dialects import first_of, literal
from covey.sql.steps import Steps
from covey.tables.cells.numbers import NO_UNIT, Unit
from covey.tables.cells.spellings import Spelling
from covey.tables.encoders.number import SECONDS_A_DAY

_CURRENCY_WORDS = {"$": ("us$", "usd"), "€": ("eur",), "£": ("gbp",), "₹": ("inr", "rs.", "rs")}
_MULTIPLIERS = {"billion": "e9", "million": "e6", "thousand": "e3", "bn": "e9", "b": "e9", "m": "e6", "k": "e3"}


def holds(text: str, part: str) -> str:
    """A condition. LIKE would need a percent sign, which many drivers take for a parameter."""
    return f"REPLACE({text}, '{part}', '') <> {text}"


def from_end(text: str, n_back: int, length: int = 1) -> str:
    return f"SUBSTR({text}, LENGTH({text}) - {n_back - 1}, {length})"


def words(steps: Steps, text: str, count: int) -> list[str]:
    """The first words of a text that has single spaces. An absent one is empty."""
    return [steps.let(steps.dialect.word.format(text=text, place=place)) for place in range(1, count + 1)]


def number_in(steps: Steps, text: str) -> str:
    return steps.let(steps.dialect.number_in(steps.let(text)))


def read_number(steps: Steps, name: str, spelling: Spelling | None) -> str:
    """A plain number, or one that is spelled as the fit's file spelled it."""
    text = steps.cell(name)
    if spelling is None or (spelling.decimal is None and spelling.unit == NO_UNIT):
        return number_in(steps, text)
    marks = [(each, "") for each in ("\xa0", "\u202f", " ", "'", ")")] + [("(", "-"), ("\u2212", "-")]
    text = steps.replaced(text, marks + _unit_marks(spelling.unit) + [(",", "")] * (spelling.decimal != ","))
    if spelling.decimal == ",":
        is_grouped = f"{holds(text, ',')} OR ({steps.is_text(name)} = 1 AND {from_end(text, 4)} = '.')"
        text = first_of([(is_grouped, f"REPLACE(REPLACE({text}, '.', ''), ',', '.')")], text)
    return number_in(steps, text)


def _unit_marks(unit: Unit) -> list[tuple[str, str]]:
    """A factor becomes an exponent: 12% is 12e-2."""
    marks = [("%", "e-2")] * (unit.name == "%")
    for word in unit.name.split() if unit.name != "%" else []:
        forms = [*_CURRENCY_WORDS.get(word, ()), *[f"{word}s"] * word.isalpha(), word]
        marks += [(form, "") for form in forms]
    return marks + list(_MULTIPLIERS.items()) * unit.has_multipliers


def clock_seconds(hours: str, minutes: str, seconds: str, text: str) -> str:
    """Seconds from midnight. The `text` may say AM or PM."""
    halves = [
        (f"{holds(text, 'pm')} AND {hours} < 12", f"{hours} + 12"),
        (f"{holds(text, 'am')} AND {hours} = 12", "0"),
    ]
    return f"3600 * {first_of(halves, hours)} + 60 * {minutes} + COALESCE({seconds}, 0)"


def read_duration(steps: Steps, name: str) -> str:
    """Seconds, from 75, 1:15, 0:01:15, 2:30 PM, or 3 days 01:00:00 as the databases write an interval."""
    text = steps.cell(name)
    parts = [("-", ""), (" days", ":"), (" day", ":"), ("am", ""), ("pm", ""), (" ", ""), (",", "."), (":", " ")]
    first, second, third, fourth = (number_in(steps, each) for each in words(steps, steps.replaced(text, parts), 4))
    rest_of_day = f"COALESCE({clock_seconds(second, third, fourth, text)}, 0)"
    is_clock = f"{third} IS NOT NULL OR {holds(text, 'am')} OR {holds(text, 'pm')}"
    size = first_of(
        [
            (holds(text, "day"), f"{literal(SECONDS_A_DAY)} * {first} + {rest_of_day}"),
            (is_clock, clock_seconds(first, second, third, text)),
            (holds(text, ":"), f"60 * {first} + {second}"),
        ]
    )
    return steps.let(
        f"COALESCE({number_in(steps, text)}, CASE SUBSTR({text}, 1, 1) WHEN '-' THEN -1 ELSE 1 END * {size})"
    )
