"""What an estimator asks of the driver, and what it gets back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from covey.core.messages import Progress
from covey.jit.deadline import clock
from covey.search.budget import Budget, Improvement
from covey.search.model import Search

Init = str | np.ndarray | Callable[[np.random.Generator], np.ndarray]
"""The name of a seeding, the starting centres themselves, or a function that makes them."""


@dataclass(frozen=True)
class Plan:
    """Checked settings for one fit."""

    k: int
    rng: np.random.Generator
    search: Search | None  # None: local refinement alone, from `n_restarts` starts
    init: Init = "k-means++"
    n_restarts: int = 1
    max_iter: int = 300
    tol: float = 1e-4
    effort: float = 1.0
    time_limit: float | None = None
    n_threads: int = 1
    progress: Progress | None = None
    max_evaluations: int | None = None  # how many solutions to build; it replaces the limit on work
    began: float = field(default_factory=clock)  # the time limit counts from here

    @property
    def given_centres(self) -> np.ndarray | None:
        return self.init if isinstance(self.init, np.ndarray) else None

    @property
    def has_default_init(self) -> bool:
        """A search then makes all of its own starts."""
        return isinstance(self.init, str) and self.init == "k-means++"

    @property
    def allows_coreset(self) -> bool:
        """Plain restarts and the published forms of the searches see all rows."""
        return self.search is not None and not getattr(self.search, "counts_generations", False)

    @property
    def seconds_left(self) -> float:
        return math.inf if self.time_limit is None else max(self.began + self.time_limit - clock(), 0.0)

    def out_of_time(self) -> bool:
        return self.seconds_left == 0

    def within(self, share: float) -> Self:
        """For a stage that may take this share of the time that is left."""
        if self.time_limit is None:
            return self
        return replace(self, time_limit=max(self.time_limit - (1 - share) * self.seconds_left, 1e-9))

    def work_limit(self, default_work: float) -> float:
        """`effort` times a method's default work, unless time or a count of evaluations ends the search."""
        has_own_limit = self.max_evaluations is not None or self.time_limit is not None
        return self.effort * default_work if self.search and not has_own_limit else math.inf

    def budget(self, default_work: float = math.inf, true_cost: Callable[[float], float] = float) -> Budget:
        """A new budget. `true_cost` converts its costs for the progress bar."""
        show = self.progress
        return Budget(
            work=self.work_limit(default_work),
            seconds=self.time_limit or math.inf,
            evaluations=self.max_evaluations or math.inf,
            progress=None if show is None else lambda share, cost: show(share, true_cost(cost)),
            began=self.began,
        )


class Fit(NamedTuple):
    centres: np.ndarray
    labels: Any
    cost: float
    n_iter: int
    history: list[Improvement]
    n_evaluations: int
    n_empty: int = 0  # clusters without a row, as when there are too few distinct rows
    sizes: np.ndarray = np.empty(0)  # the weight in each cluster, from methods that keep it
    details: Any = None  # whatever else the method tells its estimator

    def converted(self, true_cost: Callable[[float], float]) -> Self:
        history = [step._replace(cost=true_cost(step.cost)) for step in self.history]
        return self._replace(cost=true_cost(self.cost), history=history)
