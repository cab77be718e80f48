"""Taking a frame or array of numbers and categories column by column, and coding it for the engine."""

import itertools
import numbers
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import get_polars, is_polars_dataframe
from sklearn.utils import check_array

from covey.core.base import is_array, require
from covey.core.ranking_kernels import rank_whole_numbers
from covey.core.rows import read_only
from covey.forks import is_polars_stuck
from covey.kprototypes.source import MixedTable

_CACHED_BYTES = 2**18  # of rows turned into columns at once
_LISTED_ROWS = 4000  # Python codes this many cells in the time that a frame takes to plan a query
_LARGEST_NUMBER = 1e140  # sums of its squares fit float64


class Columns(NamedTuple):
    """Each column is a Narwhals series or a 1-D array. Only a frame has names."""

    cells: list[Any]
    names: list[Any] | None

    def name(self, place: int) -> str:
        return repr(self.names[place] if self.names else place)


def split_columns(X: Any, wanted: list[Any] | None = None) -> Columns:
    """The columns of X or, if it is a frame, the `wanted` ones in that order."""
    if sp.issparse(X):
        raise TypeError("Sparse input is not supported: pass a data frame or a dense array.")
    is_polars = is_polars_dataframe(X)
    frame = X if is_polars or isinstance(X, np.ndarray) else nw.from_native(X, eager_only=True, pass_through=True)
    if is_polars or isinstance(frame, nw.DataFrame):
        names, present = wanted or frame.columns, set(frame.columns)
        if absent := [name for name in names if name not in present]:
            raise ValueError(f"X has no column {', '.join(map(repr, absent))}, which the model was fitted on.")
        if 0 in frame.shape:
            raise ValueError(f"X has shape {frame.shape}, but needs at least one row and one column.")
        cells = map(frame.get_column, names)
        return Columns(list(map(_from_polars, cells) if is_polars else cells), list(names))
    if np.ma.is_masked(X):
        X = np.where(X.mask, None, X.data)
    elif isinstance(X, list | tuple):
        X = np.array(X, object)  # NumPy would turn the numbers beside a text into text
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c"):
        X = check_array(X, dtype=None, ensure_all_finite=False)
    by_column, step = np.empty(X.shape[::-1], X.dtype), 1 + _CACHED_BYTES // (X.shape[1] * X.itemsize)
    for start in range(0, len(X), step):
        by_column[:, start : start + step] = X[start : start + step].T
    return Columns(list(by_column), None)


def _from_polars(series: Any) -> Any:
    """A plain column without nulls becomes an array, as wrapping it would take longer than coding a few rows."""
    polars, kind = get_polars(), type(series.dtype)
    is_plain = kind in (polars.Float64, polars.Int64) or (kind is polars.String and len(series) <= _LISTED_ROWS)
    return series.to_numpy() if is_plain and not series.null_count() else nw.from_native(series, series_only=True)


def _is_missing(cell: Any) -> bool:
    return cell is None or not ((cell == cell) is True or (cell == cell) is np.True_)  # NaN, NaT and pandas' NA


def _holds_numbers(column: Any) -> bool:
    if isinstance(column, nw.Series):
        if column.dtype != nw.Object and not _is_pandas_objects(column):
            return column.dtype.is_numeric()
        column = column.to_numpy()
    if column.dtype != object:
        return column.dtype.kind in "iuf"
    return all((isinstance(x, numbers.Number) and not isinstance(x, bool)) or _is_missing(x) for x in column)


def _is_pandas_objects(column: Any) -> bool:
    return column.implementation.is_pandas_like() and column.to_native().dtype == object


def _refuse_dates(columns: Columns, place: int) -> None:
    column = columns.cells[place]
    if column.dtype.is_temporal() if isinstance(column, nw.Series) else column.dtype.kind in "mM":
        raise ValueError(f"Column {columns.name(place)} holds dates or times. Turn them into numbers, or drop it.")


def find_categorical(columns: Columns, categorical: Any) -> np.ndarray:
    """A mask of the categorical columns: those named, or else those that do not hold numbers."""
    d = len(columns.cells)
    if categorical is None:
        for place in range(d):
            _refuse_dates(columns, place)
        return np.array([not _holds_numbers(column) for column in columns.cells])
    keys = [categorical] if isinstance(categorical, str) or not np.iterable(categorical) else list(categorical)
    if len(keys) == d and all(isinstance(key, bool | np.bool_) for key in keys):
        return np.array(keys)
    mask = np.zeros(d, bool)
    for key in keys:
        if key in (columns.names or ()):
            mask[(columns.names or []).index(key)] = True
        elif isinstance(key, int | np.integer) and not isinstance(key, bool) and -d <= key < d:
            mask[key] = True
        else:
            raise ValueError(f"categorical has {key!r}, which is not the name or position of a column of X.")
    return mask


def check_columns(names: Any, is_categorical: Any, categories: Any, n_features: int) -> None:
    """Raise unless what a model has learned of its columns fits together."""
    require("is_categorical_", is_array(is_categorical, "b", n_features))
    require("columns_", names is None or (isinstance(names, list) and len(set(names)) == n_features))
    require("categories_", len(categories) == np.count_nonzero(is_categorical))
    require("categories_", all(isinstance(levels, list) for levels in categories))


def _as_numbers(columns: Columns, place: int) -> np.ndarray:
    column, name = columns.cells[place], columns.name(place)
    _refuse_dates(columns, place)
    if isinstance(column, nw.Series):
        column = (column.cast(nw.Float64) if column.dtype.is_numeric() else column).to_numpy()
    try:
        cells = [np.nan if _is_missing(cell) else cell for cell in column] if column.dtype == object else column
        values = np.asarray(cells, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {name} must hold numbers, unless it is named in categorical: {error}.") from None
    if (too_large := np.abs(values) > _LARGEST_NUMBER).any():
        row = too_large.argmax()
        raise ValueError(f"Column {name} has {values[row]} in row {row} (counting from 0), too large to square.")
    return values


def _distinct_numbers(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    if values.dtype.isnative and values.dtype.char not in "?eg":  # the kernel takes no booleans or unusual floats
        ranks, places = np.zeros(min(256 + len(values) // 16, 2**16 - 1), np.uint16), np.empty(len(values), np.uint16)
        levels = np.empty(len(ranks), values.dtype)
        if (count := rank_whole_numbers(read_only(np.ascontiguousarray(values)), ranks, levels, places)) >= 0:
            return levels[:count].tolist(), places
    levels, inverse = np.unique(values, return_inverse=True)
    return levels.tolist(), inverse + 1


def _distinct(column: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each cell's place among them from 1. A missing cell has such a value, or place 0."""
    if isinstance(column, nw.Series):
        if column.implementation.is_pandas_like():
            places, levels = column.to_native().factorize()
            return levels.tolist(), places + 1
        if len(column) <= _LISTED_ROWS and column.dtype in (nw.String, nw.Categorical, nw.Enum, nw.Boolean):
            return _distinct_cells(column.to_list())
        if column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)
        if (
            column.dtype.is_float()
            or column.dtype == nw.Object
            or (column.dtype.is_integer() and not column.null_count())
        ):
            return _distinct(column.to_numpy())
        if column.null_count() == len(column):
            return [], np.zeros(len(column), np.intp)
        if column.implementation.is_polars() and is_polars_stuck():
            return _distinct_cells(column.to_list())
        levels = column.drop_nulls().unique().to_list()
        places = column.replace_strict(levels, list(range(1, len(levels) + 1)), default=0, return_dtype=nw.Int32)
        return levels, places.to_numpy()
    if column.dtype.kind in "biuf":
        return _distinct_numbers(column)
    return _distinct_cells(column.tolist())


def _distinct_cells(cells: list[Any]) -> tuple[list[Any], np.ndarray]:
    lookup: dict[Any, int] = defaultdict(itertools.count(1).__next__)
    places = np.fromiter(map(lookup.__getitem__, cells), np.intp, len(cells))
    return list(lookup), places


def _plain(level: Any) -> Any:
    """A value that JSON can hold, or None if it is missing."""
    if _is_missing(level):
        return None
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else str(level)


def _as_codes(columns: Columns, place: int, known: list[Any] | None) -> tuple[list[Any], np.ndarray]:
    column = columns.cells[place]
    try:
        found, places = _distinct(column)
    except TypeError as error:
        cause = f"each cell of that argument must be a string or a number ({error})"
        raise TypeError(f"Column {columns.name(place)} of X cannot be categories: {cause}.") from None
    if known is None and isinstance(column, np.ndarray) and column.dtype.kind in "iu":
        return found, places  # sorted already, and none is missing
    found = [level if type(level) in (str, int) else _plain(level) for level in found]
    if known is None:
        known = sorted(set(found) - {None}, key=lambda level: (isinstance(level, str), level))
    if found == known:
        return known, places
    require("categories_", all(isinstance(level, str | int | float) for level in known))
    lookup = {level: code for code, level in enumerate(known, 1)} | {None: 0}
    if not lookup.keys() >= set(found):  # one file's 7 may be another's "7"
        spelled = {_spelling(level): code for code, level in enumerate(known, 1)}
        lookup = {level: spelled.get(_spelling(level), len(known) + 1) for level in found} | lookup
    return known, np.array([0, *map(lookup.__getitem__, found)], np.min_scalar_type(len(known) + 1))[places]


def _spelling(level: Any) -> str:
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def encode(
    columns: Columns, is_categorical: np.ndarray, categories: Sequence[list[Any]] | None = None
) -> tuple[MixedTable, list[list[Any]]]:
    """The table for the engine, and each categorical column's levels. Levels not in `categories` share a last code."""
    places = np.flatnonzero(is_categorical).tolist()
    known: Sequence[Any] = [None] * len(places) if categories is None else categories
    coded = [_as_codes(columns, place, levels) for place, levels in zip(places, known, strict=True)]
    values = [_as_numbers(columns, place) for place in np.flatnonzero(~is_categorical).tolist()]
    table = MixedTable(values, [codes for _, codes in coded], [len(levels) + 1 for levels, _ in coded])
    return table, [levels for levels, _ in coded]
