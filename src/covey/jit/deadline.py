"""Time limits: their clock, and abandoning a job between two calls of a kernel when its time is up."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_seconds_compiling = 0.0


def clock() -> float:
    """Seconds, without those spent compiling: a time limit should buy the same search on the first run as later."""
    return time.perf_counter() - _seconds_compiling


def discount_compiling(seconds: float) -> None:
    global _seconds_compiling
    _seconds_compiling += seconds


class _Abandoned(BaseException):
    """No `Exception`, so that a user's cost function does not catch it on its way."""

    def __init__(self, depth: int) -> None:
        self.depth = depth


class _Attempts(threading.local):
    tests: tuple[Callable[[], bool], ...] = ()  # of this thread's nested attempts, the outermost first


_attempts = _Attempts()


def attempt(job: Callable[[], Result], out_of_time: Callable[[], bool]) -> Result | None:
    """The job's result, or None if time ran out first. What the job was writing to is then of no use."""
    outer = _attempts.tests
    _attempts.tests = (*outer, out_of_time)
    try:
        return job()
    except _Abandoned as abandoned:
        if abandoned.depth < len(outer):
            raise
        return None
    finally:
        _attempts.tests = outer


def check_deadline() -> None:
    """Leave the current `attempt` if its time is up. The thread pool calls this, and so must other long loops."""
    for depth, out_of_time in enumerate(_attempts.tests):
        if out_of_time():
            raise _Abandoned(depth)
