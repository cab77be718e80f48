"""Accounting for every record under a table's header: each is a row, or is left out with a note that says where."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import partial
from itertools import accumulate, compress, starmap
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.cells.numbers import evaluated, parse_numbers
from covey.tables.io.formats import Caution, and_more, column_names
from covey.tables.io.headers import HEAD_ROWS, Layout, is_comment, is_figure, is_word, may_name_columns
from covey.tables.io.long_table import Cut, Sampler, as_pieces

EDGE_ROWS = 6
MAX_SUMMED_COLUMNS = 20
_WORDS = (
    r"(?:grand |sub[- ]?|overall )?total(?:s|es?|i)?|sum(?:m[ae])?|(?:gesamt|zwischen)summe|(?:ins)?gesamt(?:ergebnis)?"
    r"|totaal|totalt|razem|toplam|итого|всего|合计|总计|小计|合計|総計|小計|합계"
)
_LABEL = rf"(?i)^\W*(?:(?:{_WORDS})\b.{{0,30}}|(?:\S+ ){{1,3}}(?:{_WORDS}))\W*$"
_BARE_LABEL = re.compile(rf"\W*(?:{_WORDS})\W*", re.IGNORECASE)
_CERTAIN_LABEL = re.compile(r"\W*(?:grand |sub[- ]?)totals?\W*", re.IGNORECASE)
_MEAN_LABEL = re.compile(r"\W*(?:average|avg|mean)\W*", re.IGNORECASE)
_STATISTIC_LABEL = re.compile(
    r"\W*(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count|st\.? ?d(?:ev)?)\W*", re.I
)
MAX_ROWS_BELOW = 10
_IS_BLANK = ~pl.first().str.contains(r"\S").fill_null(False)


class Suspect(NamedTuple):
    """A row that may hold totals."""

    place: int
    cells: tuple[str, ...]
    label: str
    """Empty for a first or last row that is suspected only for its large figures."""
    is_at_edge: bool


def is_totals_label(cell: str) -> bool:
    return _BARE_LABEL.fullmatch(cell) is not None


def shown(row: tuple[object, ...]) -> tuple[str, ...]:
    return tuple("" if cell is None else str(cell).strip() for cell in row)


def find_suspects(rows: pl.DataFrame, layout: Layout, is_first: bool, is_last: bool) -> list[Suspect]:
    """Those in a stretch of a table, in order."""
    found = {}
    for column in rows[:, : 2 + layout.n_index_columns]:
        if _may_hold_labels(column) and len(places := column.str.contains(_LABEL).arg_true()):
            for place, cells in zip(places, rows[places].iter_rows(), strict=True):
                found[place] = Suspect(place, shown(cells), column[place], is_at_edge=False)
    every = range(rows.height)
    edges = sorted({*every[: EDGE_ROWS * is_first], *every[::-1][: EDGE_ROWS * is_last]})
    for place, cells in zip(edges, map(shown, rows[edges].iter_rows() if edges else []), strict=True):
        words = list(filter(is_word, cells))
        label = next((word for word in words if re.match(_LABEL, word)), "")
        if len(words) == 1 and _STATISTIC_LABEL.fullmatch(words[0]):
            is_only_one = (rows.to_series(cells.index(words[0])) == words[0]).sum() == 1
            label = words[0] * is_only_one
        is_outermost = (is_first and place == 0) or (is_last and place == rows.height - 1)
        if label or (is_outermost and len(words) < 3 and _dwarfs_neighbours(rows, place, layout)):
            found[place] = Suspect(place, cells, label, is_at_edge=True)
    return [found[place] for place in sorted(found)]


def _may_hold_labels(column: pl.Series) -> bool:
    """One search of all the cells together is several times quicker than a search of each."""
    return column.dtype == pl.String and bool(column.str.join(" ").str.to_lowercase().str.contains(_WORDS).item())


def _dwarfs_neighbours(rows: pl.DataFrame, place: int, layout: Layout) -> bool:
    """A quick test that spares most files the pass over all their rows."""
    columns = [column for column in layout.figures if column < rows.width][-MAX_SUMMED_COLUMNS:]
    near = rows[:12, columns] if place == 0 else rows[-12:, columns].reverse()
    if near.height < 6 or not columns:
        return False
    cells = pl.concat(near.cast(pl.String))
    values = parse_numbers(cells, ".").zip_with(~cells.str.contains(r",\d\d?$"), parse_numbers(cells, ","))
    sizes = np.abs(values.to_numpy().reshape(near.width, near.height))
    is_given = sizes[:, 0] > 0
    is_large = sizes[:, 0] >= 0.999 * np.nansum(sizes[:, 1:], axis=1)
    return 2 * (is_given & is_large).sum() >= is_given.sum() > 0


def are_totals(suspects: list[Suspect], parts: Iterable[tuple[pl.DataFrame, list[int]]], layout: Layout) -> np.ndarray:
    """Which suspects hold totals: a firm called Total is still a row.

    `parts` make up the table. Each comes with the places of its suspects.
    """
    is_certain = np.array([_is_certain(suspect, layout) for suspect in suspects])
    if is_certain.all():
        return is_certain
    is_mean = np.array([_MEAN_LABEL.fullmatch(suspect.label) is not None for suspect in suspects])
    is_statistic = np.array([_STATISTIC_LABEL.fullmatch(suspect.label) is not None for suspect in suspects])
    is_labelled = np.array([bool(suspect.label) for suspect in suspects]) & ~is_statistic
    is_at_edge = np.array([suspect.is_at_edge for suspect in suspects])
    values, between, counts = _sums(suspects, parts)
    n_given = (np.nan_to_num(values) != 0).any(axis=2).sum(axis=1)
    n_rows = counts.max(initial=0)

    def n_near(sums: np.ndarray, tolerance: float = 1e-3) -> np.ndarray:
        return ((np.abs(values - sums) <= tolerance * np.abs(sums)) & (values != 0)).any(axis=2).sum(axis=1)

    def mostly(n_columns: np.ndarray) -> np.ndarray:
        return (2 * n_columns >= n_given) & (n_columns > 0)

    # A subtotal sums the rows up to the next one, above or below. One alone may be chance.
    is_subtotal = is_labelled & (mostly(n_near(between[:-1])) | mostly(n_near(between[1:])))
    is_subtotal &= is_subtotal.sum() >= max(2, (is_labelled & ~is_at_edge).sum() / 2)
    whole = between.sum(axis=0)
    kept = np.nan_to_num(values) * ~(is_subtotal | is_certain | is_statistic)[:, None, None]
    n_sums = np.maximum(n_near(whole), n_near(whole + kept.sum(axis=0) - kept))
    is_grand = is_labelled & (n_rows > 1) & np.where(is_at_edge, n_sums > 0, mostly(n_sums))
    # An export of the top rows may give the total of all.
    is_bare = np.array([is_totals_label(suspect.label) for suspect in suspects])
    exceeds = is_bare & is_at_edge & (n_rows >= 10) & mostly((values > np.abs(whole)).all(axis=2).sum(axis=1))
    is_unlabelled = mostly(n_sums) & (n_rows >= 5) & ((n_sums > 1) | (n_rows >= 20))
    is_average = is_mean & mostly(n_near(whole / np.maximum(counts, 1), 0.01))
    holds_totals = is_certain | is_subtotal | is_grand | exceeds | is_unlabelled | is_average
    return holds_totals | (is_statistic & (holds_totals & is_at_edge).any())


def _is_certain(suspect: Suspect, layout: Layout) -> bool:
    """Its label can be no name, or stands where the other rows have a number."""
    if not (suspect.is_at_edge and is_totals_label(suspect.label)) or sum(map(is_word, suspect.cells)) > 1:
        return False
    return bool(_CERTAIN_LABEL.fullmatch(suspect.label)) or suspect.cells.index(suspect.label) in layout.figures


def _sums(
    suspects: list[Suspect], parts: Iterable[tuple[pl.DataFrame, list[int]]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The suspects' figures, the sums of the other rows before, between and after them, and those rows' count.

    The last two axes are the columns and the two decimal marks.
    """
    given = {place for suspect in suspects for place, cell in enumerate(suspect.cells) if cell and not is_word(cell)}
    columns = sorted(given)[-MAX_SUMMED_COLUMNS:]
    values = np.full((len(suspects), len(columns), 2), np.nan)
    between = np.zeros((len(suspects) + 1, len(columns), 2))
    counts = np.zeros((len(columns), 2))
    n_above = 0
    for rows, places in parts:
        groups = n_above + np.searchsorted(places, np.arange(rows.height))
        for index, column in enumerate(columns):
            numbers = _both_readings(rows.to_series(column))
            values[n_above : n_above + len(places), index] = numbers[places]
            numbers[places] = np.nan
            counts[index] += np.isfinite(numbers).sum(axis=0)
            for mark, own in enumerate(np.nan_to_num(numbers, posinf=0, neginf=0).T):
                between[:, index, mark] += np.bincount(groups, own, len(between))
        n_above += len(places)
    return np.where(np.isfinite(values), values, np.nan), between, counts


def _both_readings(column: pl.Series) -> np.ndarray:
    """A column's numbers with a decimal point and with a comma. A mark that plainly fits worse is not tried."""
    if column.dtype != pl.String:
        numbers = column.cast(pl.Float64).to_numpy() if column.dtype.is_numeric() else np.full(len(column), np.nan)
        return np.stack([numbers, numbers], axis=1)
    sample = column.sample(min(len(column), 200), seed=0)
    fits = {mark: parse_numbers(sample, mark).count() for mark in ".,"}
    readings = [parse_numbers(column, mark).to_numpy() for mark, count in fits.items() if count == max(fits.values())]
    return np.stack([readings[0], readings[-1]], axis=1)


class Fate(IntEnum):
    """What a record is. From `BLANK_LINE` on, it is no row of the table."""

    ROW = 0
    SHORT_ROW = 1
    BLANK_LINE = 2
    EMPTY = 3
    HEADER = 4
    COMMENT = 5
    TOTALS = 6
    FOOTNOTE = 7


_NOTES = {
    Fate.SHORT_ROW: "There are fewer fields than columns in {}; the last cells count as missing.",
    Fate.EMPTY: "Left out the empty record in {}.",
    Fate.HEADER: "Left out the repeated header in {}.",
    Fate.COMMENT: "Left out the comment in {}.",
    Fate.TOTALS: "Left out the totals in {}.",
    Fate.FOOTNOTE: "Left out the notes under the table, in {}.",
}


class Records(NamedTuple):
    """A stretch of a text or a sheet, with a column for each of the layout's."""

    cells: pl.DataFrame
    lines: np.ndarray
    n_fields: np.ndarray
    totals: Sequence[int] = ()
    """The places of records that are known to hold totals."""


class Stretch(NamedTuple):
    """What is remembered of some records."""

    fetch: Callable[[], pl.DataFrame]
    n_records: int
    places: np.ndarray
    """Those of the records that are not plain rows, or that may hold totals. `lines` and `fates` are theirs."""
    lines: np.ndarray
    fates: np.ndarray
    suspects: list[Suspect]
    filled: set[int]
    """The columns that have a name or a cell."""
    specimens: pl.DataFrame | None
    text: Callable[[], bytes] | None = None
    """Its bytes, if they are standard CSV."""

    @property
    def left_out(self) -> np.ndarray:
        return self.places[self.fates >= Fate.BLANK_LINE]


def survey(
    records: Records,
    layout: Layout,
    is_first: bool = True,
    is_last: bool = True,
    sample: Sampler | None = None,
    fetch: Callable[[], pl.DataFrame] | None = None,
) -> Stretch:
    """With `sample`, the cells are let go, and `fetch` reads them again."""
    cells = records.cells
    fates = np.where(records.n_fields < cells.width, Fate.SHORT_ROW, Fate.ROW).astype(np.uint8)
    is_empty = _all(map(_blank, cells)).to_numpy()
    fates[is_empty] = Fate.EMPTY
    # In a table of one column, a blank line is how a missing cell is written.
    n_written = len(fates) - int(is_empty[::-1].argmin()) if cells.width == 1 else 0
    is_blank_line = is_empty & (records.n_fields == 1) & (np.arange(len(fates)) >= n_written)
    fates[is_blank_line & (is_last or cells.width > 1)] = Fate.BLANK_LINE
    for header in layout.header_rows:
        for place in np.flatnonzero(_repeats(cells, header)).tolist():
            names = [name.lstrip("\ufeff").lower() for name in shown(cells.row(place))]
            if names[: len(header)] == [name.lower() for name in header[: len(names)]]:
                fates[place] = Fate.HEADER
            elif sorted(names) == sorted(name.lower() for name in header):
                where = f"{layout.unit} {records.lines[place]}"
                raise ValueError(
                    f"the header stands again in {where}, with its columns in another order; split the file"
                )
    fates[list(records.totals)] = Fate.TOTALS
    if is_last:
        _mark_footnotes(records, fates, layout)
    for place in np.flatnonzero((fates == Fate.SHORT_ROW) & (records.n_fields == 1)).tolist():
        if is_comment([cells.item(place, 0)]):
            fates[place] = Fate.COMMENT
    _refuse_second_table(records, fates, layout)

    kept = np.flatnonzero(fates < Fate.BLANK_LINE)
    rows = cells if len(kept) == cells.height else cells[kept]
    suspects = [each._replace(place=int(kept[each.place])) for each in find_suspects(rows, layout, is_first, is_last)]
    is_odd = fates != Fate.ROW
    is_odd[[suspect.place for suspect in suspects]] = True
    filled = {place for place, name in enumerate(layout.names) if name or not _is_unused(rows.to_series(place))}
    return Stretch(
        fetch=fetch if sample and fetch else cells.clone,
        n_records=cells.height,
        places=np.flatnonzero(is_odd),
        lines=records.lines[is_odd],
        fates=fates[is_odd],
        suspects=suspects,
        filled=filled,
        specimens=sample(rows) if sample else None,
    )


def assemble(name: str, stretches: list[Stretch], layout: Layout) -> Cut:
    """The table that these stretches make up."""
    notes = [*layout.notes, *_settle_totals(stretches, layout)]
    for fate, note in _NOTES.items():
        if len(lines := np.concatenate([stretch.lines[stretch.fates == fate] for stretch in stretches])):
            notes.append(Caution(note.format(f"{layout.unit} {lines[0]}{and_more(len(lines) - 1)}")))
    places = sorted(set().union(*(stretch.filled for stretch in stretches)))
    names = dict(zip(places, column_names([layout.names[place] for place in places]), strict=True))
    counts = [stretch.n_records - len(stretch.left_out) for stretch in stretches]
    pieces = as_pieces(name, [partial(_rows, each.fetch, each.left_out, names) for each in stretches], counts)
    if len(names) == len(layout.names):
        texts = (None if each.fates.any() else each.text for each in compress(stretches, counts))
        pieces = [piece._replace(text=text) for piece, text in zip(pieces, texts, strict=True)]
    specimens = [_named(stretch.specimens, names) for stretch in stretches if stretch.specimens is not None]
    schema = specimens[0].schema if specimens else _named(stretches[0].fetch(), names).schema
    index = [names[place] for place in range(layout.n_index_columns) if place in names]
    return Cut(pieces, schema, notes, specimens=specimens or None, index_columns=index, gaps=_gaps(stretches, counts))


def _rows(fetch: Callable[[], pl.DataFrame], left_out: np.ndarray, names: dict[int, str]) -> pl.DataFrame:
    return _named(_without(fetch(), left_out), names)


def _without(cells: pl.DataFrame, places: np.ndarray) -> pl.DataFrame:
    return cells[np.delete(np.arange(cells.height), places)] if len(places) else cells


def _named(cells: pl.DataFrame, names: dict[int, str]) -> pl.DataFrame:
    named = cells.clone() if len(names) == cells.width else cells[:, list(names)]
    named.columns = list(names.values())
    return named


def _settle_totals(stretches: list[Stretch], layout: Layout) -> list[str]:
    """Change the fate of the suspects that hold totals, and remark on a likely one that does not."""
    suspects = [(stretch, suspect) for stretch in stretches for suspect in stretch.suspects]
    if not suspects:
        return []

    def parts() -> Iterator[tuple[pl.DataFrame, list[int]]]:
        for stretch in stretches:
            places = np.array([suspect.place for suspect in stretch.suspects], int)
            yield (
                _without(stretch.fetch(), stretch.left_out),
                (places - np.searchsorted(stretch.left_out, places)).tolist(),
            )

    notes: list[str] = []
    n_uses = Counter(suspect.label for _, suspect in suspects)
    verdicts = are_totals([suspect for _, suspect in suspects], parts(), layout)
    for (stretch, suspect), holds_totals in zip(suspects, verdicts, strict=True):
        index = np.searchsorted(stretch.places, suspect.place)
        if holds_totals:
            stretch.fates[index] = Fate.TOTALS
        elif suspect.is_at_edge and is_totals_label(suspect.label) and n_uses[suspect.label] == 1:
            where = f"{layout.unit} {stretch.lines[index]}"
            notes.append(Caution(f"The row {suspect.label!r} in {where} holds no column's sum, so it counts as data."))
    return notes


def _gaps(stretches: list[Stretch], counts: list[int]) -> np.ndarray:
    """See `Cut.gaps`. Totals above or below the table are its frame, and so is all that follows those below."""
    rows_above = []
    fates = []
    for stretch, start in zip(stretches, accumulate(counts, initial=0), strict=False):
        rows_above.append(start + stretch.left_out - np.arange(len(stretch.left_out)))
        fates.append(stretch.fates[stretch.fates >= Fate.BLANK_LINE])
    gaps = np.concatenate(rows_above)
    fate = np.concatenate(fates)
    is_inside = (gaps > 0) & (gaps < sum(counts))
    has_foot = (fate[gaps == sum(counts)] >= Fate.TOTALS).any()
    is_record = is_inside | ((fate == Fate.EMPTY) & ((gaps == 0) | ~has_foot))
    return gaps[is_record & (fate != Fate.BLANK_LINE)]


def _repeats(cells: pl.DataFrame, header: list[str]) -> np.ndarray:
    """Where a row holds only the header's names, as in files that were joined end to end."""
    pairs = list(zip(header, cells, strict=False))
    if sum(map(bool, header)) < 2 or any(name and column.dtype != pl.String for name, column in pairs):
        return np.zeros(cells.height, bool)

    cases = {case for name in header for case in (name, name.lower(), name.upper(), name.title(), name.capitalize())}
    forms = pl.Series([form for name in cases for form in (name, f" {name}", f"{name} ", f"\ufeff{name}")]).implode()

    def matches(name: str, column: pl.Series) -> pl.Series:
        return column.is_in(forms).fill_null(not name) if column.dtype == pl.String else column.is_null()

    return _all(starmap(matches, pairs)).to_numpy()


def _all(masks: Iterator[pl.Series]) -> pl.Series:
    """Where every mask is true. Later ones are not computed once the answer is nowhere."""
    both = next(masks)
    while both.any() and (mask := next(masks, None)) is not None:
        both &= mask
    return both


def _blank(column: pl.Series) -> pl.Series:
    return evaluated(_IS_BLANK, column) if column.dtype == pl.String else column.is_null()


def _is_unused(column: pl.Series) -> bool:
    return not (column.count() and str(column[0] or "").strip()) and _blank(column).all()


def _refuse_second_table(records: Records, fates: np.ndarray, layout: Layout) -> None:
    """After a gap and perhaps a title, a row of names stands over figures."""
    is_gap = np.isin(fates, [Fate.BLANK_LINE, Fate.EMPTY, Fate.COMMENT])
    is_row = fates < Fate.BLANK_LINE
    for place in np.flatnonzero(is_gap[:-2] & is_row[1:-1] & is_row[2:])[:HEAD_ROWS].tolist():
        rows = list(map(shown, records.cells.slice(place + 1, 3).rows()))
        n_titles = int(not any(rows[0][1:]) and len(rows) == 3)
        if may_name_columns(rows[n_titles], layout.figures) and any(map(is_figure, rows[n_titles + 1])):
            where = f"{layout.unit} {records.lines[place + 1]}"
            raise ValueError(f"a second table seems to begin in {where}; keep each table in a file or sheet of its own")


def _mark_footnotes(records: Records, fates: np.ndarray, layout: Layout) -> None:
    """Footnotes are the remarks at the end that follow a gap, are marked as comments, or are no full record."""
    is_gap = np.isin(fates, [Fate.BLANK_LINE, Fate.EMPTY])
    last = np.flatnonzero(~is_gap)[-MAX_ROWS_BELOW - 1 :].tolist()
    remarks = []
    for place in reversed(last[1:]):
        row = shown(records.cells.row(place))
        is_short = records.n_fields[place] < len(row)
        if not _is_remark(row, is_short, layout):
            return
        remarks.append(place)
        is_lone_phrase = records.n_fields[place] == 1 and records.n_fields[last[0]] > 2
        if is_gap[place - 1] or (len(remarks) == 1 and (is_lone_phrase or is_comment(list(row)))):
            fates[remarks] = Fate.FOOTNOTE
            gap_start = last[last.index(place) - 1] + 1
            fates[gap_start:][is_gap[gap_start:]] = Fate.BLANK_LINE  # They only set the notes apart.
            remarks = []


def _is_remark(row: tuple[str, ...], is_short: bool, layout: Layout) -> bool:
    if is_comment(list(row)):
        return True
    is_beside = not any(cell for name, cell in zip(layout.names, row, strict=True) if name)
    if is_beside and any(layout.names) and not any(row[: layout.n_index_columns]):
        return True
    if len(row) == 1 or not is_word(row[0]) or is_totals_label(row[0]):
        return False
    if not any(row[1:]):
        return " " in row[0] or 0 in layout.figures or is_short
    # "Rows:,300", or a sentence that its commas divide
    return (row[0].endswith(":") and not any(row[2:])) or (is_short and ": " in row[0])
