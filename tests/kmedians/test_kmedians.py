import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import GeneticSearch, KMedians, SwarmSearch
from covey.kmedians.model import SortedColumns, assign

quick = settings(max_examples=40, deadline=None, derandomize=True)
SEARCHES = ["auto", "genetic", "swarm", "hybrid", GeneticSearch(25, "binary"), SwarmSearch(encoding="binary")]


@pytest.mark.filterwarnings("ignore:X has only")
@parametrize_with_checks([KMedians(effort=0.2)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@quick
@given(st.integers(1, 80), st.integers(1, 6), st.integers(2, 19), st.integers(0, 99))
def test_a_step_matches_numpy_with_weights_as_repeats(n, d, k, seed):
    rng = np.random.default_rng(seed)
    X, centres, counts = rng.integers(9, size=(n, d)) / 2, rng.integers(9, size=(k, d)) / 2, rng.integers(1, 4, n)
    rows, distances = assign(X, centres, 1), cdist(X, centres, "cityblock")
    np.testing.assert_array_equal(rows.labels, distances.argmin(axis=1))
    np.testing.assert_array_equal(np.c_[rows.distances, rows.next_distances], np.sort(distances)[:, :2])
    groups = [X[rows.labels == j].repeat(counts[rows.labels == j], axis=0) for j in range(k)]
    expected = [np.median(group, axis=0) if len(group) else centres[j] for j, group in enumerate(groups)]
    medians = SortedColumns(X, counts * 1.0, 1).medians(rows.labels, np.bincount(rows.labels, counts, k), centres)
    np.testing.assert_array_equal(medians, expected)


def nine_rows(seed):
    """The rows, and their least cost in two clusters."""
    X = np.random.default_rng(seed).normal(size=(9, 2))
    sides = (np.array([False, *side]) for side in itertools.product([False, True], repeat=8) if any(side))
    return X, min(sum(np.abs(part - np.median(part, axis=0)).sum() for part in (X[side], X[~side])) for side in sides)


@pytest.mark.parametrize("search", SEARCHES, ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_equals_brute_force(search, seed):
    X, least = nine_rows(seed)
    slack = 1e-9 if isinstance(search, str) else 0.1  # a published form can end at a local optimum
    assert KMedians(2, search=search, random_state=0).fit(X).inertia_ == pytest.approx(least, rel=slack)


def test_the_default_search_seldom_misses_the_optimum_of_few_rows():
    costs = [(KMedians(2, random_state=0).fit(X).inertia_, least) for X, least in map(nine_rows, range(30))]
    assert sum(found == pytest.approx(least) for found, least in costs) >= 27


def test_a_count_of_evaluations_replaces_the_default_budget():
    model = KMedians(20, random_state=0)
    model._max_evaluations = 60
    assert model.fit(np.random.default_rng(0).normal(size=(200, 2))).n_evaluations_ == pytest.approx(60, abs=2)


@pytest.mark.parametrize("size", [20, 1000])
def test_finds_many_groups_and_reports_their_cost(size):
    y = np.repeat(np.arange(49), size)
    X = 12.0 * np.c_[y // 7, y % 7] + np.random.default_rng(0).normal(size=(len(y), 2))
    model, threaded = (KMedians(49, random_state=0, n_jobs=n).fit(X) for n in (1, 4))
    assert adjusted_rand_score(y, model.labels_) > 0.999
    np.testing.assert_array_equal(model.cluster_centers_, threaded.cluster_centers_)
    np.testing.assert_array_equal(model.labels_, model.transform(X).argmin(axis=1))
    assert model.inertia_ == pytest.approx(-model.score(X)) == model.history_[-1]


def test_a_sample_keeps_a_small_far_group():
    X = np.r_[np.random.default_rng(0).normal(size=(200_000, 1)), [[1e7], [1e7]]]
    assert KMedians(2, random_state=0).fit(X).cluster_centers_.max() == 1e7


def test_a_centre_that_attracts_nothing_is_moved():
    X, init = np.array([[0.0], [1], [10], [11], [20], [21]]), np.array([[0.0], [10], [1000]])
    assert sorted(KMedians(3, init=init).fit(X).cluster_centers_.ravel()) == [0.5, 10.5, 20.5]
    assert init[2, 0] == 1000


def test_a_weight_of_zero_is_absence():
    model = KMedians(2, random_state=0).fit([[0.0], [1], [10], [11], [1000]], sample_weight=[1, 3, 1, 1, 0])
    assert (sorted(model.cluster_centers_.ravel()), model.inertia_, len(model.labels_)) == ([1, 10.5], 2, 5)


@pytest.mark.parametrize("search", ["auto", "lloyd", "swarm"])
def test_too_few_distinct_rows(search):
    X = np.array([[0.0, 0], [5, 5], [9, 0]], np.float32).repeat([50, 30, 20], axis=0)
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        assert KMedians(5, search=search, random_state=0).fit(X).inertia_ == 0


@pytest.mark.parametrize(
    ("options", "value", "message"),
    [({}, np.nan, "NaN, first in row 1"), ({}, 1e308, "overflow"), ({"search": "exact"}, 1, "search")],
)
def test_bad_input_is_named(options, value, message):
    with pytest.raises(ValueError, match=message):
        KMedians(2, **options).fit([[0], [value], [2]])


@pytest.mark.parametrize("n_rows", [100, 50_000])
def test_ctrl_c_keeps_the_best_so_far(n_rows):
    class Impatient:
        def run(self, model, budget, rng, starts):
            model.initialise(rng)
            raise KeyboardInterrupt

    X, model = np.random.default_rng(0).normal(size=(n_rows, 2)), KMedians(3, search=Impatient())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert model.inertia_ == pytest.approx(-model.score(X))
