import itertools
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey import GeneticSearch, KMedoids
from covey.core.rows import read_only
from covey.kmedoids.distances import assign_to_medoids
from covey.kmedoids.kernels import score_swaps, swap_eagerly

rng = np.random.default_rng


def cost_of(D, medoids, weights=1):
    return (D[:, list(medoids)].min(axis=1) * weights).sum()


def least_cost_of_a_swap(D, medoids):
    return min(
        np.minimum(D, D[:, np.delete(medoids, j)].min(axis=1)[:, None]).sum(axis=0).min() for j in range(len(medoids))
    )


def grid_of_groups(side, size):
    y = np.repeat(np.arange(side**2), size)
    return 14.0 * np.c_[y // side, y % side] + rng(0).normal(size=(len(y), 2)), y


@pytest.mark.filterwarnings("ignore:X has only")
@parametrize_with_checks([KMedoids(effort=0.2)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(12, 140), st.integers(1, 8), st.integers(0, 4), st.sampled_from([3, 1000]))
def test_swaps_and_their_bookkeeping_match_the_definition(n, k, n_spare, n_values):
    D, weights = rng(n).integers(n_values, size=(n, n)) * 1.0, rng(k).integers(4, size=n) * 1.0
    matrix, everyone, changes = read_only(D.T.copy()), np.arange(n), np.empty(n)
    state, cost = assign_to_medoids(matrix, everyone[: k + n_spare], weights, k)
    medoids = state.lines[:k]
    assert cost == cost_of(D, medoids, weights)
    score_swaps(matrix, state, everyone, np.empty(k), changes)
    best = [min(cost_of(D, [*np.delete(medoids, j), row], weights) for j in range(k)) for row in everyone]
    np.testing.assert_allclose(changes, np.array(best) - cost, atol=1e-4)
    assert swap_eagerly(matrix, state, everyone, 0, 10**6, -1, k, np.empty(k), changes)[0] == cost_of(
        D, medoids, weights
    )
    np.testing.assert_array_equal(state.near[: min(k, 2), :n].T, np.sort(D[:, medoids])[:, :2])


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "correlation", lambda a, b: abs(a - b).max()])
def test_equals_brute_force(metric):
    X = rng(0).normal(size=(16, 4))
    D, model = cdist(X, X, metric), KMedoids(3, metric=metric, random_state=0).fit(X)
    assert model.inertia_ == pytest.approx(min(cost_of(D, each) for each in itertools.combinations(range(16), 3)))
    np.testing.assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    np.testing.assert_allclose(model.transform(X), D[:, model.medoid_indices_], atol=1e-12)


@pytest.mark.parametrize("search", ["lloyd", "auto"])
@pytest.mark.parametrize("n", [300, 3100])
def test_no_swap_lowers_the_cost(n, search):
    X = rng(0).normal(size=(n, 5))
    model = KMedoids(6, search=search, random_state=0).fit(X)
    assert least_cost_of_a_swap(cdist(X, X), model.medoid_indices_) >= model.inertia_ * (1 - 1e-7)


@pytest.mark.parametrize(("metric", "d"), [("euclidean", 2), ("cityblock", 40)])
def test_scoring_on_samples_finds_the_medoid_of_each_group_however_small(metric, d):
    y = np.repeat(np.arange(4), [4000, 2000, 40, 3])
    X = rng(0).standard_t(4, size=(len(y), d)) + 3000 * y[:, None]
    best = [np.flatnonzero(y == j)[cdist(X[y == j], X[y == j], metric).sum(axis=0).argmin()] for j in range(4)]
    assert sorted(KMedoids(4, metric=metric, random_state=0).fit(X).medoid_indices_) == best


@pytest.mark.parametrize(
    "search", ["genetic", "swarm", "hybrid", GeneticSearch(6, "binary", n_generations=5)], ids=repr
)
def test_other_searches(search):
    X, y = grid_of_groups(3, 10)
    assert adjusted_rand_score(y, KMedoids(9, search=search, random_state=0).fit_predict(X)) == 1


@pytest.mark.parametrize("size", [20, 100, 1000])
def test_many_groups_on_any_number_of_threads(size):
    X, y = grid_of_groups(7, size)
    model, threaded = (KMedoids(49, effort=0.3, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert adjusted_rand_score(y, model.labels_) == 1
    np.testing.assert_array_equal(model.medoid_indices_, threaded.medoid_indices_)
    np.testing.assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert model.inertia_ == pytest.approx(cdist(X, model.cluster_centers_).min(axis=1).sum(), rel=1e-12)
    assert model.inertia_ == model.history_[-1] == pytest.approx(-model.score(X))
    assert (np.diff(model.history_) < 0).all()
    assert model.inertia_ <= 1.0001 * sum(cdist(X[y == j], X[y == j]).sum(axis=0).min() for j in range(49))


def test_many_rows_need_little_memory_and_keep_a_small_far_group():
    X = np.r_[rng(0).normal(size=(100_000, 2)), [[1e6, 0], [1e6, 0]]]
    KMedoids(2).fit(X[:9])
    tracemalloc.start()
    model, peak = KMedoids(3, effort=0.1, random_state=0, n_jobs=2).fit(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (model.cluster_centers_.max(), peak < 1e8) == (1e6, True)


def test_a_huge_outlier_does_not_hide_small_gains():
    X = np.r_[np.arange(101.0), 1e30][:, None]
    assert sorted(KMedoids(2, init=[0, 101]).fit(X).medoid_indices_) == [50, 101]


def test_map_coordinates_in_float32():
    y = np.repeat([0, 1, 2], 200)
    X = (np.array([[0, 0], [60, 0], [0, 60]])[y] + rng(0).normal(0, 3, (600, 2)) + [500_000, 5_400_000]).astype("f")
    model = KMedoids(3, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(np.tile(X, (200, 1))), np.tile(model.labels_, 200))


@pytest.mark.parametrize("n_zeros", [0, 19])
def test_millisecond_timestamps(n_zeros):
    X = np.c_[1_700_000_000_000.0 + np.r_[0:10, 100:110, 200:210], np.zeros((30, n_zeros))]
    assert KMedoids(3, random_state=0).fit(X).inertia_ == 75


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1e-3, 1e6)])
def test_units_and_offset_do_not_matter(metric, unit, offset):
    X = grid_of_groups(2, 31)[0]
    plain, moved = (KMedoids(4, metric=metric, random_state=0).fit(each) for each in (X, X * unit + offset))
    assert sorted(plain.medoid_indices_) == sorted(moved.medoid_indices_)
    assert moved.inertia_ / unit == pytest.approx(plain.inertia_)


@pytest.mark.parametrize("repeats", [1, 40, 400])
def test_duplicate_rows(repeats):
    y = np.repeat([0, 1, 2], np.array([50, 30, 20]) * repeats)
    X = np.array([[0.0, 0], [5, 5], [9, 0]])[y]
    for seed in range(3):
        model = KMedoids(3, random_state=seed).fit(X)
        assert (adjusted_rand_score(y, model.labels_), model.inertia_) == (1, 0)
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        model = KMedoids(5, random_state=0).fit(X)
    assert (adjusted_rand_score(y, model.labels_), len(set(model.medoid_indices_))) == (1, 5)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_weight_is_repetition_and_zero_is_absence(metric):
    X = np.array([[0.0], [1], [10], [11], [1000]])
    data = cdist(X, X) if metric == "precomputed" else X
    assert KMedoids(2, metric=metric).fit(data, sample_weight=[1, 3, 1, 1, 0]).inertia_ == 2
    assert KMedoids(1, metric=metric).fit(data, sample_weight=[2, 0, 0, 3, 0]).medoid_indices_ == [3]
    with pytest.raises(ValueError, match="only 1 have a weight"):
        KMedoids(2, metric=metric).fit(data, sample_weight=[1, 0, 0, 0, 0])


@pytest.mark.parametrize("form", [np.array, np.float32, np.uint8, np.asfortranarray, read_only, pd.DataFrame])
def test_containers_give_one_result_and_stay_unchanged(form):
    X = np.kron(np.eye(3), np.full((4, 2), 250.0))
    X[::2] *= 0.96
    for metric, data in ("manhattan", form(X)), ("precomputed", form(cdist(X, X, "cityblock") // 10)):
        before, model = np.array(data), KMedoids(3, metric=metric, random_state=0).fit(data)
        assert adjusted_rand_score(np.arange(12) // 4, model.predict(data)) == 1
        np.testing.assert_array_equal(data, before)


def test_medoids_and_new_rows():
    X, new = np.array([[0.0], [1], [2], [10], [11], [12], [20], [21], [22]]), np.array([[19.0], [3]])
    for metric, data, later in ("l2", X, new), ("precomputed", pdist(X), cdist(new, X)):
        model = KMedoids(3, metric=metric).fit(data)
        assert (sorted(model.medoid_indices_), model.inertia_) == ([1, 4, 7], 6)
        np.testing.assert_array_equal(model.predict(later), model.labels_[[7, 1]])


def test_an_entry_is_the_cost_of_giving_its_row_to_its_column():
    D = rng(0).random((12, 12)) * (1 - np.eye(12))
    least = min(cost_of(D, each) for each in itertools.combinations(range(12), 2))
    for data in D, np.asfortranarray(D):
        model = KMedoids(2, metric="precomputed", random_state=0).fit(data)
        assert model.inertia_ == pytest.approx(least) == -model.score(data)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_gower_takes_mixed_tables(frame):
    table = frame({"plan": ["a", None, "a", "b", "b", "b"], "spend": [1, 2, 4, 101, 102, 104]})
    model = KMedoids(2, metric="gower", init=[0, 3]).fit(table)
    assert model.cluster_centers_.tolist() == [["a", 1], ["b", 102]]
    assert model.inertia_ == pytest.approx(cost_of(covey.gower_distances(table), [0, 4]))
    assert model.predict(frame({"spend": [2, 100], "plan": ["z", "z"]})).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "X", "cause"),
    [
        ({"metric": "precomputed"}, np.ones((3, 2)), "square"),
        ({"metric": "precomputed"}, np.eye(3) - 1, "Negative"),
        ({"metric": "precomputed"}, [[0, np.nan], [1, 0]], "NaN, first in row 0, column 1"),
        ({"metric": "euclid"}, np.eye(3), "metric.*must be one of"),
        ({"categorical": [0]}, np.eye(3), "gower"),
        ({"init": [0, 3]}, np.eye(3), "row numbers from 0 to 2"),
        ({}, [[0], [np.nan], [1]], "NaN, first in row 1"),
        ({}, [[0], [1e308], [1]], "overflow"),
        ({}, [[0]], "more clusters than rows"),
    ],
)
def test_bad_input_is_named(options, X, cause):
    with pytest.raises(ValueError, match=cause):
        KMedoids(2, **options).fit(X)


@pytest.mark.parametrize("n_rows", [100, 40_000])
def test_ctrl_c_keeps_the_best_so_far(n_rows):
    class Impatient:
        def run(self, model, budget, rng, starts):
            raise KeyboardInterrupt

    X, model = rng(0).normal(size=(n_rows, 2)), KMedoids(3, search=Impatient())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert model.inertia_ == pytest.approx(-model.score(X))


@pytest.mark.parametrize("n_rows", [100, 5000, 40_000])
def test_no_time_at_all_still_gives_a_result(n_rows):
    X = rng(0).normal(size=(n_rows, 2))
    model = KMedoids(3, time_limit=1e-6).fit(X)
    assert model.inertia_ == pytest.approx(-model.score(X))


@pytest.mark.parametrize("metric", ["pearson", "gower", "precomputed"])
def test_saves_loads_and_predicts(metric, tmp_path):
    X = rng(0).normal(size=(30, 3))
    table = pd.DataFrame({"spend": np.r_[np.nan, X[1:, 0]], "plan": list("abc") * 10})
    data = {"pearson": X, "gower": table, "precomputed": cdist(X, X)}[metric]
    model = KMedoids(3, metric=metric, random_state=0).fit(data)
    covey.save(model, tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    np.testing.assert_array_equal(loaded.predict(data), model.labels_)
    assert repr(loaded.cluster_centers_) == repr(model.cluster_centers_)


def test_the_tiniest_weights_are_sampled_like_any():
    X = np.random.default_rng(0).normal(size=(6000, 2)) + 30 * np.arange(4).repeat(1500)[:, None]
    model = KMedoids(4, random_state=0).fit(X, sample_weight=np.full(6000, 1e-315))
    assert np.bincount(model.labels_).tolist() == [1500] * 4
