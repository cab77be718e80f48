"""Choosing the back end for a user's X."""

import mmap
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from covey.backends.device import gpu_for, on_host
from covey.backends.interface import Backend
from covey.backends.local import ChunkedBackend, MemoryBackend
from covey.core.chunks import ChunkedRows, chunks_of, gathered
from covey.core.rows import Matrix
from covey.core.validation import check_jobs, check_rows
from covey.extras import import_extra
from covey.forks import require_polars

STREAMED_BYTES = 256 * 2**20
"""Files up to this size are taken whole. It is fixed, so that no result depends on the memory that is free."""
_CONNECT_SECONDS = 10


def is_dask(X: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(X)


def is_dask_frame(X: Any) -> bool:
    return is_dask(X) and hasattr(X, "columns")


def _is_too_large_to_copy(X: Any) -> bool:
    """A large memory map, or many narrow numbers such as float16 and int8, which would grow several times."""
    if not (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub") or np.ma.isMaskedArray(X):
        return False
    return (isinstance(X, np.memmap) and X.nbytes > STREAMED_BYTES) or (X.itemsize <= 2 and 8 * X.size > STREAMED_BYTES)


def _check_features(estimator: Any, shape: tuple[int, ...], names: list[str] | None, reset: bool) -> None:
    if 0 in shape:
        raise ValueError(f"X has shape {tuple(shape)}, but needs at least one row and one feature.")
    header: Any = np.empty((1, shape[1]))
    if names is not None:
        import polars as pl

        header = pl.DataFrame(schema=names)
    validate_data(estimator, header, reset=reset, skip_check_array=True)


@contextmanager
def open_backend(
    estimator: Any, X: Any, reset: bool, stream_maps: bool = True, check: Callable[..., Matrix] | None = None
) -> Iterator[Backend]:
    """Set or check the estimator's features, and follow its `n_jobs` and `device` if it has them.

    For rows in memory, `check(X, reset)` replaces `check_rows`.
    """
    check = check or partial(check_rows, estimator)
    n_threads = check_jobs(getattr(estimator, "n_jobs", None))
    device = getattr(estimator, "device", None)
    if is_dask(X):
        from covey.backends.dask_arrays import DaskBackend

        X = DaskBackend(X, n_threads)
    if isinstance(X, Backend):
        if device not in (None, "cpu"):
            raise ValueError(f"Dask input is clustered on the workers' CPUs. Leave out device={device!r}.")
        _check_features(estimator, X.shape, X.feature_names, reset)
        yield X
        return

    gpu = gpu_for(device, X) if hasattr(estimator, "device") else None
    with ExitStack() as stack:
        if isinstance(X, str | os.PathLike):
            from covey.tables.io.chunks import numeric_chunks

            require_polars()
            X = stack.enter_context(numeric_chunks(X, in_place=not reset))
        elif stream_maps and _is_too_large_to_copy(X):
            is_file = isinstance(X, np.memmap) and isinstance(X.base, mmap.mmap)  # a slice has rows of its own
            X = chunks_of(X, X.filename if is_file else None)

        if gpu is not None:
            from covey.backends.gpu import gpu_backend, takes_as_it_is

            if takes_as_it_is(X):
                _check_features(estimator, X.shape, getattr(X, "feature_names", None), reset)
            else:
                X = check(X, reset)
            yield gpu_backend(X, n_threads, gpu)
        elif isinstance(X, ChunkedRows):
            _check_features(estimator, X.shape, X.feature_names, reset)
            is_small = X.shape[0] * X.n_features * X.dtype.itemsize <= STREAMED_BYTES
            yield MemoryBackend(gathered(X), n_threads) if is_small else ChunkedBackend(X, n_threads)
        else:
            yield MemoryBackend(check(on_host(X), reset), n_threads)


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
def on_cluster(rows: ChunkedRows, address: str) -> Iterator[Backend]:
    """The same rows, read by the workers of this Dask scheduler. An estimator takes the result as its X."""
    import_extra("dask.array", "dask")
    with _connect(address):
        from covey.backends.dask_arrays import from_chunks

        with _naming_absent_files():
            yield from_chunks(rows, check_jobs(None))


@contextmanager
def _naming_absent_files() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        advice = "every worker needs the files under that path"
        raise OSError(f"A worker cannot find {error.filename}; {advice}.") from error


def map_somewhere(function: Callable[[Any], Any], items: Sequence[Any], address: str | None) -> Iterator[Any]:
    """The results in order, from the workers of this Dask scheduler or, if there is none, from threads here."""
    if address is None:
        from covey.tables.parallel import map_ahead

        yield from map_ahead(function, items)
        return
    with _connect(address) as client, _naming_absent_files():
        from covey.backends.dask_cluster import wait_for_workers

        wait_for_workers(client)
        futures = client.map(function, items, pure=False)[::-1]
        while futures:  # a worker frees each result once it is taken
            yield futures.pop().result()
