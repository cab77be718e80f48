"""A table's numbers as given, in chunks that `KMeans` can pass over many times."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from covey.engine.chunks import Chunk, ChunkedRows
from covey.tables.arrays import scratch_folder, store
from covey.tables.formats import NO_HINTS, Hints
from covey.tables.frames import as_numbers, find_columns, list_widths, number_names
from covey.tables.layout import column_names
from covey.tables.long_table import LongTable, read_piece
from covey.tables.opening import open_table
from covey.tables.parallel import map_ahead
from covey.tables.pieces import Piece
from covey.tables.spellings import Spelling


@contextmanager
def numeric_chunks(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    in_place: bool = False,
    hints: Hints = NO_HINTS,
) -> Iterator[ChunkedRows]:
    """The numbers in a .npy, Parquet, CSV or JSON Lines file, or in a folder of them. They last as long as the block.

    A column of equally long lists counts as that many columns. Folders named ``key=value`` add none.

    Parameters
    ----------
    path : str or path
    columns : list of str, optional
        The columns to take, in this order. By default, all.
    in_place : bool, default=False
        Make every chunk read the user's own files, for workers on other machines or for a single pass. Otherwise all
        but .npy files are parsed once, into a scratch file in ``TMPDIR``, or in /var/tmp if that is not set.
    hints : Hints, optional
        The separator, the encoding and the like, in place of those detected.
    """
    with scratch_folder() as scratch:
        table = open_table(Path(path), scratch, hints, is_shared=in_place)
        yield number_chunks(table, columns, in_place)


def number_chunks(table: LongTable, columns: Sequence[str] | None = None, in_place: bool = False) -> ChunkedRows:
    """As `numeric_chunks`, for a table that is open. `feature_names` is None for lists and for unnamed columns."""
    names = table.drop(table.keys).columns if columns is None else find_columns(columns, table.columns)
    first, schema = table.pieces[0], pl.Schema({name: table.schema[name] for name in names})
    spellings = table.with_numbers(names).spellings
    head = table[np.arange(1)] if first.matrix else read_piece(first, schema, spellings)
    widths = list_widths(head := head.select(names))
    dtype, n_features = as_numbers(head, first.locate).dtype, len(number_names(names, widths))

    is_mapped = first.matrix is not None and not set(names) & set(table.keys)
    if is_mapped:
        own = column_names([""] * first.matrix().shape[1])  # type: ignore[misc]
        places = slice(None) if names == own else np.array([own.index(name) for name in names])
        reads = [partial(_mapped, piece.matrix, places, dtype) for piece in table.pieces]  # type: ignore[arg-type]
    else:
        reads = [partial(_parsed, piece, schema, spellings, widths) for piece in table.pieces]
    chunks = [Chunk(p.n_rows, read, p.file, p.first_row) for p, read in zip(table.pieces, reads, strict=True)]
    if not (is_mapped or in_place or table.scratch is None):
        chunks = store(map_ahead(lambda chunk: chunk.read(), chunks), table.scratch)
    is_named = not widths and names != column_names([""] * len(names))
    return ChunkedRows(chunks, n_features, dtype, names if is_named else None)


def _mapped(matrix: Callable[[], np.ndarray], places: slice | np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(matrix()[:, places], dtype)


def _parsed(piece: Piece, schema: pl.Schema, spellings: dict[str, Spelling], widths: dict[str, int]) -> np.ndarray:
    return as_numbers(read_piece(piece, schema, spellings), piece.locate, widths)
