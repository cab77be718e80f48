"""Rows in a Dask array or frame. Dask is imported only when there are some."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from covey.backends.sharded import LocalShards, ShardedSource, Shards
from covey.core.chunks import Chunk, ChunkedRows, Origin, float_type, naming_bad_rows
from covey.core.validation import check_jobs, check_weights
from covey.extras import import_extra
from covey.lloyd import nearest

_CONNECT_SECONDS = 10


def _as_floats(frame: Any) -> Any:
    if text := [name for name, dtype in frame.dtypes.items() if getattr(dtype, "kind", "O") not in "fiub"]:
        raise ValueError(f"The column {text[0]!r} is {frame.dtypes[text[0]]}, not numbers. Encode it or drop it.")
    return frame.astype(float_type(np.result_type(*(getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes))))


def _ready_client() -> Any:
    """The current `distributed` client once it has a worker, or None if there is no client."""
    try:
        client = import_extra("distributed", "dask").get_client()
    except ValueError:
        return None
    from covey.backends.dask_shards import wait_for_workers

    wait_for_workers(client)
    return client


def _from_frame(frame: Any) -> Any:
    from covey.backends.dask_frames import to_array

    if "distributed" in sys.modules:
        _ready_client()  # with no worker, counting the rows would wait for ever
    return to_array(frame)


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


def _apply_to_block(
    apply: Callable[..., np.ndarray],
    X: np.ndarray,
    origins: Sequence[Origin],
    centres: np.ndarray,
    cosine: bool,
    empty: np.ndarray,
    block_id: tuple[int, ...],
) -> np.ndarray:
    with naming_bad_rows(X, *origins[block_id[0]]):
        return apply(X, centres, cosine, 1) if len(X) else empty


class RowsOnCluster:
    """See `Placed`. With no `distributed` client, this process computes the blocks a few at a time."""

    def __init__(self, X: Any, n_threads: int, origins: Sequence[Origin] | None = None) -> None:
        self._frame = _as_floats(X) if hasattr(X, "columns") else None
        self._X = _as_blocks(X if self._frame is None else _from_frame(self._frame))
        has_names = self._frame is not None and all(isinstance(name, str) for name in X.columns)
        self.feature_names = list(X.columns) if has_names else None
        self.shape, self.dtype, self._n_threads = self._X.shape, self._X.dtype, n_threads
        self._origins = origins or [(None, start) for start in itertools.accumulate(self._X.chunks[0][:-1], initial=0)]

    def _weights(self, sample_weight: Any) -> Any:
        import dask
        import dask.array as da

        if sample_weight is None:
            return None
        if not dask.is_dask_collection(sample_weight):
            return da.from_array(check_weights(sample_weight, self.shape[0]), self._X.chunks[:1])
        if hasattr(sample_weight, "to_dask_array"):
            sample_weight = _from_frame(sample_weight.astype(np.float64))
        weights = sample_weight.astype(np.float64)
        if weights.shape != self.shape[:1]:
            raise ValueError(f"sample_weight has shape {weights.shape}, expected one weight a row: {self.shape[:1]}.")
        least, most = dask.compute(weights.min(), weights.max())
        if not (least >= 0 and 0 < most < np.inf):
            raise ValueError(f"sample_weight runs from {least} to {most}. It must be finite, 0 or more, and not all 0.")
        return weights.rechunk(self._X.chunks[:1])

    def source(self, sample_weight: Any, cosine: bool, far_points: np.ndarray | None) -> ShardedSource:
        shards: Shards
        client = _ready_client()
        weights = self._weights(sample_weight)
        if client is None:
            blocks = zip(self._X.chunks[0], self._X.to_delayed().ravel(), self._origins, strict=True)
            chunks = [Chunk(size, partial(block.compute, scheduler="sync"), *origin) for size, block, origin in blocks]
            weights = None if weights is None else weights.compute()
            shards = LocalShards(chunks, weights, cosine, self._n_threads, keeps_labels=False)
        else:
            from covey.backends.dask_shards import ClusterShards

            shards = ClusterShards(client, self._X, weights, self._origins, cosine)
        return ShardedSource(shards, self.shape, self.dtype, cosine, self._n_threads)

    def _for_blocks(
        self, apply: Callable[..., np.ndarray], centres: np.ndarray, cosine: bool, empty: np.ndarray
    ) -> Callable[..., np.ndarray]:
        return partial(
            _apply_to_block, apply, origins=self._origins, centres=centres.copy(), cosine=cosine, empty=empty
        )

    def _lazily(self, apply: Callable[..., np.ndarray], centres: np.ndarray, cosine: bool, empty: np.ndarray) -> Any:
        function = self._for_blocks(apply, centres, cosine, empty)
        chunks = (self._X.chunks[0], *((width,) for width in empty.shape[1:]))
        return self._X.map_blocks(function, chunks=chunks, drop_axis=[1] * (empty.ndim == 1), meta=empty)

    def labels(self, centres: np.ndarray, cosine: bool) -> Any:
        empty = np.empty(0, np.int32)
        labels = self._lazily(nearest.labels_of, centres, cosine, empty)
        if self._frame is None:
            return labels
        from covey.backends.dask_frames import FrameLabels

        label = self._for_blocks(nearest.labels_of, centres, cosine, empty)
        return FrameLabels.of(labels, self._frame, partial(label, origins=[("a partition", 0)], block_id=(0,)))

    def distances(self, centres: np.ndarray, cosine: bool) -> Any:
        return self._lazily(nearest.distances_of, centres, cosine, np.empty((0, len(centres)), self.dtype))

    def cost(self, centres: np.ndarray, sample_weight: Any, cosine: bool) -> float:
        costs, weights = self._lazily(nearest.costs_of, centres, cosine, np.empty(0)), self._weights(sample_weight)
        return float((costs if weights is None else costs[weights > 0] * weights[weights > 0]).sum())


def _connect(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    is_encrypted = address.startswith(("tls://", "wss://"))
    try:
        if is_encrypted and distributed.Security().get_connection_args("client")["ssl_context"] is None:
            raise ValueError("no certificates are set")
        return distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        if is_encrypted:
            raise ConnectionError(
                f"There is no TLS connection to the Dask scheduler at {address}: {error}. Check the address, and give "
                "the certificates' paths in DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
                "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY."
            ) from error
        raise ConnectionError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give the address that "
            "it prints, such as tcp://HOST:8786."
        ) from error


@contextmanager
def on_cluster(rows: ChunkedRows, address: str) -> Iterator[RowsOnCluster]:
    """The same rows, read and clustered by the workers of this scheduler."""
    da = import_extra("dask.array", "dask")
    with _connect(address):
        from dask import delayed

        chunks = [chunk for chunk in rows.chunks if chunk.n_rows]
        blocks = [
            da.from_delayed(delayed(chunk.read)(), (chunk.n_rows, rows.n_features), rows.dtype) for chunk in chunks
        ]
        placed = RowsOnCluster(da.concatenate(blocks), check_jobs(None), [chunk.origin for chunk in chunks])
        placed.feature_names = rows.feature_names
        yield placed
