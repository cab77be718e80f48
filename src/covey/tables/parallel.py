"""Work on a long table's columns side by side. Polars runs one column's step on one core, without the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Item = TypeVar("Item")
Result = TypeVar("Result")
MIN_ROWS = 100_000


def map_columns(job: Callable[[Item], Result], items: Iterable[Item], n_rows: int) -> list[Result]:
    if n_rows < MIN_ROWS:
        return list(map(job, items))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(job, items))
