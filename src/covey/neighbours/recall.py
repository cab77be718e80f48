"""Measuring the recall during a search, on a sample of the queries whose true neighbours brute force has found."""

import math
from typing import NamedTuple

import numpy as np

from covey.neighbours.join import join_all
from covey.neighbours.list_kernels import Lists, empty_lists
from covey.neighbours.task import Found, Task, all_rows

_MIN_SAMPLE = 200
_MISSING_QUERIES = 4  # if the recall is just met, the sample misses as many neighbours as this many queries have
_STANDARD_ERRORS = 3
_TIE = 1 + 1e-9


def sample_size(recall: float) -> float:
    return max(_MIN_SAMPLE, _MISSING_QUERIES / (1 - recall)) if recall < 1 else math.inf


class Sample(NamedTuple):
    task: Task
    size: int  # with any queries that were dropped because an exact search will serve them
    allowed: float  # the share of neighbours that may be missed
    picks: np.ndarray
    candidates: Lists  # long ones, by 16-bit codes
    truth: Found
    clarity: np.ndarray  # see `Task.clarity`

    def clearer_than(self, clarity: float) -> "Sample":
        kept = self.clarity > clarity
        truth = Found(self.truth.lengths[kept], self.truth.rows[kept])
        return Sample(*self[:3], self.picks[kept], self.candidates.part(kept), truth, self.clarity[kept])

    def misses(self, lists: Lists, order: np.ndarray | None = None) -> np.ndarray:
        """The share of its neighbours that each query's list lacks. A row as near as the k-th is as good."""
        return (self.task.measure(self.picks, lists.rows, order).lengths > self.truth.lengths[:, -1:] * _TIE).mean(
            axis=1
        )

    def excess(self, misses: np.ndarray) -> float:
        """An upper confidence bound on the share that all queries miss, over the share that is allowed."""
        mean = misses.sum() / self.size
        variance = (np.square(misses).sum() + 1 / 9) / self.size - mean**2  # as if one more query had missed a third
        return float(mean + _STANDARD_ERRORS * math.sqrt(variance / self.size)) / self.allowed


def draw_sample(task: Task, recall: float, rng: np.random.Generator) -> Sample:
    size = min(round(sample_size(recall)), task.n_queries)
    picks = rng.choice(task.n_queries, size, replace=False).astype(np.int32)
    queries = task.encode_queries(picks, as_bytes=False)
    lists = empty_lists(size, 2 * task.k + 34)
    join_all(queries, task.encode(task.points, all_rows(task.n), as_bytes=False), lists, task.n_threads)
    truth = task.measure(picks, lists.rows)
    return Sample(task, size, 1 - recall, picks, lists, truth, task.clarity(queries.facts["squared_norm"], truth))
