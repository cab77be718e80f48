"""A pool of ordinary threads for kernels that release the GIL."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import joblib
from threadpoolctl import LibController, ThreadpoolController

from covey.jit.deadline import check_deadline

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 1024
# Work is counted in rough nanoseconds of one core. Waking a thread costs more than it saves below this.
WORTH_A_THREAD = 150_000
CALL_WORK = 8_000  # Python's share of one call into a kernel
BATCH_WORK = 100_000_000  # for each thread in one call; Ctrl-C and time limits wait for it
_MAX_RANGE_WORK = 20_000_000  # Ctrl-C waits for the current range


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="covey")  # threads start only when needed


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)

_core_count = functools.cache(joblib.cpu_count)


def _limit_in(variable: str) -> int | None:
    limit = os.environ.get(variable, "")
    return int(limit) if limit.isdecimal() else None


@functools.cache
def _watched_libraries() -> list[tuple[LibController, int | None]]:
    """The libraries that `threadpool_limits` acts on, each with any limit that a variable sets for it alone.

    OpenMP is not enough: scikit-learn loads it, which may happen after the limit is set. NumPy's BLAS is there first.
    """
    libraries = ThreadpoolController().lib_controllers
    return [(library, _limit_in(f"{library.internal_api.upper()}_NUM_THREADS")) for library in libraries]


def _limits() -> Iterator[int | None]:
    yield _core_count()
    yield from map(_limit_in, ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"))
    for library, own_limit in _watched_libraries():
        if (limit := library.num_threads) != own_limit:
            yield limit


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None means every usable core, -1 the same, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, _MAX_THREADS)
    usable = min(filter(None, _limits()))
    return max(1, usable + 1 + (n_jobs or -1))


def run_together(work: Callable[[int], object], n_threads: int) -> None:
    """Call `work(0)` here and `work(1)`, `work(2)`... on the pool, where all share one job until none is left.

    A call that has not begun when this thread finishes is dropped, so a busy pool never holds a caller up.
    """
    check_deadline()
    others = [_pool().submit(work, worker) for worker in range(1, n_threads)]
    try:
        work(0)
    finally:
        begun = [future for future in others if not future.cancel()]
    for future in begun:
        future.result()


def _in_time(function: Callable[[Item], Result], item: Item) -> Result:
    check_deadline()
    return function(item)


def map_in_threads(function: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """Apply `function` to each item and return the results in order."""
    if n_threads == 1 or len(items) < 2:
        return [_in_time(function, item) for item in items]
    waiting = list(enumerate(items))[::-1]
    results: dict[int, Result] = {}

    def work(worker: int) -> None:
        try:
            while True:
                try:
                    position, item = waiting.pop()
                except IndexError:
                    return
                results[position] = _in_time(function, item)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    run_together(work, min(n_threads, len(items)))
    return [results[position] for position in range(len(items))]


def map_ranges(
    function: Callable[[int, int], Result], n_rows: int, work_per_row: float, n_threads: int
) -> list[Result]:
    """Call `function(start, stop)` over ranges of rows. The ranges depend on the data, never on the threads."""
    total = n_rows * work_per_row
    if total < 2 * WORTH_A_THREAD:
        return [function(0, n_rows)]
    per_range = min(max(WORTH_A_THREAD, total / 64), _MAX_RANGE_WORK)
    size = 64 * (int(per_range / work_per_row) // 64 + 1)
    return map_in_threads(lambda start: function(start, min(start + size, n_rows)), range(0, n_rows, size), n_threads)
