"""What a search may spend, and the record of what it has found."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple


class Improvement(NamedTuple):
    """A new best cost, and what had been spent when it was found."""

    seconds: float
    evaluations: int
    cost: float


Progress = Callable[[float, float], None]
"""Called now and then with the share of the budget that is spent and the best cost so far."""


class Budget:
    """Limits on work, time and evaluations. A search stops at the first that it reaches.

    Work is a count of operations, weighted to be near nanoseconds of one core. Unlike time it is the same on every
    run, so a seed repeats a search that only work or evaluations limit.
    """

    def __init__(
        self,
        work: float = math.inf,
        seconds: float = math.inf,
        evaluations: float = math.inf,
        progress: Progress | None = None,
    ) -> None:
        self.work_limit, self.time_limit, self.evaluation_limit = work, seconds, evaluations
        self.work = 0.0
        self.evaluations = 0
        self.history: list[Improvement] = []
        self._progress = progress
        self._began = time.perf_counter()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._began

    @property
    def best_cost(self) -> float:
        return self.history[-1].cost if self.history else math.inf

    @property
    def share_spent(self) -> float:
        return max(
            self.work / self.work_limit, self.seconds / self.time_limit, self.evaluations / self.evaluation_limit
        )

    @property
    def exhausted(self) -> bool:
        return self.share_spent >= 1

    def spend(self, work: float = 0.0, evaluations: int = 0, cost: float = math.inf) -> None:
        """Count finished work, and record the least cost that it found. NaN never counts as an improvement."""
        self.work += work
        self.evaluations += evaluations
        if cost < self.best_cost:
            self.history.append(Improvement(self.seconds, self.evaluations, float(cost)))
        if self._progress is not None:
            self._progress(min(self.share_spent, 1.0), self.best_cost)
