"""Whether the clusters of the best cut hold smaller groups.

Groups come in families, and small groups lower the cost little, so the cut that scores best can be too coarse.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from covey.evaluation.choosing import KChoice
from covey.tables.columns.covariance import inverse
from covey.tables.columns.preparation import Preparation
from covey.tables.columns.relevance import has_valley

MOST_EXTRA = 5
FEW_ROWS, LEAST_ELBOW = 1000, 1.55
VALLEY_SCORE = 3.0
LEAST_SUPPORT, COPY_SUPPORT = 0.2, 0.9


def finest_clear_cut(evidence: KChoice, features: np.ndarray, preparation: Preparation) -> int:
    """The largest k, from the best cut up, whose every further split is real."""
    if not preparation.weights[preparation.is_number].any():
        return evidence.best_cut
    plain = features if preparation.mixing is None else features @ inverse(preparation.mixing)
    # A few rows cannot show a deep valley, so a sharp elbow counts for half of one.
    is_few = evidence.n_rows < FEW_ROWS
    elbows = [each["k"] for each in evidence.candidates[:3] if is_few and each["elbow"] > LEAST_ELBOW]
    coarse = evidence.centres_for(evidence.best_cut)
    for k in evidence.ks[(evidence.ks > evidence.best_cut) & (evidence.ks <= evidence.best_cut + MOST_EXTRA)][::-1]:
        centres = evidence.centres_for(k)
        labels, families = nearest_centres(features, centres), nearest_centres(centres, coarse)
        siblings = cdist(centres, centres) * (families[:, None] == families)
        pairs = zip(*minimum_spanning_tree(csr_array(siblings)).nonzero(), strict=True)
        groups = [(np.flatnonzero(labels == a), np.flatnonzero(labels == b)) for a, b in pairs]
        depth = VALLEY_SCORE / 2 if k in elbows else VALLEY_SCORE
        is_apart = all(_are_apart(features[a], features[b], depth) for a, b in groups)
        if is_apart and all(_is_supported(plain[a], plain[b], preparation) for a, b in groups):
            return int(k)
    return evidence.best_cut


def nearest_centres(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (np.square(centres).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)


def _are_apart(first: np.ndarray, second: np.ndarray, depth: float) -> bool:
    """Whether the rows thin out along the line between the two means."""
    if min(len(first), len(second)) < 2:
        return False
    axis = first.mean(axis=0) - second.mean(axis=0)
    along = [first @ axis, second @ axis]
    spread = max(np.concatenate([each - each.mean() for each in along]).std(), axis @ axis / 10)
    return has_valley(np.concatenate(along) / (2 * spread), depth)


def _is_supported(first: np.ndarray, second: np.ndarray, preparation: Preparation) -> bool:
    """Whether other columns agree with the one that differs most. One alone, such as a yes or no, splits any group."""
    axis, owners = first.mean(axis=0) - second.mean(axis=0), preparation.owners
    if np.square(axis[preparation.is_number[owners]]).sum() <= axis @ axis / 2:
        return False  # Categories leave gaps everywhere, so only numbers can show one.
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    votes = np.add.reduceat(np.concatenate([first, second]) * axis, starts, axis=1)
    votes -= votes.mean(axis=0)
    leader = votes[:, np.add.reduceat(axis**2, starts).argmax()]

    def correlation(others: np.ndarray) -> np.ndarray:
        return leader @ others / np.maximum(np.linalg.norm(leader) * np.linalg.norm(others, axis=0), 1e-300)

    rest = votes[:, correlation(votes) < COPY_SUPPORT].sum(axis=1)
    return bool(correlation(rest) > max(LEAST_SUPPORT, 4 / np.sqrt(len(votes))))
