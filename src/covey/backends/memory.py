"""Rows in this process's memory."""

from typing import Any, NamedTuple

import numpy as np

from covey.core.rows import Matrix
from covey.core.validation import check_weights
from covey.lloyd import nearest


class RowsInMemory(NamedTuple):
    """Applies centres as something `Placed` does. A fit takes `X` itself."""

    X: Matrix
    n_threads: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def labels(self, centres: np.ndarray, cosine: bool) -> np.ndarray:
        return nearest.labels_of(self.X, centres, cosine, self.n_threads)

    def distances(self, centres: np.ndarray, cosine: bool) -> np.ndarray:
        return nearest.distances_of(self.X, centres, cosine, self.n_threads)

    def cost(self, centres: np.ndarray, sample_weight: Any, cosine: bool) -> float:
        weights = check_weights(sample_weight, self.X.shape[0])
        return nearest.total_cost(nearest.costs_of(self.X, centres, cosine, self.n_threads), weights)
