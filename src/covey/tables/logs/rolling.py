"""One pass over a log, which follows a recipe."""

import warnings
from collections.abc import Callable
from functools import cache, reduce
from operator import mul
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.tables.cells.spellings import strip_text
from covey.tables.encoders import DateEncoder
from covey.tables.encoders.date import show_day
from covey.tables.encoders.number import as_floats
from covey.tables.logs.lines import Lines, customer_keys
from covey.tables.logs.recipe import Figure, Recipe
from covey.tables.logs.totals import OWNER, Pile, Term, Totals
from covey.tables.names import find_columns, match_columns
from covey.tables.parallel import map_ahead

MIN_CUSTOMERS_TO_DATE = 50
"""From so many on, a log's latest line shows when it was made."""
_DECIMALS = 8  # Sums lose their noise: what was bought and returned makes 0.
_LINES, _FIRST, _LAST = "*", "^first$", "^last$"  # No column has such a name.


class Rollup(NamedTuple):
    customers: pl.DataFrame
    """In the order of their ids."""
    owners: np.ndarray
    """For each line, the place of its customer, or -1."""
    days: tuple[float, float] | None
    """The first line's moment, and the one up to which days were counted."""

    @property
    def n_unowned(self) -> int:
        return int(np.count_nonzero(self.owners < 0))

    def spread(self, values: np.ndarray, for_nobody: object) -> np.ndarray:
        """From a value for each customer to one for each line."""
        return np.append(values, np.array([for_nobody], values.dtype))[self.owners]


class _Stretch(NamedTuple):
    codes: np.ndarray
    """For each line, a number for its id as spelled: 0 for none."""
    terms: dict[str, Term]
    piled: dict[str, pl.DataFrame]


def roll_up(lines: Lines, recipe: Recipe, last_day: float | None = None) -> Rollup:
    """Columns are found by name. Days are counted up to `last_day`, or else to the latest line."""
    recipe = _without_absent(recipe, lines.table.columns)
    own_names = dict(zip(find_columns(recipe.columns, lines.table.columns), recipe.columns, strict=True))
    measured = [name for name, own in own_names.items() if own in recipe.measured]
    lines = lines.narrowed(list(own_names), measured, recipe.spellings)
    spelled = pl.Categories.random()
    held = pl.Series(["", None], dtype=pl.Categorical(spelled))  # The numbers last while a column holds one.

    def read(place: int) -> _Stretch:
        cells = lines.stretch(place).rename(own_names)
        ids = cells[recipe.by].cast(pl.String).cast(held.dtype)
        return _stretch(cells, ids.to_physical().fill_null(0).cast(pl.Int32), recipe)

    codes = np.empty(lines.table.height, np.int32)
    totals = Totals()
    piles = {each.name: Pile(_REDUCTIONS[each.kind]) for each in recipe.figures if _is_piled(each)}
    start = 0
    for stretch in map_ahead(read, range(lines.n_stretches)):
        codes[start : (start := start + len(stretch.codes))] = stretch.codes
        totals.add(stretch.codes.astype(np.intp), stretch.terms)
        for name, rows in stretch.piled.items():
            piles[name].add(rows)

    ids, owners = _customers(spelled.to_series().alias(recipe.by), lines.table.schema[next(iter(own_names))])
    if len(ids) == 0:
        raise ValueError(f"Column {recipe.by!r} is empty, so it names no customer.")
    sums = totals.merged(owners, len(ids))
    days = _days(sums[_FIRST], sums[_LAST], recipe, last_day) if recipe.date else None
    columns = [
        _from_pile(figure, piles.pop(figure.name).merged(owners), len(ids))
        if figure.name in piles
        else pl.Series(_from_sums(figure, sums, days), nan_to_null=True)
        for figure in recipe.figures
    ]
    named = (_tidied(column, figure) for column, figure in zip(columns, recipe.figures, strict=True))
    return Rollup(pl.DataFrame([ids, *named]), owners[codes], days)


def _without_absent(recipe: Recipe, present: list[str]) -> Recipe:
    """A column that is only carried over, such as an outcome, may be absent. A model says so if it needs it."""
    figures = (each for each in recipe.figures if not each.is_carried or match_columns(each.columns, present)[0])
    return recipe._replace(figures=tuple(figures))


def _is_piled(figure: Figure) -> bool:
    return figure.kind in _REDUCTIONS and bool(figure.columns)


_REDUCTIONS: dict[str, Callable[[pl.DataFrame], pl.DataFrame]] = {
    "frequency": lambda rows: rows.unique(),
    "latest": lambda rows: rows.group_by(OWNER, "cell").agg(pl.col("when").max()),
}


def _stretch(cells: pl.DataFrame, codes: pl.Series, recipe: Recipe) -> _Stretch:
    terms = {_LINES: Term(np.add, np.ones(cells.height))}
    when = np.zeros(cells.height)
    if recipe.date:
        dates = cells[recipe.date]
        when = as_floats(dates) / recipe.ticks_a_day if recipe.ticks_a_day else DateEncoder(recipe.date).read(dates)
        terms |= {_FIRST: Term(np.fmin, when), _LAST: Term(np.fmax, when)}
    numbers = cache(lambda name: as_floats(cells[name]))
    levels = {}
    piled = {}
    for figure in recipe.figures:
        if _is_piled(figure):
            column = cells[figure.columns[0]]
            rows = _orders(column) if figure.kind == "frequency" else _dated_cells(column, when)
            piled[figure.name] = _REDUCTIONS[figure.kind](rows.with_columns(codes.alias(OWNER)).drop_nulls("cell"))
        elif figure.category is not None:
            if figure.columns not in levels:
                levels[figure.columns] = figure.category.read(cells[figure.columns[0]])
            terms[figure.name] = Term(np.add, levels[figure.columns] == figure.level)
        elif figure.kind == "returns":
            terms[figure.name] = Term(np.add, reduce(np.fmin, map(numbers, figure.columns)) < 0)
        elif figure.kind in ("value", "total", "mean"):
            with np.errstate(all="ignore"):
                values = reduce(mul, map(numbers, figure.columns))
            is_known = np.isfinite(values)
            terms[figure.name] = Term(np.add, np.where(is_known, values, 0))
            terms[f"^{figure.name}: known$"] = Term(np.add, is_known)
    return _Stretch(codes.to_numpy(), terms, piled)


def _orders(column: pl.Series) -> pl.DataFrame:
    """A digest of 64 bits stands for each order. Two of one customer's would have to share one to count as one."""
    return (column.str.strip_chars() if column.dtype == pl.String else column).hash().to_frame("cell")


def _dated_cells(column: pl.Series, when: np.ndarray) -> pl.DataFrame:
    """Text is kept as codes, since a few of a stretch's own cells would hold on to the memory of all."""
    column = strip_text(column.to_frame()).to_series().cast(pl.Categorical) if column.dtype == pl.String else column
    return pl.DataFrame({"cell": column, "when": pl.Series(when, nan_to_null=True)})


def _customers(spelled: pl.Series, dtype: pl.DataType) -> tuple[pl.Series, np.ndarray]:
    """Each customer's id as given, in order, and the place among them of each spelling, or -1."""
    found = pl.DataFrame({"id": spelled, "key": customer_keys(spelled)}).with_row_index("code").drop_nulls("key")
    number = pl.col("key").cast(pl.Float64, strict=False)
    found = found.sort(number, "key", pl.col("id").str.len_bytes(), "id", nulls_last=True)
    owners = np.full(len(spelled), -1, np.int32)
    owners[found["code"].to_numpy()] = found["key"].rle_id().to_numpy()
    ids = found["id"].filter(found["key"].is_first_distinct()).alias(spelled.name)
    return ids.cast(dtype) if dtype.is_numeric() else ids, owners


def _days(firsts: np.ndarray, lasts: np.ndarray, recipe: Recipe, last_day: float | None) -> tuple[float, float]:
    """When the log begins, and the moment up to which days are counted."""
    lasts = np.sort(lasts[np.isfinite(lasts)])
    if len(lasts) == 0:
        raise ValueError(f"Column {recipe.date!r} holds no dates.")
    start = float(np.nanmin(firsts))
    # A few dates far ahead, such as 9999-12-31, would make every customer seem long gone.
    bulk = lasts[int(0.99 * (len(lasts) - 1))]
    end = float(lasts[lasts <= bulk + max(bulk - np.nanmedian(firsts), 365)][-1])
    if last_day is not None:
        if last_day + 1 <= end:
            raise ValueError(f"The log runs to {show_day(end)}, past the day that `as_of` gives.")
        return start, max(end, last_day + (recipe.days[1] if recipe.days else end) % 1)  # the fit's time of day
    if end < lasts[-1]:
        warnings.warn(
            f"{recipe.date!r} has a few dates as late as {show_day(lasts[-1])}; they count as {show_day(end)}.",
            stacklevel=2,
        )
    if recipe.days is not None and len(lasts) < MIN_CUSTOMERS_TO_DATE:
        end = max(end, recipe.days[1])
    return start, end


def _from_sums(figure: Figure, sums: dict[str, np.ndarray], days: tuple[float, float] | None) -> np.ndarray:
    match figure.kind:
        case "recency" | "tenure":
            assert days is not None
            elapsed = days[1] - sums[_LAST if figure.kind == "recency" else _FIRST]
            return np.floor(np.maximum(elapsed, 0) + 1e-9)
        case "frequency":
            return sums[_LINES]
        case "returns" | "share":
            return sums[figure.name] / sums[_LINES]
        case "any":
            return sums[figure.name] > 0
    n_known = sums[f"^{figure.name}: known$"]
    return np.where(n_known > 0, sums[figure.name] / (np.maximum(n_known, 1) if figure.kind == "mean" else 1), np.nan)


def _from_pile(figure: Figure, rows: pl.DataFrame, n_customers: int) -> pl.Series:
    if figure.kind == "frequency":
        return pl.Series(np.bincount(rows[OWNER].to_numpy(), minlength=n_customers))
    rows = rows.with_columns(pl.col(pl.Categorical).cast(pl.String))
    latest = rows.sort(OWNER, "when", "cell").filter(pl.col(OWNER).is_last_distinct())
    places = np.full(n_customers, latest.height)
    places[latest[OWNER].to_numpy()] = np.arange(latest.height)
    return latest["cell"].extend_constant(None, 1).gather(places)


def _tidied(column: pl.Series, figure: Figure) -> pl.Series:
    if figure.kind in ("recency", "frequency", "tenure"):
        column = column.cast(pl.Int64)
    elif figure.kind not in ("any", "latest"):
        column = column.round(_DECIMALS) + 0.0
    return column.alias(figure.name)
