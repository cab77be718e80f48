"""Telling rows of totals from data: by a label that says so, and by figures that sum up the other rows."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.cells.numbers import parse_numbers
from covey.tables.io.grid import is_word
from covey.tables.io.headers import Layout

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
        if column.dtype == pl.String and len(places := column.str.contains(_LABEL).arg_true()):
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
