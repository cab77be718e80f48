"""A table's numbers as given, in chunks that `KMeans` can pass over many times."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from covey.core.chunks import Chunk, ChunkedRows, naming_bad_rows
from covey.tables.frames import as_numbers, list_widths, number_names
from covey.tables.io.arrays import store
from covey.tables.io.disk import scratch_folder
from covey.tables.io.formats import NO_HINTS, Hints, are_unnamed, place_names
from covey.tables.io.long_table import LongTable
from covey.tables.io.reading import open_table, warn_of
from covey.tables.names import find_columns
from covey.tables.parallel import map_ahead


@contextmanager
def numeric_chunks(
    path: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    in_place: bool = False,
    hints: Hints = NO_HINTS,
) -> Iterator[ChunkedRows]:
    """The numbers in a .npy, Parquet, CSV or JSON Lines file, or in a folder of them. They last as long as the block.

    A column of equally long lists counts as that many columns. A frame's stored index and folders named
    ``key=value`` add none.

    Parameters
    ----------
    path : str or path
    columns : list of str, optional
        The columns to take, in this order. By default, all.
    in_place : bool, default=False
        Parse each chunk whenever it is read, which suits a single pass. Otherwise all but .npy files are parsed once,
        into a scratch file in ``TMPDIR``, or in /var/tmp if that is not set.
    hints : Hints, optional
        The separator, the encoding and the like, in place of those detected.
    """
    with scratch_folder() as scratch:
        table = open_table(Path(path), scratch, hints)
        warn_of(table.notes)
        names = [name for name in table.columns if name not in table.keys]
        yield table_numbers(table.select(find_columns(columns or names, table.columns)), in_place).rows


@dataclass(frozen=True)
class Numbers:
    """A matrix on disk with named columns. Like a `LongTable`, it gives a frame for an array of row numbers."""

    is_on_disk: ClassVar = True
    rows: ChunkedRows
    columns: list[str]

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, places: np.ndarray) -> pl.DataFrame:
        return pl.from_numpy(self.take(places), self.columns, orient="row")

    def take(self, places: np.ndarray) -> np.ndarray:
        """These rows, in the order asked."""
        taken = np.empty((len(places), self.rows.n_features), self.rows.dtype)
        start = 0
        for chunk in self.rows.chunks:
            if (is_own := (places >= start) & (places < start + chunk.n_rows)).any():
                matrix = chunk.read()
                taken[is_own] = matrix[places[is_own] - start]
                if not np.isfinite(taken[is_own]).all():
                    with naming_bad_rows(matrix, *chunk.origin):
                        raise ValueError("A value is not finite.")
            start += chunk.n_rows
        return taken


def table_numbers(table: LongTable, in_place: bool = False) -> Numbers:
    """All the table's columns as numbers. The chunks have `feature_names` unless columns are unnamed or are lists."""
    table, first = table.with_numbers(table.columns), table.pieces[0]
    head = table[np.arange(1)] if first.matrix else table.reader(first)()
    widths = list_widths(head)
    names = number_names(table.columns, widths)
    dtype = as_numbers(head, first.locate).dtype

    is_mapped = first.matrix is not None and not set(names) & set(table.keys)
    if is_mapped:
        own = place_names(first.matrix().shape[1])  # type: ignore[misc]
        places = slice(None) if names == own else np.array([own.index(name) for name in names])
        reads = [partial(_mapped, piece.matrix, places, dtype) for piece in table.pieces]  # type: ignore[arg-type]
    else:
        reads = [partial(_parsed, table.reader(piece), piece.locate, widths) for piece in table.pieces]
    chunks = [Chunk(p.n_rows, read, p.file, p.first_row) for p, read in zip(table.pieces, reads, strict=True)]
    if not (is_mapped or in_place):
        chunks = store(map_ahead(lambda chunk: chunk.read(), chunks), table.scratch)
    is_named = not widths and not are_unnamed(names)
    return Numbers(ChunkedRows(chunks, len(names), dtype, names if is_named else None), names)


def _mapped(matrix: Callable[[], np.ndarray], places: slice | np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(matrix()[:, places], dtype)


def _parsed(read: Callable[[], pl.DataFrame], locate: Callable[[int], str], widths: dict[str, int]) -> np.ndarray:
    return as_numbers(read(), locate, widths)
