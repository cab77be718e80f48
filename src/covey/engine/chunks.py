"""Rows that are read a chunk at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

CHUNK_BYTES = 32 * 2**20
"""A good size for a chunk: its pass outweighs the call, and a few of them take little memory."""


class Chunk(NamedTuple):
    """Some rows, and where they come from. It can be pickled, so that a worker may do the reading."""

    n_rows: int
    read: Callable[[], np.ndarray]
    """Gives the same rows each time. Several threads may read different chunks at once."""
    file: str | None = None
    first_row: int = 0
    """Its place in that file, counting from 0."""


@dataclass(frozen=True)
class ChunkedRows:
    """A matrix in chunks. `KMeans` takes it as it takes an array, and holds only a few chunks at once."""

    chunks: Sequence[Chunk]
    n_features: int
    dtype: np.dtype
    feature_names: list[str] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return sum(chunk.n_rows for chunk in self.chunks), self.n_features
