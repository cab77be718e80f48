"""Holding BLAS to one thread. Its rounding depends on how many it has."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_holders: set[object] = set()
_limit = ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the process's, so of several fits at once the first sets it and the last lifts it."""
    holder = object()
    try:
        with _lock:
            if not _holders:
                _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            _holders.add(holder)
        yield
    finally:
        with _lock:
            _holders.discard(holder)
            if not _holders:
                _limit.close()
