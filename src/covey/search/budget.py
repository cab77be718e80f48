"""What a search may spend, and the record of what it has found."""

import math
from typing import NamedTuple

from covey.core.messages import Progress
from covey.jit.deadline import clock


class Improvement(NamedTuple):
    """A new best cost, and what had been spent when it was found."""

    seconds: float
    evaluations: int
    cost: float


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
        began: float | None = None,
    ) -> None:
        self.work_limit = work
        self.time_limit = seconds
        self.evaluation_limit = evaluations
        self.work = 0.0
        self.evaluations = 0
        self.history: list[Improvement] = []
        self._progress = progress
        self._began = clock() if began is None else began

    @property
    def seconds(self) -> float:
        return clock() - self._began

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

    def out_of_time(self) -> bool:
        return self.seconds >= self.time_limit

    def record(self, cost: float) -> None:
        if cost < self.best_cost:
            self.history.append(Improvement(self.seconds, self.evaluations, float(cost)))

    def history_down_to(self, cost: float) -> list[Improvement]:
        """The history, with the exact cost of the result in place of the last, which may be rough."""
        higher = [step for step in self.history[:-1] if step.cost > cost]
        last = self.history[len(higher)] if self.history else Improvement(self.seconds, self.evaluations, cost)
        return [*higher, last._replace(cost=cost)]

    def spend(self, work: float = 0.0, evaluations: int = 0, cost: float = math.inf) -> None:
        """Count finished work, and record the least cost that it found. NaN never counts as an improvement."""
        self.work += work
        self.evaluations += evaluations
        self.record(cost)
        if self._progress is not None:
            self._progress(min(self.share_spent, 1.0), self.best_cost)

    def part(self, share: float) -> "Budget":
        """A share of what is left, for a search whose costs are not comparable with these. `absorb` it afterwards."""
        spent = min(self.share_spent, 1.0)

        def report(share_of_part: float, cost: float) -> None:
            if self._progress is not None:
                self._progress(spent + (1 - spent) * share * share_of_part, self.best_cost)

        left = self.work_limit - self.work, self.time_limit - self.seconds, self.evaluation_limit - self.evaluations
        work, seconds, evaluations = (max(share * amount, 1e-9) for amount in left)
        return Budget(work, seconds, evaluations, report)

    def absorb(self, part: "Budget") -> None:
        self.spend(part.work, part.evaluations)
