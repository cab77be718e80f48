import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey


def planted(n=300, k=4, n_numbers=2, n_categories=6, missing=0.1, seed=0):
    """Columns of floats with NaN, the numbers first, and the labels that made them."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    numbers = 4 * rng.normal(size=(k, n_numbers))[labels] + rng.normal(size=(n, n_numbers))
    codes = rng.integers(9, size=(k, n_categories))[labels]
    X = np.c_[numbers, np.where(rng.random(codes.shape) < 0.15, rng.integers(9, size=codes.shape), codes)]
    X[2:][rng.random((n - 2, X.shape[1])) < missing] = np.nan
    return X, labels


def naive_costs(X, centres, n_numbers, gamma):
    gaps = X[:, None] - np.asarray(centres, float)
    return np.nansum(gaps[..., :n_numbers] ** 2, axis=2) + gamma * (abs(gaps[..., n_numbers:]) > 0).sum(axis=2)


def expected_failures(estimator):
    failures = {"check_sample_weight_equivalence_on_dense_data": "weights change the random draws"}
    if isinstance(estimator, covey.KModes):
        failures["check_clustering"] = "its blobs are continuous, so no two rows share a category"
    return failures


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([covey.KModes(3), covey.KPrototypes(3)], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(8, 200), st.integers(1, 7), st.integers(0, 3), st.integers(1, 5), st.sampled_from(["auto", "lloyd"]))
def test_the_result_is_a_true_local_optimum(n, k, n_numbers, n_categories, search):
    X, _ = planted(n, 3, n_numbers, n_categories, seed=n)
    weights = np.random.default_rng(n).uniform(0.1, 3, n)
    categorical = range(n_numbers, X.shape[1])
    model = covey.KPrototypes(k, categorical=categorical, search=search, tol=0, random_state=0)
    model.fit(X, sample_weight=weights)
    costs = naive_costs(X, model.cluster_centers_, n_numbers, model.gamma_)
    np.testing.assert_allclose(model.transform(X), costs, atol=1e-12)
    np.testing.assert_allclose(costs[np.arange(n), model.labels_], costs.min(axis=1), atol=1e-12)
    assert model.inertia_ == pytest.approx(costs.min(axis=1) @ weights)
    assert model.inertia_ == pytest.approx(-model.score(X, sample_weight=weights))
    assert np.array_equal(model.predict(X), model.labels_)
    for cluster, f in itertools.product(range(k), range(X.shape[1])):
        rows = (model.labels_ == cluster) & ~np.isnan(X[:, f])
        if rows.any() and f < n_numbers:
            assert model.cluster_centers_[cluster, f] == pytest.approx(np.average(X[rows, f], weights=weights[rows]))
        elif rows.any():
            counts = np.bincount(X[rows, f].astype(int), weights[rows], 9)
            assert counts[int(model.cluster_centers_[cluster, f])] == pytest.approx(counts.max())


def test_the_search_reaches_the_optimum_of_a_small_table():
    X = np.random.default_rng(0).integers(3, size=(80, 3))
    costs = (X[:, None] != np.array(list(itertools.product(range(3), repeat=3)))).sum(axis=2)
    least = min(costs[:, modes].min(axis=1).sum() for modes in itertools.combinations(range(27), 3))
    assert covey.KModes(3, effort=30, random_state=0).fit(X).cost_ == least


@pytest.mark.parametrize("init", ["k-means++", "Cao", "random"])
def test_recovers_planted_groups(init):
    X, labels = planted(1000, 8, 0, 14)
    model = covey.KModes(8, init=init, random_state=0).fit(X)
    assert adjusted_rand_score(labels, model.labels_) > 0.98
    assert (np.diff(model.history_) < 0).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("seed", range(5))
def test_missing_cells_unseen_categories_and_moved_columns(frame, seed):
    table = frame({"spend": [1.0, 2, np.nan, 101, 102, 103], "plan": ["a", None, "a", "b", "b", "b"]})
    new = frame({"plan": ["z", "z", "b"], "spend": [2.0, 100, np.nan]})
    pipeline = make_pipeline(FunctionTransformer(), covey.KPrototypes(2, random_state=seed)).fit(table)
    model = pickle.loads(pickle.dumps(pipeline[-1]))
    assert adjusted_rand_score([0, 0, 0, 1, 1, 1], model.labels_) == 1
    assert sorted(model.cluster_centers_.tolist()) == [[1.5, "a"], [102.0, "b"]]
    assert model.predict(new).tolist() == model.labels_[[0, 3, 3]].tolist()
    assert make_pipeline(model).predict(new).tolist() == model.labels_[[0, 3, 3]].tolist()
    assert pipeline.predict(table).tolist() == model.labels_.tolist()
    with pytest.raises(ValueError, match="no column 'spend'"):
        model.predict(new[["plan"]])


@pytest.mark.parametrize("search", ["auto", "lloyd"])
def test_a_few_huge_amounts_leave_no_cluster_empty(search):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"spend": np.r_[rng.uniform(0, 100, 197), 1e5, 2e5, 4e5], "plan": rng.choice(list("abc"), 200)}
    )
    for k, seed in itertools.product(range(2, 13), range(4)):
        assert len(set(covey.KPrototypes(k, search=search, random_state=seed).fit_predict(table))) == k


def test_every_container_gives_the_same_model():
    X, _ = planted(200, 3, 1, 3)
    cells = {"x": [None if np.isnan(x) else float(x) for x in X[:, 0]]}
    cells |= {f"c{f}": [None if np.isnan(x) else f"level {x}" for x in X[:, f]] for f in (1, 2)}
    cells["flag"] = [None if np.isnan(x) else bool(x > 4) for x in X[:, 3]]
    pandas, rows = pd.DataFrame(cells), [list(row) for row in zip(*cells.values(), strict=True)]
    forms = [pandas, pandas.convert_dtypes(), pandas.astype(object), pandas.astype({"c1": "category"}), rows]
    forms += [pl.DataFrame(cells), pl.DataFrame(cells).cast({"c2": pl.Categorical}), pandas.convert_dtypes().to_numpy()]
    models = [covey.KPrototypes(3, random_state=0).fit(form) for form in forms]
    for model, form in itertools.product(models, forms):
        assert model.cluster_centers_.tolist() == models[0].cluster_centers_.tolist()
        assert np.array_equal(model.predict(form), models[0].labels_)
    assert pandas.equals(pd.DataFrame(cells))


def test_long_integers_stay_exact():
    model = covey.KModes(2).fit(pl.DataFrame({"code": [2**60, 2**60 + 1], "share": [0.5, 0.5]}))
    assert sorted(model.cluster_centers_[:, 0]) == [2**60, 2**60 + 1]


def test_the_numbers_of_any_dtype_are_categories():
    for dtype, step in itertools.product(["i1", ">i4", "u8", "f2", "f8"], [1, 40]):
        model = covey.KModes(3).fit((np.array([[2], [0], [3], [2]]) * step).astype(dtype))
        assert model.categories_ == [[0, 2 * step, 3 * step]]
        assert model.cluster_centers_[model.labels_, 0].tolist() == [2 * step, 0, 3 * step, 2 * step]


def test_a_code_matches_its_text():
    model = covey.KModes(2).fit([[7, 1.0], [8, 2.0]])
    assert model.predict([["8", "x"], ["x", "2"], ["7", "x"]]).tolist() == model.labels_[[1, 1, 0]].tolist()


def test_columns_with_nothing_in_them_are_left_out():
    table = pl.DataFrame({"x": [0.0, 1, 9], "gap": [np.nan] * 3, "none": pl.Series([None] * 3, dtype=pl.String)})
    model = covey.KPrototypes(2).fit(table)
    assert model.inertia_ == 0.5
    assert pd.isna(model.cluster_centers_[:, 1:]).all()
    assert np.array_equal(model.predict(table.fill_nan(5.0)), model.labels_)


def test_many_levels_columns_and_clusters():
    X = np.random.default_rng(0).integers(1000, size=(140, 300)).repeat(3, axis=0)
    model = covey.KModes(140, random_state=0).fit(X)
    assert model.cost_ == 0
    assert np.array_equal(model.cluster_centers_[model.labels_], X)


def test_weights_are_repetition_and_zero_is_absence():
    rows = [[0, "a"], [1, "b"], [10, "c"], [11, "c"], [1000, "d"]]
    model = covey.KPrototypes(2).fit(rows, sample_weight=[1, 3, 1, 1, 0])
    repeated = covey.KPrototypes(2).fit(np.array(rows, object).repeat([1, 3, 1, 1, 0], axis=0))
    assert sorted(model.cluster_centers_.tolist()) == [[0.75, "b"], [10.5, "c"]]
    assert model.inertia_ == pytest.approx(repeated.inertia_)
    assert model.labels_[4] == model.labels_[3]


def test_given_prototypes_are_refined_and_an_idle_one_is_moved():
    rows = [[0, "a"], [1, "a"], [10, "b"], [11, "b"], [20, "c"], [21, "c"]]
    model = covey.KPrototypes(3, init=[[0, "a"], [10, None], [1000, "new"]]).fit(rows)
    assert model.cluster_centers_.tolist() == [[0.5, "a"], [10.5, "b"], [20.5, "c"]]


def test_ctrl_c_keeps_the_best_prototypes():
    class Stopped(covey.MemeticSearch):
        def run(self, model, budget, rng, starts):
            model.initialise(rng)
            raise KeyboardInterrupt

    X, model = planted(n_numbers=0)[0], covey.KModes(4, search=Stopped())
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, sample_weight=np.arange(300) > 0)
    assert np.array_equal(model.labels_, model.predict(X))
    assert model.cost_ == -model.score(X[1:])


def test_too_few_distinct_rows():
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = covey.KModes(5).fit([["a"], ["b"], ["c"]] * 20)
    assert model.cost_ == 0


def test_large_input_keeps_a_rare_group_on_any_threads():
    X, _ = planted(60_000, 3, 2, 8)
    X[:3, :2] = 1e3
    one, three = (covey.KPrototypes(4, categorical=range(2, 10), random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert np.array_equal(one.cluster_centers_, three.cluster_centers_)
    assert one.cluster_centers_[one.labels_[0], :2] == pytest.approx(1e3)
    assert one.inertia_ == pytest.approx(naive_costs(X, one.cluster_centers_, 2, one.gamma_).min(axis=1).sum())


@pytest.mark.parametrize(
    ("options", "columns", "cause"),
    [
        ({"categorical": ["nope"]}, {}, "'nope'"),
        ({"categorical": []}, {}, "Column 'plan' must hold numbers"),
        ({}, {"x": [0, np.inf, 1]}, "Column 'x' has inf in row 1"),
        ({}, {"day": pd.date_range("2020", periods=3)}, "Column 'day' holds dates"),
        ({}, {"x": [np.nan] * 3, "plan": None}, "Every cell"),
        ({"gamma": -1}, {}, "gamma"),
        ({"search": "swarm"}, {}, "search"),
        ({"search": covey.SwarmSearch()}, {}, "search"),
        ({}, {"x": [0, 1e-200, 2e-200], "plan": 0}, "too small"),
        ({"init": [[0, "a"]]}, {}, "init has 1 rows"),
    ],
)
def test_bad_input_is_named(options, columns, cause):
    with pytest.raises(ValueError, match=cause):
        covey.KPrototypes(2, **options).fit(pd.DataFrame({"x": [0, 1, 2], "plan": list("aab")} | columns))
