import numpy as np
import pandas as pd
import pytest
import sklearn.mixture
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey import GaussianMixture
from covey.mixture import em
from covey.mixture.model import MixtureModel
from covey.tables.example import example_table

rng = np.random.default_rng
KINDS = "full", "tied", "diag", "spherical"
ATTRIBUTES = "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bounds_"
IRIS = load_iris().data
unconverged = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def start_of(model):
    return {"weights_init": model.weights_, "means_init": model.means_, "precisions_init": model.precisions_}


@parametrize_with_checks([GaussianMixture(), GaussianMixture(covariance_type="diag")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_takes_every_parameter_of_scikit_learn():
    theirs = sklearn.mixture.GaussianMixture(3, random_state=0).fit(IRIS)
    ours = GaussianMixture(**theirs.get_params()).fit(IRIS)
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(ours))
    assert ours.score(IRIS) == pytest.approx(theirs.score(IRIS), abs=1e-3)


@unconverged
@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(KINDS),
    st.sampled_from([1, 2, 5, 12, 13, 33, 70]),
    st.integers(1, 4),
    st.integers(600, 1400),
    st.sampled_from([(np.float64, 1e-8), (np.float32, 2e-3)]),
)
def test_steps_match_scikit_learn(kind, d, k, n, precision):
    (dtype, tolerance), r = precision, rng(n)
    X = (r.normal(size=(k, d))[r.integers(k, size=n)] * 2 / d**0.5 + r.normal(size=(n, d))).astype(dtype)
    exact, shared = X.astype(float), {"covariance_type": kind, "reg_covar": 1e-3, "tol": 0}
    shared |= start_of(GaussianMixture(k, **shared, max_iter=0, random_state=0).fit(X))
    ours = GaussianMixture(k, **shared, max_iter=3).fit(X)
    theirs = sklearn.mixture.GaussianMixture(k, **shared, max_iter=3).fit(exact)
    for name in ATTRIBUTES:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), tolerance, tolerance, err_msg=name)
    for name in ("predict_proba", "score_samples", "score", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(exact), tolerance, tolerance)
    np.testing.assert_array_equal(ours.labels_, ours.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("kind", KINDS)
def test_a_given_start_stops_where_scikit_learn_does(kind):
    start = sklearn.mixture.GaussianMixture(3, covariance_type=kind, max_iter=0, random_state=0).fit(IRIS)
    shared = start_of(start) | {"covariance_type": kind, "reg_covar": 1e-6, "tol": 1e-3}
    ours, theirs = (build(3, **shared).fit(IRIS) for build in (GaussianMixture, sklearn.mixture.GaussianMixture))
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, True)
    np.testing.assert_allclose(GaussianMixture(3, **shared, max_iter=0).fit(IRIS).covariances_, start.covariances_)


@pytest.mark.parametrize("kind", KINDS)
def test_map_coordinates_in_float32(kind):
    y = np.repeat([0, 1, 2], 200)
    X = (np.array([[0, 0], [60, 0], [0, 60]])[y] + rng(0).normal(0, 3, (600, 2)) + [500_000, 5_400_000]).astype("f4")
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(np.tile(X, (200, 1))), np.tile(model.labels_, 200))
    variances = model.covariances_.diagonal(0, -2, -1) if kind in ("full", "tied") else model.covariances_
    assert 7 < variances.min() <= variances.max() < 11


def test_a_count_is_repetition_and_zero_is_absence():
    X, counts = np.array([[0.0], [1], [10], [11], [1000]]), np.array([1, 3, 1, 1, 0])
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=counts)
    order = model.means_.ravel().argsort()
    assert model.means_[order, 0] == pytest.approx([0.75, 10.5])
    assert model.weights_[order] == pytest.approx([2 / 3, 1 / 3])
    assert model.bic(X, counts) == pytest.approx(model.bic(X.repeat(counts, axis=0)))
    assert len(model.labels_) == 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_is_the_total_of_two_others(dtype, seed):
    y = np.repeat([0, 1], 200)
    A = rng(seed).normal(0, 1e6, (400, 2)) + 1e7 * y[:, None]
    X = np.c_[A, A.sum(axis=1), np.full(400, 7.0)].astype(dtype)
    for reg_covar in ("auto", 1e-6):
        model = GaussianMixture(2, reg_covar=reg_covar, random_state=0).fit(X)
        assert adjusted_rand_score(y, model.labels_) == 1
        assert np.isfinite(model.score_samples(X)).all()
    with pytest.raises(ValueError, match="singular"):
        GaussianMixture(2, reg_covar=0).fit(X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("unit", "offset", "dtype"), [(1e-90, 0, "f8"), (1e90, 0, "f8"), (3, 1e8, "f8"), (1e-25, 0, "f4"), (1e25, 0, "f4")]
)
def test_units_and_offsets_change_nothing(kind, unit, offset, dtype):
    X = np.c_[make_blobs(300, centers=3, random_state=2)[0], np.zeros(300)]
    moved = (X * unit + offset).astype(dtype)
    plain, other = (GaussianMixture(3, covariance_type=kind, random_state=0).fit(rows) for rows in (X, moved))
    assert adjusted_rand_score(plain.labels_, other.labels_) == 1
    assert other.score(moved) + 3 * np.log(unit) == pytest.approx(plain.score(X), abs=1e-3)


def test_neither_distance_nor_an_outlier_inflates_the_variances():
    X = np.r_[rng(0).normal(size=(400, 2)) + 1e7 * np.repeat([0, 1], 200)[:, None], [[1e12, 1e12]]]
    model = GaussianMixture(3, random_state=0).fit(X)
    assert model.covariances_[model.weights_ > 0.4].diagonal(0, 1, 2) == pytest.approx(np.ones((2, 2)), abs=0.2)


def test_far_rows_get_probabilities():
    model = GaussianMixture(3, random_state=0).fit(IRIS.astype("f4"))
    far = np.array([[1e14, 0, 0, 0], [3e38, -3e38, 0, 0]], "f4")
    np.testing.assert_allclose(model.predict_proba(far), model.predict_proba(far.astype(float)))
    np.testing.assert_allclose(model.predict_proba(far).sum(axis=1), 1)


def test_duplicate_rows():
    y = np.repeat([0, 1, 2], [50, 30, 20])
    X = np.array([[0.0, 0], [5, 5], [9, 0]])[y]
    assert adjusted_rand_score(y, GaussianMixture(3).fit_predict(X)) == 1
    assert GaussianMixture("auto", random_state=0).fit(X).n_components_ == 3
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = GaussianMixture(5, random_state=0).fit(X)
    assert adjusted_rand_score(y, model.labels_) == 1
    assert np.isfinite(model.predict_proba(X)).all()


def test_many_groups_need_no_restarts():
    y = np.repeat(np.arange(49), 20)
    X = 10.0 * np.c_[y // 7, y % 7] + rng(0).normal(size=(980, 2))
    assert adjusted_rand_score(y, GaussianMixture(49, random_state=0).fit_predict(X)) == 1


def test_the_search_escapes_a_poor_start_from_k_means():
    y = np.repeat([0, 1, 2], 200)
    X = rng(0).normal(size=(600, 2)) * [100, 1] + np.c_[0 * y, 10 * y]
    once, searched = (GaussianMixture(3, n_init=n_init, random_state=0).fit_predict(X) for n_init in (1, "auto"))
    assert adjusted_rand_score(y, once) < 0.5
    assert adjusted_rand_score(y, searched) == 1


def test_flags_do_not_capture_the_components_of_a_table():
    table = example_table()
    means = covey.Segmenter(4, method="kmeans").fit_predict(table)
    for seed in range(6):
        assert adjusted_rand_score(covey.Segmenter(4, method="gmm", random_state=seed).fit_predict(table), means) > 0.9


def test_firm_blurs_only_the_columns_that_go_flat():
    y = np.repeat([0, 1], 300)
    X = np.c_[rng(0).normal(4 * y), 1e-6 * (rng(1).random(600) < 0.5)]
    loose, firm = (GaussianMixture(2, reg_covar=name, n_init=9, random_state=0).fit(X) for name in ("auto", "firm"))
    assert adjusted_rand_score(y, loose.labels_) < 0.1
    assert adjusted_rand_score(y, firm.labels_) > 0.85
    assert firm.covariances_[:, 0, 0] == pytest.approx([1, 1], abs=0.2)


@pytest.mark.parametrize("reg_covar", ["auto", 0])
def test_the_search_is_not_lured_by_a_flat_component(reg_covar):
    model = GaussianMixture(3, n_init=200, reg_covar=reg_covar, random_state=0).fit(IRIS)
    assert -1.21 < model.score(IRIS) < -1.19


@pytest.mark.parametrize("k", [1, 4, 13])
def test_auto_finds_the_number_of_groups(k):
    y = np.repeat(np.arange(k), 60)
    X = 12.0 * np.c_[y // 4, y % 4] + rng(0).normal(size=(len(y), 2))
    model = GaussianMixture("auto", random_state=0).fit(X)
    assert model.n_components_ == model.k_candidates_[0]["k"] == k
    assert model.k_candidates_[0]["bic"] == pytest.approx(model.bic(X), rel=1e-3)
    assert GaussianMixture("auto", k_range=(2, 3), random_state=0).fit(X).n_components_ in (2, 3)


@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random", "random_from_data"])
def test_every_start_climbs(start):
    model = GaussianMixture(2, init_params=start, n_init=3, random_state=0).fit(IRIS)
    assert (np.diff(model.lower_bounds_) > -1e-9).all()
    assert model.score(IRIS) > GaussianMixture().fit(IRIS).score(IRIS)


@unconverged
def test_warm_steps_add_up():
    warm = GaussianMixture(3, max_iter=1, n_init=1, warm_start=True, random_state=0)
    for _ in range(4):
        warm.fit(IRIS)
    np.testing.assert_allclose(warm.means_, GaussianMixture(3, max_iter=4, n_init=1, random_state=0).fit(IRIS).means_)


@unconverged
@pytest.mark.parametrize("d", [3, 40])
def test_threads_and_short_calls_change_nothing(d, monkeypatch):
    X = rng(0).normal(size=(20_000, d)).astype("f4")
    one, three = (GaussianMixture(4, max_iter=2, n_init=1, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    np.testing.assert_array_equal(one.covariances_, three.covariances_)
    monkeypatch.setattr(em, "_MAX_CALL_WORK", 20_000)
    np.testing.assert_allclose(one.covariances_, three.fit(X).covariances_, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_samples_follow_the_mixture(kind):
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(IRIS)
    X, labels = model.sample(20_000)
    again = GaussianMixture(2, covariance_type=kind, **start_of(model)).fit(X)
    np.testing.assert_allclose(again.covariances_, model.covariances_, atol=0.03)
    assert (again.labels_ == labels).mean() > 0.99


def test_attributes_set_by_hand_are_used():
    theirs, ours = sklearn.mixture.GaussianMixture(3, random_state=0).fit(IRIS), GaussianMixture(3)
    ours.weights_, ours.means_ = theirs.weights_, theirs.means_
    ours.precisions_cholesky_ = np.linalg.cholesky(theirs.precisions_)
    np.testing.assert_allclose(ours.score_samples(IRIS), theirs.score_samples(IRIS))


def test_a_frame_is_saved_and_left_alone(tmp_path):
    frame = pd.DataFrame(IRIS.copy(), columns=list("abcd"))
    model = GaussianMixture("auto", random_state=0).fit(frame)
    covey.save(model, tmp_path / "model.covey")
    np.testing.assert_array_equal(covey.load(tmp_path / "model.covey").predict_proba(frame), model.predict_proba(frame))
    np.testing.assert_array_equal(frame, IRIS)


def test_ctrl_c_keeps_the_best_em_run(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(MixtureModel, "initialise", interrupt)
    model = GaussianMixture(3, time_limit=60, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(IRIS)
    assert model.score(IRIS) > -1.21


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_components": 151}, IRIS, "n_samples >= n_components"),
        ({"covariance_type": "round"}, IRIS, "covariance_type"),
        ({"reg_covar": -1}, IRIS, "reg_covar"),
        ({"weights_init": [0.5, 0.6]}, IRIS, "sum to 1"),
        ({"means_init": IRIS[:3]}, IRIS, "means_init.*shape"),
        ({"precisions_init": np.ones((2, 4, 4))}, IRIS, "positive-definite"),
        ({"n_components": "auto", "means_init": IRIS[:2]}, IRIS, "own start"),
        ({}, np.r_[IRIS, [[np.nan] * 4]], "NaN, first in row 150"),
        ({}, IRIS * 1e200, "overflow"),
        ({}, IRIS * 1e-200, "vanishes"),
        ({}, np.zeros((2, 20_000)), "diag"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**{"n_components": 2} | options).fit(X)
