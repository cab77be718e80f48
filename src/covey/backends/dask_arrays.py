"""Rows in a Dask array or frame. This module needs the `dask` extra."""

import copy
import itertools
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import dask
import dask.array as da
import numpy as np

from covey.backends.interface import Backend
from covey.backends.local import ChunkedBackend, Shard
from covey.core.chunks import Chunk, ChunkedRows, Origin, float_type


def _as_floats(frame: Any) -> Any:
    if text := [name for name, dtype in frame.dtypes.items() if getattr(dtype, "kind", "O") not in "fiub"]:
        raise ValueError(f"The column {text[0]!r} is {frame.dtypes[text[0]]}, not numbers. Encode it or drop it.")
    return frame.astype(float_type(np.result_type(*(getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes))))


def _as_blocks(X: Any) -> Any:
    """A Dask array of floats in C order, in blocks of whole rows with known sizes."""
    if getattr(X, "ndim", None) != 2 or X.dtype.kind not in "fiub" or not isinstance(X._meta, np.ndarray):
        raise ValueError(f"X must be a Dask frame, or a 2-D Dask array of dense numbers, got {X!r}.")
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    if X.numblocks[1] > 1:
        X = X.rechunk({1: -1})
    dtype = float_type(X.dtype)
    return X.map_blocks(np.ascontiguousarray, dtype, dtype=dtype, meta=np.empty((0, 0), dtype))


def ready_client() -> Any:
    """The current `distributed` client once it has a worker, or None if there is no client."""
    if "distributed" not in sys.modules:
        return None
    from covey.backends.dask_cluster import wait_for_workers

    try:
        client = sys.modules["distributed"].get_client()
    except ValueError:
        return None
    wait_for_workers(client)
    return client


def _from_frame(frame: Any) -> Any:
    """An array with a block of known size for each partition of a frame or a series."""
    ready_client()  # with no worker, counting the rows would wait for ever
    # Tuning would fuse small partitions. `lengths=True` counts rows in another query, whose partitions may differ.
    with dask.config.set({"optimization.tune.active": False}):
        return frame.to_dask_array().compute_chunk_sizes()


def _map_block(
    X: np.ndarray, block_id: tuple[int, ...], positions: list[tuple[int, Origin]], call: tuple, empty: np.ndarray
) -> np.ndarray:
    start, origin = positions[block_id[0]]
    return Shard(chunk=Chunk.at(origin, len(X), X.view), start=start).call(1, *call) if len(X) else empty


class DaskBackend(Backend):
    """With no `distributed` client, this process computes the blocks a few at a time."""

    is_lazy = True

    def __init__(self, X: Any, n_threads: int, origins: Sequence[Origin] | None = None) -> None:
        self._frame = _as_floats(X) if hasattr(X, "columns") else None
        self._X = _as_blocks(X if self._frame is None else _from_frame(self._frame))
        if self._frame is not None and all(isinstance(name, str) for name in X.columns):
            self.feature_names = list(X.columns)
        self.shape = self._X.shape
        self.dtype = self._X.dtype
        self.n_threads = n_threads
        starts = list(itertools.accumulate(self._X.chunks[0][:-1], initial=0))
        self._positions = list(zip(starts, origins or [(None, start) for start in starts], strict=True))
        self._persisted: Any = None

    def _check_weights(self, sample_weight: Any) -> Any:
        if not dask.is_dask_collection(sample_weight):
            return da.from_array(super()._check_weights(sample_weight), self._X.chunks[:1])
        ready_client()
        weights = sample_weight.astype(np.float64)
        if hasattr(weights, "to_dask_array"):
            weights = _from_frame(weights)
        if weights.shape != self.shape[:1]:
            raise ValueError(f"sample_weight has shape {weights.shape}, expected one weight a row: {self.shape[:1]}.")
        low, high = dask.compute(weights.min(), weights.max())
        if not (low >= 0 and 0 < high < np.inf):
            raise ValueError(f"sample_weight runs from {low} to {high}. It must be finite, 0 or more, and not all 0.")
        return weights.rechunk(self._X.chunks[:1])

    def _executor(self, cache_bytes: float | None) -> Any:
        if (client := ready_client()) is not None:
            from covey.backends.dask_cluster import ClusterShards

            return ClusterShards(client, self._X, self.weights, self._positions, cache_bytes)
        blocks = zip(self._X.chunks[0], self._X.to_delayed().ravel(), self._positions, strict=True)
        chunks = [Chunk.at(origin, n, partial(block.compute, scheduler="sync")) for n, block, (_, origin) in blocks]
        local = ChunkedBackend(ChunkedRows(chunks, self.shape[1], self.dtype), self.n_threads)
        return local.with_weights(None if self.weights is None else self.weights.compute())

    def persist(self, cache_bytes: float) -> Self:
        twin = copy.copy(self)  # the workers drop the blocks when it goes
        twin._persisted = self._executor(cache_bytes)
        return twin

    def map_reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return (self._persisted or self._executor(None)).map_reduce(function, *arguments)

    def map_blocks(self, function: Callable[..., Any], *arguments: Any, dtype: Any, width: int | None = None) -> Any:
        call = function, *copy.deepcopy(arguments)  # they may be changed before the result is computed
        empty = np.empty(0 if width is None else (0, width), dtype)
        apply = partial(_map_block, positions=self._positions, call=call, empty=empty)
        if width is not None:
            return self._X.map_blocks(apply, chunks=(self._X.chunks[0], (width,)), meta=empty)
        values = self._X.map_blocks(apply, chunks=self._X.chunks[:1], drop_axis=[1], meta=empty)
        if self._frame is None:
            return values
        from covey.backends.dask_frames import FrameLabels

        return FrameLabels.of(values, self._frame, partial(apply, block_id=(0,), positions=[(0, ("a partition", 0))]))


class _FileBackend(DaskBackend):
    """The connection ends with the command, so results for each row are gathered at once."""

    def map_blocks(self, function: Callable[..., Any], *arguments: Any, dtype: Any, width: int | None = None) -> Any:
        return super().map_blocks(function, *arguments, dtype=dtype, width=width).compute()


def from_chunks(rows: ChunkedRows, n_threads: int) -> DaskBackend:
    chunks = [chunk for chunk in rows.chunks if chunk.n_rows]
    width = rows.n_features
    blocks = [da.from_delayed(dask.delayed(chunk.read)(), (chunk.n_rows, width), rows.dtype) for chunk in chunks]
    backend = _FileBackend(da.concatenate(blocks), n_threads, [chunk.origin for chunk in chunks])
    backend.feature_names = rows.feature_names
    return backend
