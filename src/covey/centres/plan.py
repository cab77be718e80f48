"""What an estimator asks of a centre driver, and what it gets back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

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
    max_evaluations: int | None = None  # replaces the limit on work
    began: float = field(default_factory=clock)  # the time limit counts from here

    @property
    def seconds_left(self) -> float:
        return math.inf if self.time_limit is None else max(self.began + self.time_limit - clock(), 0.0)

    def out_of_time(self) -> bool:
        return self.seconds_left == 0

    def within(self, share: float) -> "Plan":
        """For a stage that may take this share of the time that is left."""
        if self.time_limit is None:
            return self
        return replace(self, time_limit=max(self.time_limit - (1 - share) * self.seconds_left, 1e-9))

    def for_sample(self, n_features: int, effort: float) -> "Plan":
        """To settle a sample finely is wasted, as the other rows will move every centre."""
        return replace(self, tol=self.tol * max(self.k * n_features / 32, 1), effort=self.effort * effort)

    def budget(self, default_work: float, true_cost: Callable[[float], float] = float) -> Budget:
        """Start spending: the time limit if there is one, and otherwise `effort` times the model's default work."""
        show = self.progress
        progress = None if show is None else lambda share, cost: show(share, true_cost(cost))
        has_own_limit = self.max_evaluations is not None or self.time_limit is not None
        return Budget(
            work=self.effort * default_work if self.search and not has_own_limit else math.inf,
            seconds=self.time_limit or math.inf,
            evaluations=self.max_evaluations or math.inf,
            progress=progress,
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
    sizes: np.ndarray = np.empty(0)  # the weight in each cluster, from drivers that keep it


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a search, which had found `fit`."""

    def __init__(self, fit: Fit) -> None:
        super().__init__()
        self.fit = fit


def finished(driver: Callable[[], Fit], finish: Callable[[Fit], Fit]) -> Fit:
    """`finish` the driver's result, also the one that Ctrl-C leaves."""
    try:
        fit = driver()
    except Interrupted as interruption:
        raise Interrupted(finish(interruption.fit)) from None
    return finish(fit)
