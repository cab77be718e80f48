"""Finding out whether Polars still runs. It has no call that tells, so a forked child tries a tiny query."""

import functools
import multiprocessing
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # a flag of Linux's for a process
_TICKS = 200  # waiting in short ticks gives a paused or starved process more time
_TICK_SECONDS = 0.01

CAUSE = (
    "Polars cannot run in this process, which was forked after its parent had started Polars' threads. "
    "Start worker processes with multiprocessing.get_context('spawn'), or with joblib, or use threads."
)


def _may_be_forked() -> bool:
    """For a fork that came before this module was imported."""
    with suppress(OSError, ValueError, IndexError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        return bool(flags & _FORKED_WITHOUT_EXEC)
    return hasattr(os, "fork") and multiprocessing.parent_process() is not None


_is_in_doubt = "polars" in sys.modules and _may_be_forked()


def _after_fork() -> None:
    global _is_in_doubt
    _is_in_doubt = "polars" in sys.modules
    _trial.cache_clear()


def _run_a_query() -> None:
    import polars as pl

    # Each engine has threads of its own, and `collect` releases the GIL while it waits for them.
    with suppress(Exception):  # an error is no hang
        for engine in ("in-memory", "streaming"):
            pl.scan_csv(b"a,b\n2,1\n1,2\n").sort("a").collect(engine=engine)


@functools.cache
def _trial() -> threading.Thread:
    thread = threading.Thread(target=_run_a_query, name="covey-polars-trial", daemon=True)
    thread.start()
    for _ in range(_TICKS):
        thread.join(_TICK_SECONDS)
    return thread


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def is_polars_stuck() -> bool:
    return _is_in_doubt and _trial().is_alive()


def require_polars() -> None:
    """Call this before using Polars."""
    if is_polars_stuck():
        raise RuntimeError(CAUSE)


def check_frame(X: object) -> None:
    """Call this before converting an input that may be a Polars frame."""
    if _is_in_doubt and isinstance(X, sys.modules["polars"].DataFrame):
        require_polars()
