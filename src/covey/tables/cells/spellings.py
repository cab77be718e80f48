"""Which columns of text are numbers or dates, and how they are spelled.

Spellings are inferred once, from cells spread over the table, and can then be applied to any chunk of it.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covey.tables.cells.dates import (
    HAS_SEVERAL_PARTS,
    USUAL_LAST_YEAR,
    find_formats,
    find_last_year,
    is_birth,
    parse_dates,
    parse_durations,
)
from covey.tables.cells.numbers import (
    NO_UNIT,
    Unit,
    amount_values,
    find_unit,
    is_measure,
    is_missing,
    is_valid,
    parse_numbers,
    split_amounts,
    tidy,
)
from covey.tables.names import match_columns
from covey.tables.parallel import map_columns

SAMPLE_CELLS = 1000
MIN_READABLE_SHARE = 0.9
MAX_SCALE_POINTS = 12
FEW_CELLS = 5
MIN_CELLS_TO_SHOW_MARK = 20
_STRIPPED = pl.col(pl.String).str.strip_chars().replace("", None)
_MARK_OR_ZERO = r"^0\d|\d[.,]\d"
_CODE = r"^0\d+$"
_CODE_OR_PHONE = r"^(0\d+|\+\d{9,}|\+\d+ [\d ]{7,}|\d{19,})$"
_LETTERED_CODE = r"^\S*\p{L}\S*$|^\p{Lu}[\p{Lu}./]* ?\d"
_LONG_CODE = r"^\p{Lu}{1,3}-?\d{4,}$|^\d{4,}\p{L}$"
_CHOICES = r"^[1-9]\d?(, ?[1-9]\d?)*$"


class Spelling(NamedTuple):
    """How a column's text is read: as dates if it has `formats`, otherwise as durations or numbers."""

    decimal: str | None = None
    """None if nothing has shown the mark, since it makes no difference."""
    unit: Unit = NO_UNIT
    is_duration: bool = False
    formats: tuple[str, ...] = ()
    day_first: bool | None = None
    last_year: int = USUAL_LAST_YEAR
    doubt: str = ""
    """A message for the user if the column can be read in two ways. It then stays text."""

    def parse(self, cells: pl.Series) -> pl.Series:
        if self.formats:
            return parse_dates(cells, self.formats, self.last_year)
        if self.is_duration:
            return parse_durations(cells).fill_null(parse_numbers(cells, self.decimal or "."))
        if self.unit == NO_UNIT and _wholes(cells.head(20)) is not None and (whole := _wholes(cells)) is not None:
            return whole
        return parse_numbers(cells, self.decimal or ".", self.unit)


NO_SPELLINGS: Mapping[str, Spelling] = MappingProxyType({})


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
    learned: Mapping[str, Spelling] | None = None,
) -> dict[str, Spelling]:
    """The spelling of each text column that holds numbers or dates.

    A column that does not show its decimal mark or its order of day and month is read as a model has `learned` to, or
    else follows the columns that do. With `force`, and where a spelling was learned, codes with leading zeros and
    columns with many other words count as numbers too.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    texts = {column.name: column for column in table if column.dtype == pl.String}
    learned = learned or {}
    matches = zip(match_columns(learned, table.columns), learned.values(), strict=True)
    known = {name: spelling for name, spelling in matches if name in texts}

    def examine(cells: pl.Series) -> list[Spelling]:
        return _readings(cells, decimal, day_first, force or cells.name in known, known.get(cells.name, Spelling()))

    examined = zip(texts, map_columns(examine, texts.values(), table.height), strict=True)
    readings = {name: found for name, found in examined if found}
    has_points = any(len(found) == 1 and found[0].decimal == "." for found in readings.values())
    for name in [name for name, found in readings.items() if found[0].decimal == ","]:
        if not (force or decimal or name in known) and _are_choices(_sample(texts[name]), has_points):
            del readings[name]

    marks = _settled(readings, known, "decimal", decimal)
    orders = _settled(readings, known, "day_first", day_first)
    spellings = {}
    for name, found in readings.items():
        if found[0].formats:
            spellings[name] = _date_spelling(texts[name], found, orders[name], known.get(name))
        elif len(found) == 1:
            spellings[name] = found[0]._replace(decimal=marks[name])
        else:
            spellings[name] = _settle_mark(texts[name], found, marks[name], usual_decimal)
    return spellings


def _settled(
    readings: Mapping[str, list[Spelling]], known: Mapping[str, Spelling], field: str, given: Any
) -> dict[str, Any]:
    """Each column's decimal mark or order of day and month, or None if nothing says."""
    shown = {name: getattr(found[0], field) for name, found in readings.items() if len(found) == 1}
    shown = {name: value for name, value in shown.items() if value is not None}
    before = {name: getattr(spelling, field) for name, spelling in known.items()}
    before = {name: value for name, value in before.items() if value is not None}
    if any(shown[name] != before[name] for name in shown.keys() & before.keys()):
        before = {}  # The file has been saved under other regional settings.
    common = set(shown.values()) or set(before.values())
    usual = common.pop() if len(common) == 1 else None
    return {name: (before | shown).get(name, usual) if given is None else given for name in readings}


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
            places = _marks_or_zeros(cells)
            is_code = cells.gather(places).str.contains(_CODE)
            rows += [places.filter(is_code).head(1).to_numpy(), places.filter(~is_code).head(FEW_CELLS).to_numpy()]
    return texts[np.unique(np.concatenate(rows))]


def _marks_or_zeros(cells: pl.Series) -> pl.Series:
    """The places of cells with a mark or a leading zero. Most columns of whole numbers are cleared in one search."""
    has_some = cells.str.join("\n").str.contains(r"\A0\d|\n0\d|[.,]\d").item()
    return (cells if has_some else cells.clear()).str.contains(_MARK_OR_ZERO).arg_true()


def _sample(cells: pl.Series) -> pl.Series:
    cells = cells.drop_nulls() if cells.has_nulls() else cells
    if len(cells) > SAMPLE_CELLS:
        cells = cells.gather(np.sort(np.random.default_rng(0).choice(len(cells), SAMPLE_CELLS, replace=False)))
    return tidy(cells.filter(~is_missing(cells)))


def _is_enough(n_read: int, n_cells: int) -> bool:
    return n_read >= MIN_READABLE_SHARE * n_cells or n_read == n_cells - 1 >= 4


def _readings(
    cells: pl.Series, decimal: str | None, day_first: bool | None, force: bool, known: Spelling
) -> list[Spelling]:
    """The spellings that fit a column best: none for text, and two if it can be read in two ways."""
    sample = _sample(cells)
    n_digits = int(sample.str.contains(r"\d|^-?[iI]nf|^(?i:free)$").sum())
    if not sample.str.contains(r"\d|^-?[iI]nf").any() or (2 * n_digits <= len(sample) and not force):
        return []
    if known.formats and (dates := _date_readings(cells, sample, day_first, force=True)):
        return dates
    if known.is_duration or sample.str.contains(HAS_SEVERAL_PARTS).any():
        n_read = parse_durations(sample).count()
        n_seconds = sample.cast(pl.Float64, strict=False).is_between(0, 60).sum()
        if (2 * (n_read + n_seconds) > len(sample) and 20 * n_read > len(sample)) or (n_read and known.is_duration):
            return [Spelling(is_duration=True)]
    numbers = _number_readings(cells, sample, decimal, force, known.unit)
    if numbers and not numbers[0].doubt and (not force or 2 * numbers[0].parse(sample).count() > len(sample)):
        return numbers
    return _date_readings(cells, sample, day_first, force) or numbers


def _number_readings(
    cells: pl.Series, sample: pl.Series, decimal: str | None, force: bool, known: Unit
) -> list[Spelling]:
    if not force and sample.str.contains(_CODE_OR_PHONE).any():
        return []
    if sample.cast(pl.Int64, strict=False).null_count() == 0:
        # The sample may have missed the few cells that have a mark or a leading zero.
        rare = cells.gather(_marks_or_zeros(cells))
        if not force and rare.str.contains(_CODE).any():
            return []
        if len(rare) == 0:
            return [Spelling()]
        sample = pl.concat([sample, _sample(rare)])
    shows_point = sample.str.contains(r"\.(\d\d?|\d{4,})$|^-?(0|\d{4,})\.").any()
    if decimal is None and shows_point and sample.cast(pl.Float64, strict=False).null_count() == 0:
        return [Spelling(".")]

    amounts = split_amounts(sample)
    is_word = amounts["digits"].is_null() | amounts["bound"]
    if not force and sample.n_unique() <= MAX_SCALE_POINTS and is_word.sum() >= 3:
        return []  # A scale such as 1, 2, 3, "more" is a category.
    affixes = dict(amounts.drop_nulls("digits")["affix"].value_counts().iter_rows())
    has_marks = bool(amounts["digits"].str.contains(r"[.,]\d").any())
    unit = find_unit(affixes, has_marks, known)
    infinite = sample.cast(pl.Float64, strict=False).is_infinite().fill_null(False)
    is_read = {mark: amount_values(amounts, mark, unit).is_not_null() | infinite for mark in decimal or ".,"}
    most = max(int(each.sum()) for each in is_read.values())
    marks = [mark for mark, each in is_read.items() if each.sum() == most]
    unread = sample.filter(~is_read[marks[0]])
    if not _is_enough(most, len(sample)) and (other := _other_unit(affixes, unit, len(sample))):
        doubt = f"Column {cells.name!r} mixes amounts in {unit.name} and in {other}; convert them, or `ignore` it."
        return [Spelling(doubt=doubt)]
    if not force and sample.n_unique() <= MAX_SCALE_POINTS and unit.name and len(unread) >= 3:
        return []  # In "1. Never" and "2. Often", the commonest word is no unit.
    is_plain = not has_marks and unit == NO_UNIT
    if is_plain and not force and unread.filter(unread.str.contains(_LONG_CODE)).n_unique() >= FEW_CELLS:
        return []  # Invoice numbers, of which a few have a letter.
    if not (_is_enough(most, len(sample)) or (force and most) or _are_remarks(unread, len(sample), is_plain)):
        return []
    if "." in marks and not (amounts["digits"].str.contains("[.,]") & is_valid(amounts["digits"], ".")).any():
        return [Spelling(unit=unit)]
    return [Spelling(mark, unit) for mark in marks]


def _other_unit(affixes: Mapping[str, int], unit: Unit, n_cells: int) -> str:
    """The commonest currency or measure that cannot be converted to the column's own, if the two fill most of it."""
    others = {affix: count for affix, count in affixes.items() if unit.factor(affix) is None}
    other = find_unit(others, False).name
    is_mixed = unit.name and other and is_measure(unit.name) and is_measure(other)
    return other if is_mixed and _is_enough(sum(affixes.values()), n_cells) else ""


def _are_remarks(unread: pl.Series, n_cells: int, is_plain: bool) -> bool:
    """Whether these cells stand among numbers, as "refused" and "ND" do, and do not make the column one of codes."""
    if 2 * len(unread) >= n_cells:
        return False
    coded = unread.filter(unread.str.contains(r"\d"))
    if is_plain:
        return coded.n_unique() <= FEW_CELLS or 10 * coded.str.contains(_LETTERED_CODE).sum() < n_cells
    # A number with one mark too many is a version or a list.
    return 10 * coded.str.contains(r"^[\d.,]+$").sum() < n_cells


def _are_choices(sample: pl.Series, has_points: bool) -> bool:
    """Whether cells such as 1,5 list the boxes that were ticked. `has_points` if other columns have decimal points."""
    if not sample.str.contains(_CHOICES).all():
        return False
    lists = [tuple(map(int, cell.split(","))) for cell in sample.unique()]
    several = [items for items in lists if len(items) > 1]
    if any(len(items) > 2 for items in several):
        return True
    alone = {items[0] for items in lists if len(items) == 1}
    if any(first == second for first, second in several) or not alone:
        return False
    n_familiar = sum(alone.issuperset(items) for items in several)
    is_varied = len(several) >= FEW_CELLS and len({items[1] for items in several}) > 2
    return n_familiar >= 0.8 * len(several) and (is_varied or has_points)


def _settle_mark(cells: pl.Series, readings: list[Spelling], mark: str | None, usual: str | None) -> Spelling:
    """Every mark is followed by three digits. Beside whole numbers it groups thousands; alone it may be either."""
    point, comma = readings
    if mark is not None or usual == ".":
        return comma if mark == "," else point
    sample = _sample(cells)
    marked = sample.filter(sample.str.contains(r"\d[.,]\d"))
    has_wholes = sample.n_unique() - marked.n_unique() >= min(5, marked.n_unique() + 1)
    has_commas = bool(marked.str.contains(",", literal=True).any())
    if point.unit.name in ("$", "£") or (has_commas and has_wholes):
        return point
    if not has_commas and not has_wholes and (usual is None or len(sample) >= MIN_CELLS_TO_SHOW_MARK):
        return point
    return Spelling(
        unit=point.unit,
        doubt=f"In column {cells.name!r}, the mark in {marked[0]!r} may set off decimals or thousands; "
        "read the file with `decimal` set to . or ,",
    )


def _date_readings(cells: pl.Series, sample: pl.Series, day_first: bool | None, force: bool) -> list[Spelling]:
    if 2 * sample.str.contains(r"^\w{1,9}\W.*\d\d|^\d").sum() <= len(sample) and not force:
        return []
    formats = {order: find_formats(sample, order) for order in ([True, False] if day_first is None else [day_first])}
    if not all(formats.values()):
        return []
    counts = {order: parse_dates(sample, forms).count() for order, forms in formats.items()}
    n_dated = int(sample.str.contains(r"\d").sum())
    if not _is_enough(max(counts.values()), n_dated) or (2 * n_dated <= len(sample) and not force):
        return []
    if len(set(formats.values())) == 1:
        return [Spelling(formats=next(iter(formats.values())))]
    if counts[True] == counts[False]:
        counts = {order: parse_dates(cells.unique(), forms).count() for order, forms in formats.items()}
    best = [order for order in formats if counts[order] == max(counts.values())]
    return [Spelling(formats=formats[order], day_first=order) for order in best]


def _date_spelling(cells: pl.Series, readings: list[Spelling], order: bool | None, known: Spelling | None) -> Spelling:
    fitting = [each for each in readings if len(readings) == 1 or each.day_first == order]
    if not fitting:
        return Spelling(
            doubt=f"In column {cells.name!r}, the date {_sample(cells)[0]!r} may have the day or the month first; "
            "read the file with `day_first`."
        )
    formats = fitting[0].formats
    has_century = known is not None and any("%y" in form for form in known.formats) and not is_birth(cells.name)
    last_year = known.last_year if known and has_century else find_last_year(cells, formats)
    return Spelling(formats=formats, day_first=order, last_year=last_year)
