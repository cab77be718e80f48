"""Cuts of a continuum: the 3 to 8 segments that an analyst can use, where the rows show no clear groups."""

from collections.abc import Sequence

import numpy as np

from covey.core.pca import principal_axes
from covey.evaluation.choose_k import choose_k
from covey.evaluation.partition import Partition
from covey.evaluation.stability import stability
from covey.kmeans.estimator import KMeans
from covey.lloyd.nearest import nearest_labels

USEFUL_COUNTS = range(3, 9)
SMALL_SHARE = 0.03
SMALL_SIZE = 8
MANY_ROWS = 1000
"""From so many, two segments are too few to act on."""
MIN_FEATURES = 6
_STABILITY_ROWS = 1000
_STABILITY_ROUNDS = 4


def useful_cut(features: np.ndarray, ks: Sequence[int], n_threads: int) -> int:
    """The k whose cut recurs on other rows, is easy to tell apart, and says the most."""
    n = len(features)
    if len(ks := [k for k in ks if k * SMALL_SIZE <= n] or [2 if ks is USEFUL_COUNTS else ks[0]]) == 1:
        return ks[0]
    evidence = choose_k(features, ks, random_state=0, n_jobs=n_threads)

    def merit(candidate: dict) -> float:
        k = candidate["k"]
        labels = nearest_labels(features, evidence.centres_for(k), n_threads)
        steadiness = 0.0
        if len(np.unique(features[: 20 * k], axis=0)) >= 2 * k:
            again = KMeans(k, effort=0.25, random_state=0, n_jobs=n_threads)
            size = min(n // 2, _STABILITY_ROWS)
            rng = np.random.default_rng(0)
            steadiness = stability(
                labels, lambda rows: again.fit(features[rows]).labels_, size, _STABILITY_ROUNDS, rng
            ).mean()
        n_small = np.count_nonzero(np.bincount(labels) < max(SMALL_SHARE * n, SMALL_SIZE))
        sharpness = 0.25 * np.log(max(candidate["elbow"], 1))
        return float(
            0.5 * steadiness + candidate["silhouette"] + 0.5 * candidate["explained"] + sharpness - 0.1 * n_small
        )

    return int(max(evidence.candidates[: len(USEFUL_COUNTS)], key=merit, default={"k": 1})["k"])


def hides_finer_cuts(features: np.ndarray, labels: np.ndarray) -> bool:
    """Whether many rows, within these clusters, still differ in several columns together."""
    if len(features) < MANY_ROWS or features.shape[1] < MIN_FEATURES:
        return False
    partition = Partition(labels)
    residuals = features - partition.means(features)[partition.labels]
    leading = (residuals @ principal_axes(residuals, 1).T).var()
    return bool(leading > 1.5 * residuals.var(axis=0).max())
