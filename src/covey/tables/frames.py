"""Taking a caller's table as a Polars frame, or as a matrix of numbers."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from covey.forks import require_polars
from covey.tables.cells.spellings import Spelling, infer_spellings, parse_columns
from covey.tables.io.formats import column_names, place_names

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 10_000_000


def as_frame(table: Any) -> pl.DataFrame:
    """A Polars frame from a Polars or pandas frame, an Arrow table, a dict of columns, rows, or a list of texts.

    A table on disk stays there. It has `columns` and a `shape`, and gives a frame for an array of row numbers.
    """
    require_polars()
    if getattr(type(table), "is_on_disk", False):
        return table
    if isinstance(table, pl.LazyFrame):
        return as_frame(table.collect())
    if isinstance(table, pl.DataFrame):
        renamed = table.clone()
        renamed.columns = column_names(table.columns)
        return renamed
    if isinstance(table, str) or hasattr(table, "__fspath__"):
        raise ValueError("Expected a table, not a file name; pass covey.read_table(path).")
    if hasattr(table, "toarray"):
        raise ValueError("A sparse matrix is not a table; give it to covey.KMeans.")
    if hasattr(table, "to_frame"):
        return as_frame(table.to_frame())
    if hasattr(table, "iloc"):
        names = column_names([str(name) for name in table.columns])
        return pl.DataFrame([_from_pandas(table.iloc[:, place]).alias(name) for place, name in enumerate(names)])
    if isinstance(table, dict) or hasattr(table, "__arrow_c_stream__"):
        return as_frame(pl.DataFrame(table, strict=False))
    array = np.asarray(table, dtype=object if isinstance(table, list) else None)
    if array.ndim == 1 and any(isinstance(cell, str) for cell in array[:100]):
        array = array[:, None]
    if array.ndim != 2:
        raise ValueError(f"Reshape your data into rows and columns; it has shape {array.shape}.")
    if array.shape[1] == 0:
        raise ValueError(f"The table has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required.")
    names = place_names(array.shape[1])
    return pl.DataFrame([_from_array(column).alias(name) for name, column in zip(names, array.T, strict=True)])


def _from_pandas(column: Any) -> pl.Series:
    # pl.from_pandas needs PyArrow, and refuses the mixed columns that spreadsheets give.
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _from_array(column.to_numpy())
    if column.dtype == "category":
        levels = _from_pandas(column.cat.categories.to_series().astype(object)).cast(pl.String).cast(pl.Categorical)
        return levels.gather(pl.Series(column.cat.codes.to_numpy()).replace(-1, None))
    if column.dtype.name in ("str", "string") and column.dtype.storage == "pyarrow":
        return pl.Series(column.array.__arrow_array__())
    return _from_array(column.astype(object).to_numpy(na_value=None))


def _from_array(values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if values.dtype.kind in "mM":
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind != "O":
        return pl.Series(values)
    cells = [None if isinstance(cell, float) and cell != cell else cell for cell in values]
    try:
        column = pl.Series(cells)
    except (TypeError, OverflowError):
        column = pl.Series(dtype=pl.Object)
    return pl.Series([None if cell is None else str(cell) for cell in cells]) if column.dtype == pl.Object else column


def sample_places(table: Any, rng: np.random.Generator) -> np.ndarray:
    """The rows that stand for a table, ascending: all of a short one."""
    size = min(table.height, SAMPLE_ROWS, max(SAMPLE_CELLS // table.width, 5000))
    return np.sort(rng.choice(table.height, size, replace=False)) if size < table.height else np.arange(size)


def shuffled_rows(keys: np.ndarray | pl.Series, rng: np.random.Generator) -> np.ndarray:
    """The rows in a random order that depends on their `keys` alone, so that no order of a table changes a result."""
    columns = [keys] if isinstance(keys, pl.Series) else list(keys.T)
    if not columns:
        return rng.permutation(len(keys))
    frame = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    places = frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series()
    return rng.permutation(places.to_numpy().astype(np.intp))


def parse_text(table: pl.DataFrame, force: bool = False) -> pl.DataFrame:
    """Parse the text columns that hold numbers or dates, and refuse any that can be read in two ways."""
    return parse_columns(table, certain_spellings(table, force))


def certain_spellings(table: pl.DataFrame, force: bool) -> dict[str, Spelling]:
    spellings = infer_spellings(table, force=force)
    for spelling in spellings.values():
        if spelling.doubt:
            raise ValueError(spelling.doubt)
    return spellings


def as_numbers(
    table: pl.DataFrame, locate: Callable[[int], str] = "{:,}".format, widths: Mapping[str, int] | None = None
) -> np.ndarray:
    """The table's cells as a matrix, for clustering as given. Names the first cell that is not a finite number.

    A column of lists counts as several, as many as `widths` says or as its first list has. `locate` words a row's
    number, which counts from 1.
    """
    table = parse_text(table, force=True)
    if table.width == 0:
        raise ValueError("No column is left to cluster.")
    widths = list_widths(table) if widths is None else widths
    kinds = set()
    for column in table:
        kinds.add(kind := getattr(column.dtype, "inner", column.dtype))
        if not (kind.is_numeric() or kind == pl.Boolean):
            raise ValueError(f"Column {column.name!r} does not hold numbers; leave it out, or use `covey.Segmenter`.")
    dtype = pl.Float32 if kinds <= {pl.Float32, pl.Float16} else pl.Float64
    if widths:
        blocks = [_as_block(column, dtype, widths.get(column.name), locate) for column in table]
        matrix = np.hstack(blocks) if len(blocks) > 1 else blocks[0]
    else:
        matrix = table.cast(dtype).to_numpy(order="c")
    check_finite(matrix, lambda: number_names(table.columns, widths), locate)
    return matrix


def check_finite(matrix: np.ndarray, names: Callable[[], list[str]], locate: Callable[[int], str]) -> None:
    if not np.isfinite(matrix).all():
        row, place = np.argwhere(~np.isfinite(matrix))[0]
        found = "infinity" if np.isinf(matrix[row, place]) else "a missing or unreadable number (NaN)"
        raise ValueError(
            f"Column {names()[place]!r} has {found} in data row {locate(row + 1)}; for that, use `covey.Segmenter`."
        )


def list_widths(table: pl.DataFrame) -> dict[str, int]:
    """The length of the first list in each column of lists."""
    lists = (column.drop_nulls() for column in table if column.dtype in (pl.List, pl.Array))
    return {column.name: len(column[0]) if len(column) else 1 for column in lists}


def number_names(columns: Iterable[str], widths: Mapping[str, int]) -> list[str]:
    """A name for each column of `as_numbers`: ``age``, ``vector[0]``, ``vector[1]``."""
    spread = ([f"{name}[{place}]" for place in range(widths[name])] if name in widths else [name] for name in columns)
    return [name for names in spread for name in names]


def _as_block(column: pl.Series, dtype: Any, width: int | None, locate: Callable[[int], str]) -> np.ndarray:
    if width is None:
        return column.cast(dtype).to_numpy()[:, None]
    lengths = (column.list if column.dtype == pl.List else column.arr).len().fill_null(0)
    if len(odd := (lengths != width).arg_true()):
        raise ValueError(
            f"Column {column.name!r} has {lengths[odd[0]]} numbers in data row {locate(odd[0] + 1)}, and {width} in "
            "its first; every row needs equally many."
        )
    return column.explode().cast(dtype).to_numpy().reshape(len(column), width)
