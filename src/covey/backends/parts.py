"""A table of any columns in parts, from files or from Dask, for a method that turns each part into numbers itself."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from covey.backends import inputs
from covey.backends.interface import Backend
from covey.backends.local import ChunkedBackend
from covey.core.chunks import Chunk, ChunkedRows
from covey.forks import require_polars

if TYPE_CHECKING:
    from covey.tables.io.long_table import LongTable

Encode = Callable[[Any], np.ndarray]


class Parts(Protocol):
    """The functions get a frame with at least one row, and must pickle."""

    def head(self) -> Any:
        """A frame with the columns' names and types."""

    def map(self, function: Callable[[Any], Any]) -> list[Any]: ...

    def encoded(self, encode: Encode, width: int, n_threads: int, is_reused: bool) -> AbstractContextManager[Backend]:
        """The rows that `encode` makes of the parts, in float64."""


def _call(function: Callable[[Any], Any], read: Callable[[], Any]) -> Any:
    return function(read())


class FileParts:
    """If the table has a scheduler, its workers read the parts."""

    def __init__(self, table: "LongTable") -> None:
        self._table = table
        self._readers = [table.reader(piece) for piece in table.pieces]

    def head(self) -> Any:
        return self._readers[0]()

    def map(self, function: Callable[[Any], Any]) -> list[Any]:
        return list(inputs.map_somewhere(partial(_call, function), self._readers, self._table.scheduler))

    def encoded(self, encode: Encode, width: int, n_threads: int, is_reused: bool) -> AbstractContextManager[Backend]:
        from covey.tables.io.arrays import store

        table = self._table
        reads = [partial(_call, encode, read) for read in self._readers]
        chunks = [Chunk(p.n_rows, read, p.file, p.first_row) for p, read in zip(table.pieces, reads, strict=True)]
        if is_reused and table.scheduler is None:
            chunks = store(inputs.map_somewhere(lambda read: read(), reads, None), table.scratch)
        rows = ChunkedRows(chunks, width, np.dtype(np.float64))
        if table.scheduler is None:
            return nullcontext(ChunkedBackend(rows, n_threads))
        return inputs.on_cluster(rows, table.scheduler)


@contextmanager
def open_parts(X: Any) -> Iterator[tuple[Parts | None, Any]]:
    """The parts of a large file or a Dask frame, or else None and the table in memory."""
    if inputs.is_dask_frame(X):
        from covey.backends.dask_frames import FrameParts

        yield FrameParts(X), None
    elif isinstance(X, str | os.PathLike):
        from covey.tables.io.disk import scratch_folder
        from covey.tables.io.reading import open_table, total_bytes, warn_of

        require_polars()
        with scratch_folder() as scratch:
            table = open_table(Path(X), scratch)
            warn_of(table.notes)
            table = table.select(name for name in table.columns if name not in table.keys)
            is_small = total_bytes(Path(X)) <= inputs.STREAMED_BYTES
            yield (None, table[np.arange(table.height)]) if is_small else (FileParts(table), None)
    else:
        yield (FileParts(X), None) if getattr(type(X), "is_on_disk", False) else (None, X)
