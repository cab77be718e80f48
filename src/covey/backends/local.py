"""Rows that this process works on: a matrix in memory, or chunks that are read again for each pass."""

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.backends.device import on_host
from covey.backends.interface import Backend, Block
from covey.core.chunks import Chunk, ChunkedRows, naming_bad_rows
from covey.core.rows import Matrix
from covey.jit.threads import map_in_threads

_MAX_AT_ONCE = 8  # blocks in memory; further threads share them


class MemoryBackend(Backend):
    """One block. Unless there is a `gpu`, a method can give `X` itself to its driver for rows in memory."""

    def __init__(self, X: Matrix, n_threads: int) -> None:
        self.X = X
        self.shape = X.shape
        self.dtype = X.dtype
        self.n_threads = n_threads

    def map_reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(Block(X=self.X, weights=self.weights, n_threads=self.n_threads, gpu=self.gpu), *arguments)

    def map_blocks(self, function: Callable[..., Any], *arguments: Any, dtype: Any, width: int | None = None) -> Any:
        return function(Block(X=self.X, n_threads=self.n_threads, gpu=self.gpu), *arguments)


@dataclass(kw_only=True)
class Shard:
    """A block that has yet to be read."""

    chunk: Chunk
    start: int
    weights: np.ndarray | None = None
    gpu: Any = None
    cache: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": None if self.cache is None else {}}

    def call(self, n_threads: int, function: Callable[..., Any], *arguments: Any) -> Any:
        X = self.chunk.read()
        block = Block(X=X, weights=self.weights, start=self.start, n_threads=n_threads, gpu=self.gpu, cache=self.cache)
        with naming_bad_rows(X, *self.chunk.origin):
            return function(block, *arguments)


def reduce_shards(shards: Sequence[Shard], n_threads: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Add up the results in the order of the shards, so that the total never depends on the threads."""
    at_once = min(n_threads, _MAX_AT_ONCE, len(shards))
    early: dict[int, Any] = {}
    total = None
    n_added = 0
    lock = threading.Lock()

    def add(position: int) -> None:
        nonlocal total, n_added
        result = shards[position].call(n_threads // at_once, function, *arguments)
        with lock:
            early[position] = result
            while n_added in early:
                total = early.pop(n_added) if total is None else total + early.pop(n_added)
                n_added += 1

    map_in_threads(add, range(len(shards)), at_once)
    return total


class ChunkedBackend(Backend):
    """A block for each chunk, of which only a few are in memory at once."""

    def __init__(self, rows: ChunkedRows, n_threads: int, gpu: Any = None) -> None:
        self.chunks = [chunk for chunk in rows.chunks if chunk.n_rows]
        self.shape = rows.shape
        self.dtype = rows.dtype
        self.feature_names = rows.feature_names
        self.n_threads = n_threads
        self.gpu = gpu

    def _shards(self, weights: np.ndarray | None) -> list[Shard]:
        edges = itertools.accumulate((chunk.n_rows for chunk in self.chunks), initial=0)
        return [
            Shard(chunk=chunk, start=start, weights=None if weights is None else weights[start:stop], gpu=self.gpu)
            for chunk, (start, stop) in zip(self.chunks, itertools.pairwise(edges), strict=True)
        ]

    def map_reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return reduce_shards(self._shards(self.weights), self.n_threads, function, *arguments)

    def map_blocks(self, function: Callable[..., Any], *arguments: Any, dtype: Any, width: int | None = None) -> Any:
        joined = np.empty(self.shape[0] if width is None else (self.shape[0], width), dtype)
        for shard in self._shards(None):
            part = shard.call(self.n_threads, function, *arguments)
            joined[shard.start : shard.start + shard.chunk.n_rows] = on_host(part)
        return joined
