"""Which columns of text are numbers or dates, and how they are spelled.

Spellings are inferred once, from cells spread over the table, and can then be applied to any chunk of it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.dates import find_formats, parse_dates
from covey.tables.numbers import is_missing, is_valid, parse_numbers, split_amounts, tidy
from covey.tables.parallel import map_columns

SAMPLE_CELLS = 1000
MIN_READABLE_SHARE = 0.9
MAX_SCALE_POINTS = 12
FEW_CELLS = 5
_STRIPPED = pl.col(pl.String).str.strip_chars().replace("", None)
_MARK_OR_ZERO, _CODE = r"^0\d|\d[.,]\d", r"^0\d+$"


class Spelling(NamedTuple):
    """How a column's text is read: as dates if it has `formats`, otherwise as numbers."""

    decimal: str = "."
    unit: str = ""
    formats: tuple[str, ...] = ()
    doubt: str = ""
    """A message for the user if the column can be read in two ways. It then stays text."""

    def parse(self, cells: pl.Series) -> pl.Series:
        if self.formats:
            return parse_dates(cells, self.formats)
        if self.unit == "" and _wholes(cells.head(20)) is not None and (whole := _wholes(cells)) is not None:
            return whole
        return parse_numbers(cells, self.decimal, self.unit)


def _wholes(cells: pl.Series) -> pl.Series | None:
    """Integers, if no cell holds anything else. A float would round a long one."""
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count() > cells.null_count():
        cells = strip_text(cells.to_frame()).to_series()
        whole = cells.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == cells.null_count() else None


def infer_spellings(
    table: pl.DataFrame,
    decimal: str | None = None,
    day_first: bool | None = None,
    usual_decimal: str | None = None,
    force: bool = False,
) -> dict[str, Spelling]:
    """The spelling of each text column that holds numbers or dates.

    A column that does not show its decimal mark or its order of day and month follows those that do. With `force`,
    codes with leading zeros and columns with many other words count as numbers too.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ',', not {decimal!r}.")

    def examine(cells: pl.Series) -> tuple[dict[str | None, Spelling], dict[bool | None, Spelling]]:
        sample = _sample(cells)
        readings = _number_readings(cells, sample, decimal, force) if len(sample) else {}
        return readings, _date_readings(cells, sample, day_first) if len(sample) and not readings else {}

    texts = {column.name: column for column in table if column.dtype == pl.String}
    examined = dict(zip(texts, map_columns(examine, texts.values(), table.height), strict=True))
    numbers = {name: readings for name, (readings, _) in examined.items() if readings}
    dates = {name: orders for name, (_, orders) in examined.items() if orders}

    shown_marks = {mark for readings in numbers.values() if len(readings) == 1 for mark in readings} - {None}
    shown_orders = {order for orders in dates.values() if len(orders) == 1 for order in orders} - {None}
    mark = shown_marks.pop() if len(shown_marks) == 1 else usual_decimal
    order = shown_orders.pop() if len(shown_orders) == 1 else None
    spellings = {}
    for name, readings in numbers.items():
        only = next(iter(readings.values())) if len(readings) == 1 else readings.get(mark)
        spellings[name] = only or _settle_mark(table[name], readings)
    for name, orders in dates.items():
        only = next(iter(orders.values())) if len(orders) == 1 else orders.get(order)
        spellings[name] = only or Spelling(
            doubt=f"In column {name!r}, the date {_sample(table[name])[0]!r} may have the day or the month first; "
            "give --day-first or --month-first (day_first in read_table)."
        )
    return spellings


def apply_spellings(table: pl.DataFrame, spellings: dict[str, Spelling]) -> tuple[pl.DataFrame, list[str]]:
    """The table with those columns parsed, and a note on each that has cells which could not be read."""
    parsed = parse_columns(table, spellings)
    lost = unreadable_rows(table, parsed).items()
    return parsed, [unreadable_note(name, spellings[name], f"{rows[0] + 1:,}", len(rows)) for name, rows in lost]


def parse_columns(table: pl.DataFrame, spellings: dict[str, Spelling]) -> pl.DataFrame:
    names = [name for name in table.columns if name in spellings and not spellings[name].doubt]
    parsed = map_columns(lambda name: spellings[name].parse(table[name]), names, table.height)
    return table.with_columns(parsed) if parsed else table


def strip_text(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(_STRIPPED) if pl.String in table.dtypes else table


def unreadable_rows(table: pl.DataFrame, parsed: pl.DataFrame) -> dict[str, pl.Series]:
    """For each column that has some, the rows whose cell holds something, but no number or date."""
    found = {}
    for cells, values in zip(table, parsed, strict=True):
        if values.null_count() > cells.null_count():
            lost = (values.is_null() & cells.is_not_null()).arg_true()
            found[cells.name] = lost.filter(~is_missing(cells.gather(lost)))
    return {name: rows for name, rows in found.items() if len(rows)}


def unreadable_note(name: str, spelling: Spelling, first_row: str, n_rows: int) -> str:
    return (
        f"Column {name!r} has no {'date' if spelling.formats else 'number'} in data row {first_row}"
        + (f" and {n_rows - 1:,} more; they count" if n_rows > 1 else "; it counts")
        + " as missing."
    )


def specimens(table: pl.DataFrame, n_rows: int) -> pl.DataFrame:
    """Rows from which `infer_spellings` learns what it would from this part of a table: some at random, some rare."""
    texts = table.select(pl.col(pl.String))
    rows = [np.random.default_rng(table.height).choice(texts.height, min(n_rows, texts.height), replace=False)]
    for cells in texts:
        if cells.count() < len(cells) / 10:
            rows.append(cells.is_not_null().arg_true().head(FEW_CELLS).to_numpy())
        if cells.drop_nulls().head(FEW_CELLS).cast(pl.Int64, strict=False).count():
            places = cells.str.contains(_MARK_OR_ZERO).arg_true()
            is_code = cells.gather(places).str.contains(_CODE)
            rows += [places.filter(is_code).head(1).to_numpy(), places.filter(~is_code).head(FEW_CELLS).to_numpy()]
    return texts[np.unique(np.concatenate(rows))]


def _sample(cells: pl.Series) -> pl.Series:
    cells = cells.drop_nulls() if cells.has_nulls() else cells
    if len(cells) > SAMPLE_CELLS:
        cells = cells.gather(np.sort(np.random.default_rng(0).choice(len(cells), SAMPLE_CELLS, replace=False)))
    return cells.filter(~is_missing(cells))


def _is_enough(n_read: int, n_cells: int) -> bool:
    return n_read >= MIN_READABLE_SHARE * n_cells or n_read == n_cells - 1 >= 4


def _number_readings(
    cells: pl.Series, sample: pl.Series, decimal: str | None, force: bool
) -> dict[str | None, Spelling]:
    """The spellings that fit best, by decimal mark; under None if the mark makes no difference."""
    if not force and not _is_enough(int(sample.str.contains(r"\d|^-?[iI]nf").sum()), len(sample)):
        return {}
    if not force and sample.str.contains(r"^\s*(0\d+|\+\d{9,}|\+\d+ [\d ]{7,}|\d{19,})\s*$").any():
        return {}
    if sample.cast(pl.Int64, strict=False).null_count() == 0:
        # The sample may have missed the few cells that have a mark or a leading zero.
        rare = cells.filter(cells.str.contains(_MARK_OR_ZERO))
        if not force and rare.str.contains(_CODE).any():
            return {}
        if len(rare) == 0:
            return {None: Spelling(decimal or ".")}
        sample = pl.concat([sample, rare.head(SAMPLE_CELLS)])
    shows_point = sample.str.contains(r"\.(\d\d?|\d{4,})$|^-?(0|\d{4,})\.").any()
    if decimal is None and shows_point and sample.cast(pl.Float64, strict=False).null_count() == 0:
        return {".": Spelling()}

    amounts = split_amounts(sample)
    if not force and sample.n_unique() <= MAX_SCALE_POINTS and amounts["digits"].null_count() >= 3:
        return {}  # A scale such as 1, 2, 3, "more" is a category.
    units = amounts.filter(pl.col("digits").is_not_null() & (pl.col("unit") != ""))["unit"]
    unit = units.mode().sort()[0] if len(units) else ""
    if unit.isalpha() and 2 * len(units) < len(sample):
        unit = ""
    counts = {mark: parse_numbers(sample, mark, unit).count() for mark in decimal or ".,"}
    most = max(counts.values())
    if not (_is_enough(most, len(sample)) or (force and most)):
        return {}
    if (
        not (amounts["digits"].str.contains("[.,]") & is_valid(amounts["digits"], ".")).any()
        and counts.get(".") == most
    ):
        return {None: Spelling(".", unit)}
    return {mark: Spelling(mark, unit) for mark, count in counts.items() if count == most}


def _settle_mark(cells: pl.Series, readings: dict[str | None, Spelling]) -> Spelling:
    """Every mark is followed by three digits. Beside whole numbers it groups thousands; alone it may be either."""
    sample = tidy(_sample(cells))
    marked = sample.filter(sample.str.contains(r"\d[.,]\d"))
    has_wholes = sample.n_unique() - marked.n_unique() >= min(5, marked.n_unique() + 1)
    has_commas = bool(marked.str.contains(",", literal=True).any())
    if has_commas == has_wholes or readings["."].unit in ("$", "£"):
        return readings["."]
    return Spelling(
        doubt=f"In column {cells.name!r}, the mark in {marked[0]!r} may set off decimals or thousands; "
        "give --decimal . or --decimal , (decimal in read_table)."
    )


def _date_readings(cells: pl.Series, sample: pl.Series, day_first: bool | None) -> dict[bool | None, Spelling]:
    """The spellings that fit best, by whether the day comes first; under None if that makes no difference."""
    sample = sample.str.strip_chars()
    if not _is_enough(int(sample.str.contains(r"^\w{1,9}\W.*\d\d|^\d").sum()), len(sample)):
        return {}
    formats = {order: find_formats(sample, order) for order in ([True, False] if day_first is None else [day_first])}
    if not all(formats.values()):
        return {}
    counts = {order: parse_dates(sample, forms).count() for order, forms in formats.items()}
    if not _is_enough(max(counts.values()), len(sample)):
        return {}
    if len(set(formats.values())) == 1:
        return {None: Spelling(formats=next(iter(formats.values())))}
    if counts[True] == counts[False]:
        counts = {order: parse_dates(cells.unique(), forms).count() for order, forms in formats.items()}
    return {order: Spelling(formats=formats[order]) for order in formats if counts[order] == max(counts.values())}
