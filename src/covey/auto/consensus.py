"""The clustering with a given k that lies between several others (Topchy, Jain and Punch, 2005)."""

import numpy as np

from covey.core.duplicates import numbered_rows
from covey.kmeans.estimator import KMeans

_MAX_VOTERS = 20
_MAX_FEATURES = 600


def consensus(labellings: list[np.ndarray], weights: np.ndarray, k: int) -> np.ndarray | None:
    """K-means on the rows' memberships. None if the labellings do not tell k sets of rows apart."""
    voters = np.argsort(-weights, kind="stable")[:_MAX_VOTERS]
    counts = np.array([labellings[each].max() + 1 for each in voters])
    voters = voters[counts.cumsum() <= _MAX_FEATURES]
    votes = np.column_stack([labellings[each] for each in voters])
    numbers, firsts = numbered_rows(votes)
    if len(firsts) < k:
        return None
    memberships = [
        np.eye(count)[column] * np.sqrt(weight)
        for column, count, weight in zip(votes[firsts].T, counts, weights[voters], strict=False)
    ]
    model = KMeans(k, effort=0.3, random_state=0, n_jobs=1)
    return model.fit(np.hstack(memberships), sample_weight=np.bincount(numbers)).labels_[numbers]
