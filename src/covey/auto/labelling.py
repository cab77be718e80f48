"""From a candidate's labels for a sample to prototypes that label any row."""

import numpy as np

from covey.auto.spaces import View
from covey.centres.prototypes import ENOUGH_AGREEMENT, Prototypes, fit_prototypes
from covey.evaluation.partition import Partition
from covey.tables.columns.covariance import Symmetric, of_covariance

_MAX_ROUNDED = 64  # features
_SHRINKAGE = 0.01


def rounding(features: np.ndarray, labels: np.ndarray, shrinkage: float) -> Symmetric:
    """A matrix that shrinks the directions in which rows vary within their clusters, to make those round."""
    partition = Partition(labels)
    residuals = features - partition.means(features)[partition.labels]

    def shrink(spreads: np.ndarray) -> np.ndarray:
        if spreads.mean() < 1e-12:
            return np.ones(len(spreads))
        return 1 / np.sqrt(np.maximum(spreads, 0) / spreads.mean() + shrinkage)

    return of_covariance(residuals, shrink)


def prototypes_for(view: View, labels: np.ndarray, n_threads: int) -> Prototypes:
    """They take the rows that the view was derived from."""
    features = view.features
    projection = view.projection
    is_unit = bool(projection and projection.is_unit)

    def agreement(prototypes: Prototypes) -> float:
        return float(np.mean(prototypes.predict(features, n_threads) == labels))

    best = fit_prototypes(features, labels, None, False, n_threads, is_unit)
    if not is_unit and features.shape[1] <= _MAX_ROUNDED and agreement(best) < ENOUGH_AGREEMENT:
        matrix = np.eye(features.shape[1]) @ rounding(features, labels, _SHRINKAGE)
        rounded = fit_prototypes(features @ matrix, labels, None, False, n_threads)._replace(matrix=matrix)
        best = max(best, rounded, key=agreement)
    if projection is None:
        return best
    matrix = projection.matrix if best.matrix is None else projection.matrix @ best.matrix
    return best._replace(points=best.points + projection.centre @ matrix, matrix=matrix)
