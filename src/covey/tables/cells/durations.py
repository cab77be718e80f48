"""Lengths of time, and times of day, as people write them: 19:10 and 1:19:10 and 2:30 PM and 1h 20m and PT1H20M."""

import polars as pl

from covey.tables.cells.numbers import TIDY

_COUNT = r"\d+(?:[.,]\d+)?"
_GAP = r"[ ,]*"
_DURATION = (
    rf"(?i)^(?<sign>-)?P?(?:(?<d>{_COUNT})[ ]?d(?:ays?)?{_GAP})?T?(?:"
    r"(?:(?<hours>\d+):)?(?<minutes>\d+):(?<seconds>[0-5]\d(?:[.,]\d+)?)(?: ?(?<half>[ap])\.?m\.?)?|"
    rf"(?:(?<h>{_COUNT}) ?h(?:(?:ou)?rs?)?{_GAP})?"
    rf"(?:(?<m>{_COUNT}) ?m(?:in(?:ute)?s?)?{_GAP})?"
    rf"(?:(?<s>{_COUNT}) ?s(?:ec(?:ond)?s?)?)?)$"
)
_SECONDS = {"d": 86_400, "h": 3600, "hours": 3600, "m": 60, "minutes": 60, "s": 1, "seconds": 1}
HAS_SEVERAL_PARTS = r"\d:[0-5]\d|\d ?[A-Za-z]+[ ,]*\d|^PT?\d"
"""One part alone, such as 5 min, is an amount with a unit."""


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
