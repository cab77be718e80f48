"""Work on a long table's columns or pieces side by side. Polars runs a column's step on one core, without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")
MIN_ROWS = 100_000
MAX_AHEAD = 4


def map_columns(job: Callable[[Item], Result], items: Iterable[Item], n_rows: int) -> list[Result]:
    if n_rows < MIN_ROWS:
        return list(map(job, items))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(job, items))


def map_ahead(job: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order, only a few of which are in memory at once."""
    items = iter(items)
    n_threads = min(pl.thread_pool_size(), MAX_AHEAD)
    if len(first := list(islice(items, 2))) < 2:
        yield from map(job, first)
        return
    items = chain(iter(first), items)
    first = []
    with ThreadPoolExecutor(n_threads) as pool:
        running = deque[Future[Result]]()
        for item in items:
            running.append(pool.submit(job, item))
            if len(running) > n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
