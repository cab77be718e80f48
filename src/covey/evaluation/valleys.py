"""Whether clusters are real: between two real ones the rows thin out, and in a cut through one cloud they do not."""

import math

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from scipy.special import ndtri, rel_entr

from covey.core.rows import Matrix
from covey.core.squared_distances import squared_distances
from covey.evaluation.partition import Partition
from covey.lloyd.memory import MemorySource

_CYLINDER = 0.9  # the share of two clusters' rows that the tube round their axis holds
_REACHES = 0.25, 0.15  # as shares of the axis. The short one lets a few rows prove a tight cluster
_SHARP_ELBOW = 2.0


def clear_depth(k: int, elbow: float) -> float:
    """The z score that a valley must pass, with a Bonferroni correction for k - 1 tests. A sharp elbow lowers it."""
    minimum, level = (2.5, 0.01) if elbow > _SHARP_ELBOW else (3.0, 0.005)
    return max(minimum, float(-ndtri(level / (k - 1))))


def _is_point_masses(X: np.ndarray) -> bool:
    """Whether a few rows repeat, without filling the lattice of their values as counts and ratings do."""
    if len(np.unique(X[:, 0])) > len(X) / 3:
        return False
    rows, counts = np.unique(X.view(f"V{X.itemsize * X.shape[1]}"), return_counts=True)
    if counts.min() < 3:
        return False
    lattice = math.prod(len(np.unique(column)) for column in rows.view(X.dtype).reshape(len(rows), -1).T)
    return 2 * len(rows) <= lattice


def smooth_steps(X: Matrix, rng: np.random.Generator) -> Matrix:
    """Spread counts and ratings over their steps, which would pass for valleys. Returns X itself if it has none."""
    if not isinstance(X, np.ndarray) or _is_point_masses(X):
        return X
    columns = X.T.copy()
    changed = False
    for column in columns:
        values, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        repeated = counts > 1
        gaps = np.diff(values[repeated])
        stepped = len(gaps) > 2 or (len(gaps) == 2 and np.isclose(gaps[0], gaps[1], rtol=1e-3, atol=0))
        if not stepped or counts[repeated].sum() < len(X) / 2:
            continue
        gaps = np.minimum(gaps, 2 * np.maximum(np.r_[gaps[1:], 0], np.r_[0, gaps[:-1]]))  # a true gap stays open
        below, above = np.zeros((2, len(values)))
        below[repeated], above[repeated] = np.r_[gaps[0], gaps] / 2, np.r_[gaps, gaps[-1]] / 2
        column += rng.random(len(X)) * (below + above)[inverse] - below[inverse]
        changed = True
    return columns.T.copy() if changed else X


def _depth(near: np.ndarray, far: np.ndarray, length: float, a: int, b: int, partition: Partition) -> float:
    """The z score of the valley between clusters a and b, from each row's squared distances to their means."""
    weights = partition.weights
    labels = partition.labels
    near, far = near.copy(), far.copy()
    lengths = np.full(len(near), length)
    for cluster, own, other in (a, near, far), (b, far, near):
        # With many features a row pulls its mean towards itself, which alone would dig a valley. So leave it out.
        rows = np.flatnonzero(labels == cluster)
        stretch = 1 / np.maximum(1 - weights[rows] / partition.sizes[cluster], 1e-6)
        lengths[rows] = other[rows] + own[rows] * stretch**2 + (length - own[rows] - other[rows]) * stretch
        own[rows] *= stretch**2
    lengths = np.maximum(lengths, 1e-12 * length)
    along = (near - far + lengths) / (2 * lengths)
    across = near - along**2 * lengths
    radius = np.quantile(across[(labels == a) | (labels == b)], _CYLINDER) + 1e-6 * length
    inside = across <= radius
    along = along[inside]
    weights = weights[inside]
    return max(_valley_z_score(along, weights, reach) for reach in _REACHES)


def _valley_z_score(along: np.ndarray, weights: np.ndarray, reach: float) -> float:
    """Compare the rows within `reach` of the emptier end (0 or 1) with those between: a likelihood ratio, as a z score.

    In one cloud the middle is at least as dense as that end.
    """
    ends = min((weights[np.abs(along - end) < reach] for end in (0, 1)), key=np.sum)
    middle = weights[np.abs(along - 0.5) <= 0.5 - reach]
    masses = np.array([ends.sum(), middle.sum()])
    if not masses.any():
        return 0.0
    counts = masses / masses.sum() / np.square(np.r_[ends, middle] / masses.sum()).sum()  # as rows of equal weight
    expected = counts.sum() * np.array([2 * reach, 1 - 2 * reach])
    return math.copysign(math.sqrt(2 * abs(rel_entr(counts, expected).sum())), counts[0] - expected[0])


def valley_depths(source: MemorySource, partition: Partition) -> np.ndarray:
    """For each edge of the means' minimum spanning tree, by how many standard errors its middle is the emptier."""
    means = partition.means(source.X.astype(np.float64, copy=False))
    distances = squared_distances(source.rows, means, source.n_threads).astype(np.float64, copy=False)
    lengths = squareform(pdist(means * source.rows.scale, "sqeuclidean"))
    edges = zip(*minimum_spanning_tree(lengths / max(lengths.max(), 1e-300) * 1e100).nonzero(), strict=True)
    return np.array([_depth(distances[a], distances[b], lengths[a, b], a, b, partition) for a, b in edges] or [0.0])
