"""A coarser and a finer grouping of the sample, which nest with its segments."""

from typing import Any

import numpy as np

from covey.auto.labelling import prototypes_for
from covey.evaluation.partition import Partition
from covey.kmeans.estimator import KMeans
from covey.segments.choice import Plan
from covey.segments.cuts import SMALL_SIZE
from covey.segments.space import Rows

MAX_FINER = 24
_FINER = 1.5  # times as many segments


def other_levels(plan: Plan, rows: Rows, found: np.ndarray, n_threads: int) -> dict[str, np.ndarray]:
    """Labels for the "coarser" and the "finer" level, where there is one.

    They come from the contest where it has one in these features. Otherwise segments are merged or halved.
    """
    partition = Partition(found)
    k = partition.k
    if plan.contest is None or not 1 < k < MAX_FINER:
        return {}
    levels = {}
    features = rows.features
    for name, entry in plan.contest.levels(found).items() if plan.winner else ():
        if entry.view == plan.view and entry.k <= MAX_FINER:
            levels[name] = prototypes_for(plan.contest.views[entry.view], entry.labels, n_threads).predict(
                features, n_threads
            )
    settings: dict[str, Any] = {"search": "lloyd", "n_init": 3, "random_state": 0, "n_jobs": n_threads}
    means = partition.means(features)
    if "coarser" not in levels and k > 2:
        merged = KMeans(max(k // 2, 2), **settings).fit(means, sample_weight=partition.sizes)
        levels["coarser"] = merged.labels_[partition.labels]
    if "finer" not in levels:
        levels["finer"] = _halved(features, partition, means, min(int(_FINER * k + 0.5), MAX_FINER) - k, settings)
    return {name: labels for name, labels in levels.items() if len(np.unique(labels)) != k}


def _halved(features: np.ndarray, partition: Partition, means: np.ndarray, count: int, settings: dict) -> np.ndarray:
    """With this many of the segments, those that vary most, cut in two."""
    labels = partition.labels.copy()
    costs = np.bincount(labels, np.square(features - means[labels]).sum(axis=1))
    costs[partition.sizes < 4 * SMALL_SIZE] = 0
    for place, label in enumerate(np.argsort(-costs, kind="stable")[:count]):
        if costs[label] > 1e-9 * costs.max():
            members = np.flatnonzero(labels == label)
            halves = KMeans(2, **settings).fit(features[members]).labels_
            if np.bincount(halves, minlength=2).min() >= SMALL_SIZE:
                labels[members[halves == 1]] = partition.k + place
    return labels
