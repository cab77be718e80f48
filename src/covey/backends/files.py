"""Rows that this process reads a chunk at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from covey.backends.sharded import LocalShards, ShardedSource
from covey.core.chunks import ChunkedRows, naming_bad_rows
from covey.core.validation import check_weights
from covey.lloyd import nearest
from covey.lloyd.memory import MemorySource
from covey.lloyd.protocol import Opener, Source


class RowsInChunks:
    """See `Placed`. `opener` and `applier` do each chunk's work."""

    def __init__(
        self, rows: ChunkedRows, n_threads: int, opener: Opener = MemorySource, applier: Any = nearest
    ) -> None:
        self._opener, self._applier = opener, applier
        self.shape, self.dtype, self.feature_names = rows.shape, rows.dtype, rows.feature_names
        self._chunks, self._n_threads = [chunk for chunk in rows.chunks if chunk.n_rows], n_threads

    def source(self, sample_weight: Any, cosine: bool, far_points: np.ndarray | None) -> Source:
        weights = check_weights(sample_weight, self.shape[0])
        shards = LocalShards(self._chunks, weights, cosine, self._n_threads, self._opener)
        return ShardedSource(shards, self.shape, self.dtype, cosine, self._n_threads, self._opener)

    def _each(
        self, apply: Callable[..., np.ndarray], centres: np.ndarray, cosine: bool
    ) -> Iterator[tuple[slice, np.ndarray]]:
        start = 0
        for chunk in self._chunks:
            X = chunk.read()
            with naming_bad_rows(X, *chunk.origin):
                result = apply(X, centres, cosine, self._n_threads)
            yield slice(start, start + chunk.n_rows), result
            start += chunk.n_rows

    def labels(self, centres: np.ndarray, cosine: bool) -> np.ndarray:
        labels = np.empty(self.shape[0], np.int32)
        for rows, part in self._each(self._applier.labels_of, centres, cosine):
            labels[rows] = part
        return labels

    def distances(self, centres: np.ndarray, cosine: bool) -> np.ndarray:
        distances = np.empty((self.shape[0], len(centres)), self.dtype)
        for rows, part in self._each(self._applier.distances_of, centres, cosine):
            distances[rows] = part
        return distances

    def cost(self, centres: np.ndarray, sample_weight: Any, cosine: bool) -> float:
        weights = check_weights(sample_weight, self.shape[0])
        parts = self._each(self._applier.costs_of, centres, cosine)
        return math.fsum(nearest.total_cost(costs, None if weights is None else weights[rows]) for rows, costs in parts)
