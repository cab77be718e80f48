import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn.cluster
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import KMeans

X, _ = oracles.groups(400, 3, 6)


def failures_shared_with_scikit_learn(estimator):
    forms = ("dense", "sparse")
    return {f"check_sample_weight_equivalence_on_{form}_data": "a weight changes the random draws" for form in forms}


@pytest.mark.filterwarnings("ignore:X has only", "ignore::sklearn.exceptions.SkipTestWarning")
@parametrize_with_checks([KMeans(), KMeans(search="lloyd")], expected_failed_checks=failures_shared_with_scikit_learn)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_given_centres_do_what_scikit_learn_does(tol):
    weights = np.linspace(1, 2, len(X)) if tol == 0 else None
    ours, theirs = (
        estimator(9, init=X[:9], n_init=1, tol=tol).fit(X, sample_weight=weights)
        for estimator in (KMeans, sklearn.cluster.KMeans)
    )
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.transform(X), theirs.transform(X))
    assert ours.score(X, sample_weight=weights) == pytest.approx(theirs.score(X, sample_weight=weights))
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_), theirs.n_iter_)
    assert set(ours.get_params()) >= set(theirs.get_params())
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_the_default_beats_ten_restarts_and_effort_buys_more():
    digits = load_digits().data
    restarts = sklearn.cluster.KMeans(30, n_init=10, random_state=0).fit(digits).inertia_
    usual, longer = (KMeans(30, effort=effort, random_state=0).fit(digits) for effort in (1, 20))
    assert longer.inertia_ < usual.inertia_ < restarts
    assert KMeans(30, n_init=20, random_state=0).fit(digits).inertia_ == longer.inertia_


def test_the_search_ends_early_only_when_it_meets_one_optimum():
    clear, unclear = oracles.groups(400, 3, 2, spread=0.01)[0], np.random.default_rng(0).random((400, 8))
    model = KMeans(2, effort=4, random_state=0)
    assert 2 * model.fit(clear).n_evaluations_ < model.fit(unclear).n_evaluations_


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame):
    table = frame(dict(zip("abc", X.T, strict=True)))
    model = KMeans(6, random_state=0).fit(table)
    np.testing.assert_array_equal(model.predict(table), KMeans(6, random_state=0).fit_predict(X))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(table[["b", "a", "c"]])


def test_verbose_draws_on_standard_error(capsys):
    KMeans(6, verbose=1).fit(X)
    printed = capsys.readouterr()
    assert not printed.out
    assert "100%" in printed.err
    assert "best cost" in printed.err


@pytest.mark.parametrize(
    ("rows", "options", "weights", "cause"),
    [
        (np.empty((0, 3)), {}, None, "0 sample"),
        (np.empty((9, 0)), {}, None, "0 feature"),
        (X[:, 0], {}, None, "2D array"),
        (X[:2], {}, None, "more clusters than rows"),
        (X, {}, -np.ones(400), "negative"),
        (X, {}, np.ones(3), "one weight a row"),
        (X, {}, np.eye(400)[0], "only 1 have a weight"),
        (X, {"init": X[:2]}, None, "init has shape"),
        (X, {"search": "best"}, None, "search"),
        (X, {"metric": "manhattan"}, None, "metric"),
        (X, {"effort": 0}, None, "effort"),
        (X, {"time_limit": -1}, None, "time_limit"),
        (X, {"n_jobs": 0}, None, "n_jobs"),
    ],
)
def test_bad_input_names_its_cause(rows, options, weights, cause):
    with pytest.raises(ValueError, match=cause):
        KMeans(3, **options).fit(rows, sample_weight=weights)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("n", "d"), [(6, 3), (140_000, 3), (5000, 40)])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_values_that_are_not_finite_are_refused_everywhere(value, cause, n, d, form, metric):
    rows, _ = oracles.groups(n, d, 3)
    model = KMeans(3, metric=metric, random_state=0, n_jobs=2).fit(form(rows[:50]))
    rows[n - 2, d - 1] = value
    for method in (model.predict, model.transform, model.score, model.fit):
        with pytest.raises(ValueError, match=f"{cause}, first in row {n - 2} "):
            method(form(rows))
