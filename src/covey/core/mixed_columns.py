"""Reading a frame or array of numbers and categories column by column, for k-modes, k-prototypes and Gower's distance.

It never needs Polars' thread pool, so it also works in a forked child, where `tables.frames.as_frame` cannot.
"""

import itertools
import numbers
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from covey.core.base import is_array, require
from covey.core.column_kernels import rank_whole_numbers
from covey.core.rows import read_only
from covey.forks import is_polars_stuck

_TRANSPOSED_BYTES = 2**18  # at once, so that they stay in the cache
_LISTED_ROWS = 4000  # Python codes this many cells in the time that a frame takes to plan a query
_LARGEST_NUMBER = 1e140  # sums of its squares fit float64


class Columns(NamedTuple):
    """Each column is a Narwhals series or a 1-D array. Only a frame has names."""

    cells: list[Any]
    names: list[Any] | None

    def name(self, position: int) -> str:
        return repr(self.names[position] if self.names else position)


class MixedTable(NamedTuple):
    """Columns of float64 with NaN where missing, and columns of codes from 1 to `n_levels` with 0 where missing."""

    numbers: Sequence[np.ndarray]
    codes: Sequence[np.ndarray]
    n_levels: Sequence[int]

    @property
    def shape(self) -> tuple[int, int]:
        return len([*self.numbers, *self.codes][0]), len(self.numbers) + len(self.codes)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64)

    def take(self, rows: np.ndarray) -> "MixedTable":
        return self._replace(numbers=[x[rows] for x in self.numbers], codes=[x[rows] for x in self.codes])

    def matrix(self) -> np.ndarray:
        """Rows laid out like centres, with NaN where missing."""
        return np.column_stack([*self.numbers, *(np.where(x == 0, np.nan, x) for x in self.codes)])


def split_columns(X: Any, wanted: list[Any] | None = None) -> Columns:
    """The columns of X or, if it is a frame, the `wanted` ones in that order."""
    if sp.issparse(X):
        raise TypeError("Sparse input is not supported: pass a data frame or a dense array.")
    frame = X if isinstance(X, np.ndarray) else nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        names = wanted or frame.columns
        present = set(frame.columns)
        if absent := [name for name in names if name not in present]:
            raise ValueError(f"X has no column {', '.join(map(repr, absent))}, which the model was fitted on.")
        if 0 in frame.shape:
            raise ValueError(f"X has shape {frame.shape}, but needs at least one row and one column.")
        return Columns(list(map(frame.get_column, names)), list(names))
    if np.ma.is_masked(X):
        X = np.where(X.mask, None, X.data)
    elif isinstance(X, list | tuple):
        X = np.array(X, object)  # NumPy would turn the numbers beside a text into text
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind != "c"):
        X = check_array(X, dtype=None, ensure_all_finite=False)
    by_column = np.empty(X.shape[::-1], X.dtype)
    step = 1 + _TRANSPOSED_BYTES // (X.shape[1] * X.itemsize)
    for start in range(0, len(X), step):
        by_column[:, start : start + step] = X[start : start + step].T
    return Columns(list(by_column), None)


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


def _refuse_dates(columns: Columns, position: int) -> None:
    column = columns.cells[position]
    if column.dtype.is_temporal() if isinstance(column, nw.Series) else column.dtype.kind in "mM":
        raise ValueError(f"Column {columns.name(position)} holds dates or times. Turn them into numbers, or drop it.")


def find_categorical(columns: Columns, categorical: Any) -> np.ndarray:
    """A mask of the categorical columns: those named, or else those that do not hold numbers."""
    d = len(columns.cells)
    if categorical is None:
        for position in range(d):
            _refuse_dates(columns, position)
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


def _as_numbers(columns: Columns, position: int) -> np.ndarray:
    column = columns.cells[position]
    name = columns.name(position)
    _refuse_dates(columns, position)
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


def _factorize(column: Any) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each cell's index among them from 1. A missing cell has such a value, or index 0."""
    if isinstance(column, nw.Series):
        if column.implementation.is_pandas_like():
            codes, levels = column.to_native().factorize()
            return levels.tolist(), codes + 1
        dtype = column.dtype
        if dtype.is_float() or dtype == nw.Object or (dtype.is_integer() and not column.null_count()):
            return _factorize(column.to_numpy())
        is_stuck = column.implementation.is_polars() and is_polars_stuck()
        if is_stuck or len(column) <= _LISTED_ROWS or column.null_count() == len(column):
            return _factorize_cells(column.to_list())
        column = column.cast(nw.String) if dtype in (nw.Categorical, nw.Enum) else column
        levels = column.drop_nulls().unique().to_list()
        codes = column.replace_strict(levels, list(range(1, len(levels) + 1)), default=0, return_dtype=nw.Int32)
        return levels, codes.to_numpy()
    return _factorize_numbers(column) if column.dtype.kind in "biuf" else _factorize_cells(column.tolist())


def _factorize_numbers(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    if values.dtype.isnative and values.dtype.char not in "?eg":  # the kernel takes no booleans or unusual floats
        ranks = np.zeros(min(256 + len(values) // 16, 2**16 - 1), np.uint16)
        levels = np.empty(len(ranks), values.dtype)
        codes = np.empty(len(values), np.uint16)
        if (count := rank_whole_numbers(read_only(np.ascontiguousarray(values)), ranks, levels, codes)) >= 0:
            return levels[:count].tolist(), codes
    levels, inverse = np.unique(values, return_inverse=True)
    return levels.tolist(), inverse + 1


def _factorize_cells(cells: list[Any]) -> tuple[list[Any], np.ndarray]:
    lookup: dict[Any, int] = defaultdict(itertools.count(1).__next__)
    codes = np.fromiter(map(lookup.__getitem__, cells), np.intp, len(cells))
    return list(lookup), codes


def _json_value(level: Any) -> Any:
    """A value that JSON can hold, or None if it is missing."""
    if _is_missing(level):
        return None
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, str | int | float) else str(level)


def sorted_levels(found: Iterable[Any]) -> list[Any]:
    return sorted(set(found) - {None}, key=lambda level: (isinstance(level, str), level))


def _as_codes(columns: Columns, position: int, known: list[Any] | None) -> tuple[list[Any], np.ndarray]:
    column = columns.cells[position]
    try:
        found, codes = _factorize(column)
    except TypeError as error:
        cause = f"each cell of that argument must be a string or a number ({error})"
        raise TypeError(f"Column {columns.name(position)} of X cannot be categories: {cause}.") from None
    if known is None and isinstance(column, np.ndarray) and column.dtype.kind in "iu":
        return found, codes  # sorted already, and none is missing
    found = [level if type(level) in (str, int) else _json_value(level) for level in found]
    if known is None:
        known = sorted_levels(found)
    if found == known:
        return known, codes
    require("categories_", all(isinstance(level, str | int | float) for level in known))
    lookup = {level: code for code, level in enumerate(known, 1)} | {None: 0}
    if not lookup.keys() >= set(found):  # one file's 7 may be another's "7"
        spelled = {_spelling(level): code for code, level in enumerate(known, 1)}
        lookup = {level: spelled.get(_spelling(level), len(known) + 1) for level in found} | lookup
    return known, np.array([0, *map(lookup.__getitem__, found)], np.min_scalar_type(len(known) + 1))[codes]


def _spelling(level: Any) -> str:
    return str(level).removesuffix(".0") if isinstance(level, float) else str(level)


def encode(
    columns: Columns, is_categorical: np.ndarray, categories: Sequence[list[Any]] | None = None
) -> tuple[MixedTable, list[list[Any]]]:
    """The coded table, and each categorical column's levels. Levels not in `categories` share a last code."""
    positions = np.flatnonzero(is_categorical).tolist()
    known: Sequence[Any] = [None] * len(positions) if categories is None else categories
    coded = [_as_codes(columns, position, levels) for position, levels in zip(positions, known, strict=True)]
    values = [_as_numbers(columns, position) for position in np.flatnonzero(~is_categorical).tolist()]
    table = MixedTable(values, [codes for _, codes in coded], [len(levels) + 1 for levels, _ in coded])
    return table, [levels for levels, _ in coded]
