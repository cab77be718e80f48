"""Dates as people write them: 2024-01-31 and 31/01/2024 and Jan 31, 2024, with or without a time."""

import re

import polars as pl

MAX_FORMATS = 6
_TIME = re.compile(
    r"(?P<gap>T|,? )\d\d?:\d\d(?P<seconds>:\d\d(\.\d+)?)?(?P<half> ?[AaPp][Mm])?(?P<zone> ?(Z|UTC|[-+]\d\d(:?\d\d)?))?$"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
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
]


def find_formats(sample: pl.Series, day_first: bool) -> tuple[str, ...]:
    """The strftime formats of the cells that look like dates, the commonest first."""
    # Cells of one shape share a format, so one of each is enough.
    shapes = sample.to_frame("cell").group_by(pl.col("cell").str.replace_all(r"\d", "0").alias("shape"))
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


def parse_dates(cells: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    """Dates from text, or moments in UTC if a format has a time. A cell that fits no format gives null."""
    cell = pl.first().str.strip_chars()
    readings = [cell.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None) for form in formats]
    moments = cells.to_frame().select(pl.coalesce(readings)).to_series()
    return moments if any("%M" in form for form in formats) else moments.dt.date()
