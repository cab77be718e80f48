"""Polars in a forked child. Its thread pools do not survive a fork, and it would wait for them for ever.

Polars has no call that tells, so a child tries a tiny query. If that hangs, some calls are forwarded to a fresh
interpreter. `multiprocessing` and joblib cannot start one: a pool's worker is a daemon, which may have no children.
"""

import functools
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

_FORKED_WITHOUT_EXEC = 0x40  # a flag of Linux's for a process
_TICKS = 200  # waiting in short ticks gives a paused or starved process more time
_TICK_SECONDS = 0.01

CAUSE = (
    "Polars cannot run in this process, which was forked after its parent had started Polars' threads. "
    "Start worker processes with multiprocessing.get_context('spawn'), or with joblib, or use threads."
)
Function = TypeVar("Function", bound=Callable[..., Any])

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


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


def _not_forwarded(error: Exception) -> RuntimeError:
    return RuntimeError(f"{CAUSE} A fresh process could not take the call over: {error!r}")


def serve() -> None:
    """Answer the calls on standard input, until the process that sends them ends."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed lands among the replies
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_answer(pickle.load(sys.stdin.buffer)), replies)
            replies.flush()


def _answer(request: bytes) -> bytes:
    result = None
    failure: Exception | None = None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            call = pickle.loads(request)
        except Exception as error:
            failure = _not_forwarded(error)
        else:
            try:
                result = call()
            except Exception as error:
                failure = error
    return pickle.dumps((result, failure, [each.message for each in caught]))


class _Interpreter:
    """Starts on the first call, and ends with this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None

    def exchange(self, request: bytes) -> bytes:
        with self._lock:
            if self._process is None:
                command = [sys.executable, "-c", _START, *map(str, sys.path)]
                pipe = subprocess.PIPE
                # In a session of its own, it leaves Ctrl-C to this process.
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
            try:
                pickle.dump(request, self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            except BaseException:  # a late reply would be taken for that of the next call
                process = self._process
                self._process = None
                with suppress(OSError), process:
                    process.kill()
                raise


_interpreter = functools.cache(_Interpreter)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_interpreter.cache_clear)


def _forward(call: Callable[[], Any]) -> Any:
    try:
        result, failure, warned = pickle.loads(_interpreter().exchange(pickle.dumps(call)))
    except Exception as error:
        raise _not_forwarded(error) from error
    for warning in warned:
        warnings.warn(warning, stacklevel=3)
    if failure is not None:
        raise failure
    return result


def forwarded_after_fork(function: Function) -> Function:
    """Where Polars is stuck, run `function` in a fresh interpreter. It gets copies, so it must change no argument."""

    @functools.wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        if is_polars_stuck():
            return _forward(functools.partial(guarded, *arguments, **keywords))
        return function(*arguments, **keywords)

    return cast(Function, guarded)
