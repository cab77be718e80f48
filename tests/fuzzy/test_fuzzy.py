import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import FuzzyCMeans, SwarmSearch
from covey.core.rows import read_only

rng = np.random.default_rng


def memberships(X, centres, m):
    return softmax(-np.log(cdist(X, centres, "sqeuclidean")) / (m - 1), axis=1)


def cost_of(X, centres, m, weights=1):
    return ((memberships(X, centres, m) ** m * cdist(X, centres, "sqeuclidean")).sum(axis=1) * weights).sum()


def wide_groups():
    stream, y = rng(0), np.repeat(np.arange(10), 50)
    return stream.normal(size=(10, 100))[y] + stream.normal(size=(500, 100)), y


def grid_of_groups(side, size):
    y = np.repeat(np.arange(side**2), size)
    return 14.0 * np.c_[y // side, y % side] + rng(0).normal(size=(len(y), 2)), y


@pytest.mark.filterwarnings("ignore:X has only")
@parametrize_with_checks([FuzzyCMeans(effort=0.2)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:.*collapsed")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from([20, 33, 200, 9001]), st.integers(1, 70), st.integers(1, 19), st.sampled_from([1.2, 1.5, 2, 3.3])
)
def test_steps_match_the_definition(n, d, k, m):
    X, centres, weights = rng(d).normal(size=(n, d)), rng(k + 99).normal(size=(k, d)), rng(n).random(n)
    model = FuzzyCMeans(k, m=m, init=centres, max_iter=2, tol=0).fit(X, sample_weight=weights)
    for _ in range(2):
        pulls = memberships(X, centres, m) ** m * weights[:, None]
        centres = pulls.T @ X / pulls.sum(axis=0)[:, None]
    np.testing.assert_allclose(model.cluster_centers_, centres, atol=1e-9)
    expected = memberships(X, model.cluster_centers_, m)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-11)
    assert model.inertia_ == pytest.approx(cost_of(X, centres, m, weights), rel=1e-9)
    assert model.partition_coefficient_ == pytest.approx(np.average((expected**2).sum(axis=1), weights=weights))
    np.testing.assert_array_equal(model.labels_, cdist(X, model.cluster_centers_).argmin(axis=1))


@pytest.mark.parametrize("search", ["auto", "lloyd", "genetic", "swarm", "hybrid", SwarmSearch(refine=False)], ids=repr)
def test_iris_reaches_its_known_optimum_at_the_usual_m(search):
    model = FuzzyCMeans(3, search=search, random_state=0, max_iter=300).fit(load_iris().data)
    assert (model.m_, round(model.inertia_, 2), round(model.partition_coefficient_, 3)) == (2, 60.51, 0.783)


@pytest.mark.parametrize("size", [20, 300])
def test_many_groups_on_any_number_of_threads(size):
    X, y = grid_of_groups(7, size)
    model, threaded = (FuzzyCMeans(49, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert adjusted_rand_score(y, model.labels_) == 1
    np.testing.assert_array_equal(model.cluster_centers_, threaded.cluster_centers_)
    assert model.inertia_ == model.history_[-1] == pytest.approx(-model.score(X))


def test_collapse_is_reported_and_a_smaller_m_avoids_it():
    X, y = wide_groups()
    means = np.array([X[y == j].mean(axis=0) for j in range(10)])
    for init in means, "k-means++":
        with pytest.warns(ConvergenceWarning, match="10 of the 10 centres collapsed.*smaller m"):
            model = FuzzyCMeans(10, m=2, init=init, random_state=0).fit(X)
        np.testing.assert_allclose(model.predict_proba(X), 0.1, atol=1e-3)
    model = FuzzyCMeans(10, m=1.1, init=means).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert model.predict_proba(X).max(axis=1).mean() > 0.99


def test_the_default_m_does_not_collapse_and_no_seed_changes_it():
    X, y = wide_groups()
    models = [FuzzyCMeans(10, random_state=seed).fit(X) for seed in range(3)]
    assert [adjusted_rand_score(y, model.labels_) for model in models] == [1, 1, 1]
    assert len({model.m_ for model in models}) == 1


@pytest.mark.parametrize(("X", "k"), [(load_digits().data, 10), (rng(0).normal(size=(9000, 100)), 4)])
def test_the_default_m_keeps_centres_apart_without_clear_groups(X, k):
    model = FuzzyCMeans(k, effort=0.1, random_state=0).fit(X)
    assert pdist(model.cluster_centers_).min() > 0.5 * np.sqrt(X.var(axis=0).mean())
    assert model.partition_coefficient_ > 1.1 / k


def test_map_coordinates_in_float32():
    y = np.repeat([0, 1, 2], 200)
    X = (np.array([[0, 0], [60, 0], [0, 60]])[y] + rng(0).normal(0, 3, (600, 2)) + [500_000, 5_400_000]).astype("f")
    model = FuzzyCMeans(3, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert model.inertia_ == pytest.approx(cost_of(X, model.cluster_centers_, 2))
    np.testing.assert_array_equal(model.predict(np.tile(X, (200, 1))), np.tile(model.labels_, 200))


@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e200, 0), (1, 1.7e12)])
def test_units_and_offset_do_not_matter(unit, offset):
    X = grid_of_groups(2, 300)[0]
    plain, moved = (FuzzyCMeans(4, random_state=0).fit(each) for each in (X, X * unit + offset))
    ranked = np.sort(moved.predict_proba(X * unit + offset))
    np.testing.assert_allclose(ranked, np.sort(plain.predict_proba(X)), atol=1e-3)


@pytest.mark.parametrize("search", ["auto", "lloyd"])
@pytest.mark.parametrize("repeats", [1, 200])
def test_duplicate_rows(search, repeats):
    y = np.repeat([0, 1, 2], np.array([50, 30, 20]) * repeats)
    X = np.array([[0.1, 0], [5, 5.3], [9, 0]])[y]
    for seed in range(3):
        model = FuzzyCMeans(3, search=search, random_state=seed).fit(X)
        assert (adjusted_rand_score(y, model.labels_), model.inertia_) == (1, 0)
        np.testing.assert_array_equal(model.predict_proba(X), np.eye(3)[model.labels_])
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        model = FuzzyCMeans(5, search=search, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_a_weight_is_repetition_and_zero_is_absence():
    X, counts = np.array([[0.0], [1], [10], [11], [1000]]), [1, 3, 1, 1, 0]
    weighted = FuzzyCMeans(2, init=X[[0, 2]], tol=0).fit(X, sample_weight=counts)
    repeated = FuzzyCMeans(2, init=X[[0, 2]], tol=0).fit(X.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.partition_coefficient_ == pytest.approx(repeated.partition_coefficient_)


def test_a_centre_that_attracts_nothing_is_moved():
    X = np.array([[0.0], [1], [10], [11], [20], [21]])
    model = FuzzyCMeans(3, m=1.01, init=[[0], [10], [1000]]).fit(X)
    np.testing.assert_allclose(np.sort(model.cluster_centers_.ravel()), [0.5, 10.5, 20.5])


@pytest.mark.parametrize("form", [np.float32, np.uint8, np.asfortranarray, read_only, pd.DataFrame])
def test_containers_give_one_result_and_stay_unchanged(form):
    X = np.kron(np.eye(3), np.full((4, 2), 250.0))
    X[::2] *= 0.96
    data = form(X.copy())
    assert FuzzyCMeans(3, random_state=0).fit(data).inertia_ == pytest.approx(FuzzyCMeans(3).fit(X).inertia_)
    np.testing.assert_array_equal(data, X)


@pytest.mark.parametrize("m", [1, 0.5, np.nan, np.inf, "two", None])
def test_m_must_be_above_one(m):
    with pytest.raises(ValueError, match="m must be"):
        FuzzyCMeans(2, m=m).fit(np.eye(3))


@pytest.mark.parametrize("n_rows", [100, 20_000])
def test_ctrl_c_keeps_the_best_so_far(n_rows):
    class Impatient:
        def run(self, model, budget, rng, starts):
            model.initialise(rng)
            raise KeyboardInterrupt

    X, model = rng(0).normal(size=(n_rows, 2)), FuzzyCMeans(3, search=Impatient())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert model.inertia_ == pytest.approx(-model.score(X))
    hurried = FuzzyCMeans(3, time_limit=1e-6, random_state=0).fit(X)
    assert hurried.inertia_ == pytest.approx(-hurried.score(X))
