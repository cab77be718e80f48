"""The pass: what Lloyd's loop, seeding and the search ask of the data, wherever its rows live.

Every answer is small (centres, a few rows, a number), except `Run.labels`. Squared distances and costs are in the
source's own units, which `Source.true_cost` undoes.
"""

from typing import NamedTuple, Protocol

import numpy as np


class Steps(NamedTuple):
    """What a batch of Lloyd steps did."""

    n_steps: int
    settled: bool  # the last step moved no row, or shifted the centres by no more than the tolerance
    n_empty: int


class Run(Protocol):
    """A set of centres, with the labels and bounds that belong to it."""

    @property
    def centres(self) -> np.ndarray: ...

    @property
    def sizes(self) -> np.ndarray:
        """The total weight in each cluster."""

    @property
    def labels(self) -> np.ndarray: ...

    @property
    def work(self) -> float:
        """Spent since the run was opened."""

    def step(self, max_steps: int, tolerance: float) -> Steps:
        """Take at least one Lloyd step. Return when settled, when a cluster is empty, or sooner."""

    def relabel(self) -> int:
        """Give each row its nearest centre, leave the centres as they are, and count the empty clusters."""

    def move_rows(self) -> int:
        """Make Hartigan's moves and count them. The next step puts the centres at their new means."""

    def measure(self) -> float:
        """Find each row's squared distance to the centre that it is labelled with, and return the cost."""

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Fetch rows, drawn by weight times measured squared distance."""

    def farthest(self, count: int) -> np.ndarray:
        """Fetch up to `count` different rows with the largest measured distances above zero."""

    def place(self, clusters: np.ndarray, centres: np.ndarray) -> None:
        """Put these clusters' centres somewhere else."""


class Source(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def spread(self) -> float:
        """The mean variance of a feature, kept from being swamped by far outliers. Tolerances are shares of it."""

    def open(self, centres: np.ndarray) -> Run: ...

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Fetch different rows, drawn by weight."""

    def true_cost(self, cost: float) -> float: ...
