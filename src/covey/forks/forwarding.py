"""Running a call in a fresh interpreter, for a forked child in which Polars is stuck.

`multiprocessing` and joblib cannot do this: a pool's worker is a daemon, and they let no daemon start a process.
"""

import functools
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from covey.forks.detection import CAUSE, is_polars_stuck

Function = TypeVar("Function", bound=Callable[..., Any])

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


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
