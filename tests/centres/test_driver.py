"""The shared driver, on the least model that it takes, and Ctrl-C at each of its stages."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import covey
from covey.centres.driver import Interrupted, Workload, drive
from covey.centres.model import CentreModel, kmeans_plusplus
from covey.centres.plan import Plan
from covey.centres.rows import label_means
from covey.search.model import Solution

GROUPS = np.arange(6).repeat(500)
X = 20.0 * np.c_[GROUPS // 3, GROUPS % 3] + np.random.default_rng(0).normal(size=(len(GROUPS), 2))
BEST = sum(np.square(X[group == GROUPS] - X[group == GROUPS].mean(axis=0)).sum() for group in range(6))


class PlainKMeans(CentreModel):
    def subset(self, rows, weights, plan):
        return PlainKMeans(self.X[rows], weights, plan)

    def workload(self):
        return Workload(self.weights, one_pass=1e6, first_solution=lambda n_rows: 1e5 * n_rows)

    def default_work(self):
        return 40

    def coreset_size(self):
        return 300 if len(self.X) > 600 else None

    def nearest(self, centres):
        distances = cdist(self.X, centres, "sqeuclidean")
        return distances.argmin(axis=1), distances.min(axis=1)

    def refine(self, centres):
        for _ in range(5):
            centres = label_means(self.X, self.weights, self.nearest(centres)[0], self.k)
        return self.keep_best(Solution(centres, self.cost(centres), work=1))


class Impatient(covey.MemeticSearch):
    def run(self, model, budget, rng, starts):
        model.initialise(rng)
        raise KeyboardInterrupt


def fit(search, **settings):
    model = PlainKMeans(X, np.ones(len(X)), Plan(6, np.random.default_rng(0), search, **settings))
    return drive(model, lambda best: model.fit_of(best, model.nearest(best.centres)[0], n_empty=0))


@pytest.mark.parametrize(
    ("search", "settings"),
    [
        (None, {"n_restarts": 5}),
        (covey.MemeticSearch(), {}),
        (covey.MemeticSearch(), {"init": "random", "time_limit": 0.4}),
        (covey.SwarmSearch(), {}),
        (covey.GeneticSearch(20, "binary", n_generations=30), {}),
    ],
    ids=repr,
)
def test_a_local_algorithm_is_all_that_a_model_needs(search, settings):
    result = fit(search, **settings)
    assert result.cost == result.history[-1].cost == pytest.approx(BEST)


@pytest.mark.parametrize("time_limit", [None, 0.4])
def test_ctrl_c_on_a_subset_gives_a_fit_of_all_rows(time_limit):
    with pytest.raises(Interrupted) as caught:
        fit(Impatient(), time_limit=time_limit)
    assert caught.value.fit.cost == pytest.approx(cdist(X, caught.value.fit.centres, "sqeuclidean").min(axis=1).sum())


@pytest.mark.parametrize("kind", [covey.KMeans, covey.KPrototypes, covey.CentroidClustering])
def test_ctrl_c_on_a_coreset_leaves_the_estimator_fitted(kind):
    rows = np.random.default_rng(0).random((50_000, 2))
    model = kind(8, search=Impatient(), random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows)
    distances = cdist(rows, model.cluster_centers_, "euclidean" if kind is covey.CentroidClustering else "sqeuclidean")
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == model.history_[-1] == pytest.approx(distances.min(axis=1).sum())


@pytest.mark.parametrize("growth", [0, 0.3, 3])
def test_seeds_are_rows_with_weight_and_spread_while_they_can(growth):
    rows = np.array([[9.0], [0], [0], [5]])
    weights = np.array([0.0, 1, 1, 1])
    for seed in range(20):
        seeds = kmeans_plusplus(
            lambda chosen: cdist(rows, rows[chosen]).min(axis=1), weights, 7, growth, np.random.default_rng(seed)
        )
        assert len(seeds) == 7
        assert set(rows[seeds, 0]) == {0, 5}
