"""What a method can ask of rows, wherever they are: map-reduce, map-blocks, and a weighted sample."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from covey.backends.device import on_host
from covey.core.rows import active_rows, check_enough, fetch_rows, largest_magnitude
from covey.core.sampling import importance_sample
from covey.core.validation import check_weights


class Block(NamedTuple):
    """Consecutive rows, as a mapped function gets them. Their values have not been checked to be finite."""

    X: Any
    """A C-ordered float array with at least one row. Sparse input stays sparse, and a CUDA tensor stays on its GPU."""
    weights: Any = None
    start: int = 0
    """The index of the first row among all rows."""
    n_threads: int = 1
    gpu: Any = None
    """The `torch.device` that should do the work, or None for the CPU."""
    cache: dict[str, Any] | None = None
    """After `Backend.persist`, what earlier calls left with these rows. It may be emptied at any time."""


class Sample(NamedTuple):
    """A coreset: weighted sums over these rows estimate those over all rows."""

    X: np.ndarray
    weights: np.ndarray
    cost: float
    """The weighted sum over all rows of the distances that guided the sample, or infinity if none did."""


Distances = Callable[[Block], np.ndarray]


def _sample_block(
    block: Block, share: float, seed: int, spherical: bool, distances_of: Distances | None
) -> list[tuple[int, Sample]]:
    rows = active_rows(on_host(block.X), on_host(block.weights), spherical)
    if not rows.X.shape[0]:
        return []
    weights = np.ones(rows.X.shape[0]) if rows.weights is None else rows.weights
    distances = None if distances_of is None else distances_of(block._replace(X=rows.X, weights=None, cache=None))
    rng = np.random.default_rng([seed, block.start])
    indices, sample_weights = importance_sample(weights, distances, share * block.X.shape[0], rng)
    X = fetch_rows(rows.X, indices)
    largest_magnitude(X)
    cost = math.inf if distances is None else float((weights * distances).sum())
    return [(block.start, Sample(X=X, weights=sample_weights, cost=cost))]


class Backend(ABC):
    """Rows in blocks. A mapped function must pickle, and give the same result if it is called again elsewhere."""

    shape: tuple[int, int]
    dtype: np.dtype
    """float32 or float64."""
    n_threads: int
    feature_names: list[str] | None = None
    weights: Any = None
    gpu: Any = None
    is_lazy = False
    """If so, `map_blocks` computes nothing yet, and functions may run in other processes."""

    @abstractmethod
    def map_reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Add up `function(block, *arguments)` over the blocks with `+`. A result should not grow with the rows."""

    @abstractmethod
    def map_blocks(self, function: Callable[..., Any], *arguments: Any, dtype: Any, width: int | None = None) -> Any:
        """Join `function(block, *arguments)`, which gives each row a value or `width` values. Blocks have no weights.

        The result is a Dask array for Dask input, a CUDA tensor for CUDA input, and otherwise a NumPy array.
        """

    def sample(
        self,
        size: int,
        rng: np.random.Generator,
        min_size: int = 1,
        spherical: bool = False,
        distances: Distances | None = None,
    ) -> Sample:
        """Draw about `size` rows, favouring heavy ones and those with large `distances`, in one pass as a rule.

        It has fewer than `min_size` only if no more rows are active. If `spherical`, its rows have length 1.
        """
        share = size / self.shape[0]
        while True:
            found = self.map_reduce(_sample_block, share, int(rng.integers(2**63)), spherical, distances)
            parts = [part for _, part in sorted(found)]
            if sum(len(part.X) for part in parts) >= min_size or share > 3:  # by then every row is drawn
                break
            share *= 8
        check_enough(len(parts), 1, spherical)
        return Sample(
            X=np.concatenate([part.X for part in parts]),
            weights=np.concatenate([part.weights for part in parts]),
            cost=math.fsum(part.cost for part in parts),
        )

    def with_weights(self, sample_weight: Any) -> Self:
        """The same rows with the user's weights, which are checked here."""
        twin = copy.copy(self)
        twin.weights = None if sample_weight is None else self._check_weights(sample_weight)
        return twin

    def _check_weights(self, sample_weight: Any) -> Any:
        return check_weights(on_host(sample_weight), self.shape[0])

    def persist(self, cache_bytes: float) -> Self:
        """The same rows, ready for many passes. If there is room, the blocks get caches of this size in all."""
        return self
