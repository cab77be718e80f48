"""Rows that are read a chunk at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from covey.core.rows import largest_magnitude

CHUNK_BYTES = 32 * 2**20
"""A good size for a chunk: its pass outweighs the call, and a few of them take little memory."""
_MAX_CHUNK_ROWS = 2**18  # a pass keeps some 60 bytes for each row, however few its features

Origin = tuple[str | None, int]


class Chunk(NamedTuple):
    """Some rows, and where they come from. It can be pickled, so that a worker may do the reading."""

    n_rows: int
    read: Callable[[], np.ndarray]
    """Gives the same rows each time. Several threads may read different chunks at once."""
    file: str | None = None
    first_row: int = 0
    """Its index in that file, counting from 0."""

    @classmethod
    def at(cls, origin: Origin, n_rows: int, read: Callable[[], np.ndarray]) -> "Chunk":
        return cls(n_rows=n_rows, read=read, file=origin[0], first_row=origin[1])

    @property
    def origin(self) -> Origin:
        return self.file, self.first_row


@dataclass(frozen=True)
class ChunkedRows:
    """A matrix in chunks. A back end reads only a few of them at once."""

    chunks: Sequence[Chunk]
    n_features: int
    dtype: np.dtype
    feature_names: list[str] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return sum(chunk.n_rows for chunk in self.chunks), self.n_features


def chunk_rows(n_features: int, dtype: np.dtype) -> int:
    """How many rows make a good chunk."""
    return min(max(CHUNK_BYTES // (n_features * dtype.itemsize), 1), _MAX_CHUNK_ROWS)


def float_type(dtype: np.dtype) -> np.dtype:
    """The type in which the kernels take such values."""
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def chunks_of(X: np.ndarray, file: str | None = None) -> ChunkedRows:
    """Slices of an array of any numeric type and order, each converted only while it is in use."""
    dtype = float_type(X.dtype)
    size = chunk_rows(X.shape[1], dtype)
    parts = {start: X[start : start + size] for start in range(0, len(X), size)}
    chunks = [Chunk(len(part), partial(np.ascontiguousarray, part, dtype), file, at) for at, part in parts.items()]
    return ChunkedRows(chunks, X.shape[1], dtype)


@contextmanager
def naming_bad_rows(X: np.ndarray, file: str | None, first_row: int) -> Iterator[None]:
    """If a ValueError arises and `X` holds NaN or infinity, name that row by its index in its file."""
    try:
        yield
    except ValueError as error:
        finite = np.isfinite(X).all(axis=1)
        if finite.all():
            raise
        row = int(finite.argmin())
        cause = "NaN" if np.isnan(X[row]).any() else "infinity"
        where = f"{file or 'Input X'} contains {cause} in row {first_row + row} (counting from 0)"
        raise ValueError(f"{where}. Fill it or drop the row.") from error


def gathered(rows: ChunkedRows) -> np.ndarray:
    """All the rows in one array. Raises if a value is not finite."""
    whole = np.empty(rows.shape, rows.dtype)
    start = 0
    for chunk in rows.chunks:
        part = whole[start : start + chunk.n_rows]
        start = start + chunk.n_rows
        part[:] = chunk.read()
        with naming_bad_rows(part, *chunk.origin):
            largest_magnitude(part)
    return whole
