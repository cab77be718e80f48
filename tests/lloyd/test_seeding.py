import itertools

import numpy as np
import oracles
import pytest
import scipy.sparse as sp

from covey.lloyd.memory import MemorySource
from covey.lloyd.seeding import kmeans_plusplus

FORMS = {"narrow": np.asarray, "wide": lambda X: np.pad(X, ((0, 0), (0, 40))), "sparse": sp.csr_array}


def chances_of_being_a_seed(X, weights, k, n_trials):
    """Greedy k-means++, by going through every draw."""
    distances, chances = oracles.squared_distances(X, X), np.zeros(len(X))

    def extend(seeds, chance):
        if len(seeds) == k:
            chances[seeds] += chance
            return
        nearest = distances[seeds].min(axis=0)
        odds, costs = weights * nearest / (weights @ nearest), np.minimum(distances, nearest) @ weights
        wins = np.zeros(len(X))
        for trials in map(list, itertools.product(range(len(X)), repeat=n_trials)):
            wins[trials[costs[trials].argmin()]] += odds[trials].prod()
        for row in np.flatnonzero(wins):
            extend([*seeds, row], chance * wins[row])

    for first in range(len(X)):
        extend([first], weights[first] / weights.sum())
    return chances


@pytest.mark.parametrize("form", FORMS)
def test_seeds_have_the_distribution_of_the_paper(form):
    X, weights = np.array([[1.0], [2.1], [4.4], [8], [9.5], [15]]), np.array([1, 3, 1.5, 2, 0.7, 0.4])
    source, rng = MemorySource(FORMS[form](X), weights), np.random.default_rng(0)
    seeds = np.concatenate([kmeans_plusplus(source, 3, rng)[0][:, 0] for _ in range(3000)])
    np.testing.assert_allclose((seeds == X).sum(axis=1) / 3000, chances_of_being_a_seed(X, weights, 3, 3), atol=0.03)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_far_groups_get_a_seed_each(form, dtype):
    X, _ = oracles.groups(2100, 4, 420, spread=1e-4, dtype=dtype)
    X[0] = 1e9
    rows = FORMS[form](X)
    assert oracles.cost(rows, kmeans_plusplus(MemorySource(rows), 421, np.random.default_rng(0))[0]) < 1e-3
