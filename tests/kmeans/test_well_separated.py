"""Groups that are far apart need no search, and nothing else passes for such groups."""

import numpy as np
import oracles
import pytest
from sklearn.datasets import make_blobs

import covey


def far_apart(n=12_000, k=6):
    return make_blobs(n, 8, centers=k, center_box=(-20, 20), random_state=0)


@pytest.mark.parametrize("weighted", [False, True])
def test_they_take_one_solution_which_is_the_best(weighted):
    X, groups = far_apart()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X)) if weighted else np.ones(len(X))
    means = np.array([np.average(X[groups == group], 0, weights[groups == group]) for group in range(6)])
    model = covey.KMeans(6, random_state=0).fit(X, sample_weight=weights if weighted else None)
    assert model.n_evaluations_ == 1
    assert model.inertia_ == pytest.approx(oracles.cost(X, means, weights))


@pytest.mark.parametrize("settings", [{"effort": 2}, {"n_init": 3}, {"time_limit": 0.05}])
def test_a_request_for_more_is_still_searched(settings):
    assert covey.KMeans(6, random_state=0, **settings).fit(far_apart()[0]).n_evaluations_ > 1


def test_an_outlier_that_the_sample_misses_gets_its_centre():
    X = far_apart()[0]
    X[7] = 1e4
    for seed in range(5):
        assert covey.KMeans(6, random_state=seed).fit(X).cluster_sizes_.min() == 1


def test_an_outlier_in_the_sample_does_not_hide_a_farther_one():
    X = np.random.default_rng(0).standard_normal((14_000, 14))
    X[:140], X[-1] = X[:140] + 300 * np.eye(14)[0], 1e4
    for seed in range(10):
        assert covey.KMeans(2, random_state=seed).fit(X).cluster_sizes_.min() == 1


def test_groups_that_touch_are_searched():
    X = np.random.default_rng(0).random((40_000, 2))
    assert covey.KMeans(12, random_state=0).fit(X).n_evaluations_ > 1
