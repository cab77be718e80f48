"""Where the rows given to `KMeans` live: in memory, in files, on a Dask cluster or on a card."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from covey.backends.dask_arrays import RowsOnCluster, on_cluster
from covey.backends.files import RowsInChunks
from covey.backends.memory import RowsInMemory
from covey.core import validation as check
from covey.core.chunks import ChunkedRows, chunks_of, gathered
from covey.forks import require_polars
from covey.lloyd.gpu.device import card_for, on_host
from covey.lloyd.protocol import Placed

__all__ = ["RowsInMemory", "on_cluster", "placed"]

STREAMED_BYTES = 256 * 2**20
"""Files up to this size are taken whole. It is fixed, so that no result depends on the memory that is free."""


def _is_large_map(X: Any) -> bool:
    return isinstance(X, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub" and X.nbytes > STREAMED_BYTES


def _is_dask(X: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def _check_features(estimator: Any, rows: ChunkedRows | Placed, reset: bool) -> None:
    if 0 in rows.shape:
        raise ValueError(f"X has shape {rows.shape}, but needs at least one row and one feature.")
    if rows.feature_names is None:
        header: Any = np.empty((1, rows.shape[1]))
    else:
        import polars as pl

        header = pl.DataFrame(schema=rows.feature_names)
    validate_data(estimator, header, reset=reset, skip_check_array=True)


def _on_card(estimator: Any, X: Any, reset: bool, card: Any, n_threads: int) -> Placed:
    from covey.backends.gpu import is_ready, on_card

    if not is_ready(X):
        return on_card(check.check_rows(estimator, X, reset), card, estimator.n_clusters, n_threads)
    if 0 in X.shape:
        raise ValueError(f"X has shape {tuple(X.shape)}, but needs at least one row and one feature.")
    rows = on_card(X, card, estimator.n_clusters, n_threads)
    _check_features(estimator, rows, reset)
    return rows


@contextmanager
def placed(estimator: Any, X: Any, reset: bool, stream_maps: bool = True) -> Iterator[Any]:
    """Yield `X` as `RowsInMemory` or something `Placed`, and set or check the estimator's features."""
    n_threads, device = check.check_jobs(estimator.n_jobs), estimator.device
    card = None if _is_dask(X) else card_for(device, X)
    with ExitStack() as stack:
        if isinstance(X, str | os.PathLike):
            from covey.tables.io.chunks import numeric_chunks

            require_polars()
            X = stack.enter_context(numeric_chunks(X, in_place=not reset))
        elif stream_maps and _is_large_map(X):
            X = chunks_of(X, X.filename if isinstance(X.base, mmap.mmap) else None)  # a slice has rows of its own
        elif _is_dask(X):
            X = RowsOnCluster(X, n_threads)

        if isinstance(X, RowsOnCluster):
            if device not in (None, "cpu"):
                raise ValueError(f"Dask's rows are clustered on the workers' processors. Leave out device={device!r}.")
            _check_features(estimator, X, reset)
            yield X
        elif card is not None:
            yield _on_card(estimator, X, reset, card, n_threads)
        elif isinstance(X, ChunkedRows):
            _check_features(estimator, X, reset)
            is_small = X.shape[0] * X.n_features * X.dtype.itemsize <= STREAMED_BYTES
            yield RowsInMemory(gathered(X), n_threads) if is_small else RowsInChunks(X, n_threads)
        else:
            yield RowsInMemory(check.check_rows(estimator, on_host(X), reset), n_threads)
