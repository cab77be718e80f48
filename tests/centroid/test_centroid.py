import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import CentroidClustering, KMeans, KMedians, SwarmSearch

X = np.random.default_rng(0).uniform(1, 5, (50, 2))
SEARCHES = ["auto", "lloyd", "genetic", "swarm", "hybrid", SwarmSearch(10, "binary", n_generations=30)]


def squares(X, centres, sample_weight=1):
    return (sample_weight * cdist(X, centres, "sqeuclidean").min(axis=1)).sum()


@pytest.mark.filterwarnings("ignore:X has only")
@parametrize_with_checks([CentroidClustering()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_matches_the_models_whose_costs_it_is_given():
    def manhattan(X, centres):
        return cdist(X, centres, "cityblock").min(axis=1).sum()

    for cost, model in ((squares, KMeans), (manhattan, KMedians)):
        least = model(4, effort=10, random_state=0).fit(X).inertia_
        assert CentroidClustering(4, cost=cost, random_state=0).fit(X).inertia_ == pytest.approx(least)


@pytest.mark.parametrize("search", SEARCHES, ids=repr)
def test_reports_the_best_call_and_counts_them_all(search):
    seen = []

    def cost(X, centres):
        seen.append(np.nan if len(seen) % 3 == 0 else squares(X, centres) - 1000)
        return seen[-1]

    model = CentroidClustering(3, cost=cost, search=search, effort=0.2, random_state=0).fit(X)
    assert model.inertia_ == np.nanmin(seen) == squares(X, model.cluster_centers_) - 1000
    assert model.n_evaluations_ == len(seen)
    np.testing.assert_array_equal(model.labels_, cdist(X, model.cluster_centers_).argmin(axis=1))


def test_a_negative_cost_is_searched_as_long_as_any():
    def calls(offset):
        model = CentroidClustering(3, cost=lambda *pair: squares(*pair) + offset, effort=0.2, random_state=0)
        return model.fit(X).n_evaluations_

    assert calls(-1000) > 0.8 * calls(0)


def test_reaches_centres_that_are_neither_means_nor_medians():
    model = CentroidClustering(2, cost=lambda X, centres: cdist(X, centres).min(axis=1).max(), random_state=0)
    model.fit([[0], [0.5], [4], [20], [20.5], [24]])
    np.testing.assert_allclose(np.sort(model.cluster_centers_.ravel()), [2, 22], atol=0.01)


def test_the_default_cost_finds_fermats_point():
    model = CentroidClustering(1, random_state=0).fit([[-1, 0], [1, 0], [0, 5]])
    np.testing.assert_allclose(model.cluster_centers_, [[0, 3**-0.5]], atol=1e-4)


@pytest.mark.parametrize("search", SEARCHES, ids=repr)
@pytest.mark.parametrize(("n_copies", "scale", "weight"), [(1, 1, 1), (1, 1e-150, 1e9), (300, 1, 1)])
def test_the_default_cost_ends_on_geometric_medians(search, n_copies, scale, weight):
    rows, weights = np.tile(X, (n_copies, 1)), np.tile(np.linspace(1, 3, len(X)), n_copies)
    model = CentroidClustering(3, search=search, tol=1e-7, random_state=0).fit(rows * scale, None, weights * weight)
    centres = model.cluster_centers_ / scale

    def total(flat):
        return weights @ cdist(rows, flat.reshape(3, 2)).min(axis=1)

    assert model.inertia_ == model.history_[-1] == pytest.approx(total(centres) * scale * weight, rel=1e-9, abs=0)
    assert minimize(total, centres.ravel()).fun == pytest.approx(total(centres), rel=1e-5)


def test_the_default_cost_rests_on_a_heavy_row_and_leaves_a_light_one():
    rows, start = [[0, 0], [4, 1], [4, -1]], np.zeros((1, 2))
    heavy, light = (CentroidClustering(1, init=start).fit(rows, None, [weight, 1, 1]) for weight in (2, 1))
    assert heavy.cluster_centers_.tolist() == [[0, 0]]
    assert light.cluster_centers_[0] == pytest.approx([4 - 3**-0.5, 0], abs=0.05)


def test_weights_reach_the_cost():
    model = CentroidClustering(1, cost=squares, effort=0.1).fit([[0], [1], [50]], sample_weight=[1, 3, 0])
    assert model.cluster_centers_.item() == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("cost", "error", "message"),
    [
        (lambda X, centres: 1 / 0, ZeroDivisionError, "division"),
        (lambda X, centres: np.nan, ValueError, "NaN or infinite"),
        (lambda X, centres: X.sum(axis=1), ValueError, "one number"),
        (lambda X, centres: X.fill(0), ValueError, "read-only"),
        ("squares", ValueError, "cost must be a function"),
    ],
)
def test_bad_costs_are_named(cost, error, message):
    with pytest.raises(error, match=message):
        CentroidClustering(2, cost=cost, effort=0.1).fit(X)


def test_ctrl_c_keeps_the_best_so_far():
    seen = []

    def cost(X, centres):
        if len(seen) == 40:
            raise KeyboardInterrupt
        seen.append(squares(X, centres))
        return seen[-1]

    model = CentroidClustering(3, cost=cost)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert model.inertia_ == min(seen) == squares(X, model.cluster_centers_)


def test_a_search_that_gains_nothing_ends_early_and_effort_buys_patience():
    X = np.random.default_rng(0).normal(size=(60, 2)) + 20 * np.arange(3).repeat(20)[:, None]
    model = CentroidClustering(3, cost=squares, random_state=0).fit(X)
    assert model.n_evaluations_ < 700
    assert model.inertia_ == pytest.approx(60 * X.reshape(3, 20, 2).var(axis=1).sum(axis=1).mean())
    patient = CentroidClustering(3, cost=squares, effort=5, random_state=0).fit(X)
    assert patient.n_evaluations_ > 2 * model.n_evaluations_


def test_a_count_of_evaluations_is_spent_though_nothing_is_gained():
    def calls(limit):
        model = CentroidClustering(2, cost=squares, search="genetic", effort=0.1, random_state=0)
        model._max_evaluations = limit
        return model.fit(X).n_evaluations_

    assert calls(200) > 2 * calls(20)
