"""What Lloyd's loop, seeding and the search ask of the rows, wherever they are.

Every answer is a small NumPy array or a number, except the labels. Squared distances, weights and costs are in the
source's own units, which `Source.true_cost` undoes. Work is counted in rough nanoseconds.

Rows in memory or on a GPU are `Resident`: a pass is quick, so the search runs on them. Rows in files or on a cluster
are a plain `Source`, whose blocks are each resident for a while.
"""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from covey.core.row_kernels import Rows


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
    def labels(self) -> Any:
        """One int32 a row, in the kind of array that suits the rows, or None if they are left for `sharded.predict`."""

    @property
    def work(self) -> float:
        """Spent since the run was opened."""

    def step(self, max_steps: int, tolerance: float) -> Steps:
        """Take at least one Lloyd step. Return when settled, when a cluster is empty, or sooner."""

    def relabel(self) -> int:
        """Give each row its nearest centre, leave the centres as they are, and count the empty clusters."""

    def measure(self) -> float:
        """Find each row's squared distance to the centre that it is labelled with, and return the cost."""

    def farthest(self, count: int) -> np.ndarray:
        """Fetch up to `count` different rows with the largest measured distances above zero."""

    def relocate(self, clusters: np.ndarray, centres: np.ndarray) -> None:
        """Put these clusters' centres somewhere else."""


class ResidentRun(Run, Protocol):
    def label_only(self) -> None:
        """Label the rows and keep no sums: the run can then be measured, but takes no steps."""

    def move_rows(self) -> int:
        """Make Hartigan's moves, if it can, and count them. The next step puts the centres at their new means."""

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Fetch rows, drawn by weight times measured squared distance."""

    def draw_apart(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """As `draw`, but a row that would come up again and again comes up once and leaves its draws to others."""

    def set_centres(self, centres: np.ndarray) -> None:
        """Take centres that a step over more rows than these has moved, and keep what the bounds still tell."""

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's weighted sum of rows and its weight, in float64 and the user's units."""

    def labels_and_distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's label and measured squared distance, as NumPy arrays in the user's units."""


class Source(Protocol):
    """Weighted rows. Those of a `spherical` source have length 1, and so do its centres."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def spherical(self) -> bool: ...

    @property
    def spread(self) -> float:
        """The mean variance of a feature, kept from being swamped by far outliers. Tolerances are shares of it."""

    def open(self, centres: np.ndarray) -> Run: ...

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Fetch different rows, drawn by weight."""

    def seeds(self, k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Rows that lie far apart, as k-means++ finds them, and the work that they took."""

    def true_cost(self, cost: float) -> float: ...


class Resident(Source, Protocol):
    @property
    def rows(self) -> Rows:
        """The rows, or a few of them if they are on a GPU: their origin and scales serve for merging centres."""

    @property
    def is_sparse(self) -> bool: ...

    @property
    def n_threads(self) -> int: ...

    def with_threads(self, n_threads: int) -> Self: ...

    def open(self, centres: np.ndarray, keep_bounds: bool = True) -> ResidentRun:
        """For a run of only a step or two, `keep_bounds=False` saves time and memory."""

    def subset(self, X: np.ndarray, weights: np.ndarray) -> "Resident":
        """A source for a coreset of these rows, with its costs in the same units."""

    def pass_work(self, k: int) -> float:
        """The work of a pass that skips nothing."""

    def default_work(self, k: int) -> float:
        """What a search spends at `effort=1`."""
