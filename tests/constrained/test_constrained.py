import itertools
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import ConstrainedKMeans, GeneticSearch, KMeans
from covey.constrained.limits import RulesNotMet

X = make_blobs([60, 25, 15], random_state=0)[0]


def fitted(k=4, X=X, rules=None, **options):
    return ConstrainedKMeans(k, **{"random_state": 0} | options).fit(X, **rules or {})


def cost_of(X, labels):
    return sum(np.square(X[labels == j] - X[labels == j].mean(axis=0)).sum() for j in np.unique(labels))


class Unsupervised(ConstrainedKMeans):
    """scikit-learn's checks give every clusterer a `y` that it is meant to ignore."""

    def fit(self, X, y=None, sample_weight=None):
        return super().fit(X, None, sample_weight)


def expected_failures(estimator):
    return {"check_sample_weight_equivalence_on_dense_data": "the clusters are numbered by a random search"}


@pytest.mark.filterwarnings("ignore:X has only")
@parametrize_with_checks([Unsupervised(size_max=1e6, effort=0.1)], expected_failed_checks=expected_failures)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(12, 90), st.integers(1, 6), st.integers(0, 999), st.sets(st.sampled_from("slwmcy")))
def test_any_rules_that_some_labels_keep_are_kept(n, k, seed, kinds):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2)).round(1)
    valid = rng.permutation(n) % k
    pairs = rng.integers(n, size=(n, 2))
    is_same = np.equal(*valid[pairs].T)
    rules = {
        "loads": rng.integers(1, 900, n) / 100 if "l" in kinds else None,
        "sample_weight": rng.integers(1, 4, n) if "w" in kinds else None,
        "must_link": pairs[is_same][: n // 4 * ("m" in kinds)],
        "cannot_link": pairs[~is_same][: n * ("c" in kinds)],
        "y": np.where(rng.random(n) < 0.2 * ("y" in kinds), valid, -1),
    }
    loads = rules["loads"] if "l" in kinds else rules["sample_weight"]
    sizes = np.bincount(valid, loads)
    lower, upper = (0.95 * sizes, 1.05 * sizes) if "s" in kinds else (0, np.inf)
    model = fitted(k, X, rules, size_min=lower, size_max=upper, effort=0.05)
    labels = model.labels_
    np.testing.assert_allclose(model.cluster_sizes_, np.bincount(labels, loads, k).clip(lower, upper))
    assert np.equal(*labels[rules["must_link"]].T).all()
    assert np.not_equal(*labels[rules["cannot_link"]].T).all()
    assert ((rules["y"] == labels) | (rules["y"] < 0)).all()
    distances = np.square(X - model.cluster_centers_[labels]).sum(axis=1)
    assert model.inertia_ == pytest.approx(distances @ rules["sample_weight"] if "w" in kinds else distances.sum())
    assert model.history_[-1] == pytest.approx(model.inertia_)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.integers(4, 8), st.integers(2, 3), st.integers(0, 10**6), st.sets(st.sampled_from("slumcy")))
def test_random_rules_are_kept_or_else_no_labels_keep_them(n, k, seed, kinds):
    rng = np.random.default_rng(seed)
    loads = rng.integers(1, 6, n) if "l" in kinds else np.ones(n)
    lower = np.floor(loads.sum() / k * rng.uniform(0.4, 1.2, k)) * ("s" in kinds)
    upper = np.ceil(loads.sum() / k * rng.uniform(0.8, 1.6, k)) if "u" in kinds else np.inf
    together, apart = (
        rng.permuted(np.tile(np.arange(n), (rng.integers(most) * (kind in kinds), 1)), axis=1)[:, :2]
        for kind, most in (("m", 3), ("c", n))
    )
    y = np.where(rng.random(n) < 0.3 * ("y" in kinds), rng.integers(k, size=n), -1)

    def keep_the_rules(labels):
        sizes = loads @ (labels[:, :, None] == np.arange(k))
        checks = [sizes >= lower, sizes <= upper, (labels == y) | (y < 0)]
        checks += [
            labels[:, together[:, 0]] == labels[:, together[:, 1]],
            labels[:, apart[:, 0]] != labels[:, apart[:, 1]],
        ]
        return np.hstack(checks).all(axis=1)

    rules = {"y": y, "loads": loads, "must_link": together, "cannot_link": apart}
    try:
        labels = fitted(k, rng.normal(size=(n, 2)), rules, size_min=lower, size_max=upper, effort=0.05).labels_
    except RulesNotMet:
        every = np.array(list(itertools.product(range(k), repeat=n)))
        assert not any(len(set(labels)) == k for labels in every[keep_the_rules(every)])
    else:
        assert keep_the_rules(labels[None]).all()


@pytest.mark.parametrize("apart", [[], [[0, 1]]])
def test_a_few_heavy_rows_that_lie_together_are_shared_out_among_many_light_ones(apart):
    n = 60_000
    X = np.random.default_rng(0).normal(size=(n, 2))
    X[:4] = 0
    loads = np.r_[[11_700] * 4, np.ones(n - 4)]
    labels = fitted(6, X, {"sample_weight": loads, "cannot_link": apart}, balanced=True).labels_
    np.testing.assert_allclose(np.bincount(labels, loads), loads.sum() / 6, rtol=0.01)
    assert all(labels[row] != labels[other] for row, other in apart)


def test_links_may_come_from_an_iterator():
    labels = fitted(
        rules={"cannot_link": itertools.combinations(range(4), 2), "must_link": zip([0], [9], strict=True)}
    ).labels_
    assert sorted(labels[[9, 1, 2, 3]]) == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["equal", "links", "loads"])
def test_nine_rows_get_the_optimum(kind, seed):
    X = np.random.default_rng(seed).normal(size=(9, 2))
    loads = np.arange(1, 10)
    every = np.array([(0, *rest) for rest in itertools.product(range(3), repeat=8)])
    members = every[:, :, None] == np.arange(3)
    is_valid, options, rules = {
        "equal": ((members.sum(axis=1) == 3).all(axis=1), {"balanced": True}, {}),
        "links": (
            (every[:, 0] == every[:, 1]) & (every[:, 2:8] != every[:, 3:9]).all(axis=1),
            {},
            {"must_link": [[0, 1]], "cannot_link": [[row, row + 1] for row in range(2, 8)]},
        ),
        "loads": ((loads @ members <= 17).all(axis=1), {"size_max": 17}, {"loads": loads}),
    }[kind]
    sums = np.einsum("sij,if->sjf", members[is_valid], X)
    least = np.square(X).sum() - (np.square(sums).sum(axis=2) / members[is_valid].sum(axis=1).clip(1)).sum(axis=1).max()
    assert fitted(3, X, rules, effort=3, **options).inertia_ == pytest.approx(least)


@pytest.mark.parametrize("search", ["auto", "lloyd", "genetic", "swarm", GeneticSearch(5, "binary")])
@pytest.mark.parametrize("max_iter", [1, 300])
def test_the_labels_are_the_cheapest_for_the_centres(search, max_iter):
    model = fitted(balanced=True, search=search, max_iter=max_iter, effort=0.3)
    costs = cdist(X, model.cluster_centers_, "sqeuclidean").repeat(25, axis=1)
    assert model.cluster_sizes_.tolist() == [25] * 4
    assert model.inertia_ == pytest.approx(costs[linear_sum_assignment(costs)].sum())
    assert model.n_iter_ <= max_iter


def test_the_search_beats_ten_restarts():
    X = np.random.default_rng(0).normal(size=(400, 4))
    assert fitted(20, X, balanced=True).inertia_ < fitted(20, X, balanced=True, search="lloyd", n_init=10).inertia_


def test_limits_that_do_not_bind_cost_nothing():
    X = np.random.default_rng(0).lognormal(0, 2, (6000, 3))
    assert fitted(8, X, size_min=1).inertia_ <= 1.001 * KMeans(8, random_state=0).fit(X).inertia_


def test_each_cluster_gets_the_group_that_fits_its_limits():
    X, truth = make_blobs([10, 40, 20, 80], centers=[[0, 0], [20, 0], [0, 20], [20, 20]], random_state=0)
    np.testing.assert_array_equal(fitted(4, X, size_max=[10, 40, 20, 80]).labels_, truth)


def test_a_few_known_labels_number_the_clusters_and_links_improve_them():
    X, truth = load_iris(return_X_y=True)
    known = np.where(np.arange(150) % 10 == 0, 2 - truth, -1)
    assert np.mean(ConstrainedKMeans(3, random_state=0).fit_predict(X, known) == 2 - truth) > 0.88
    pairs = np.random.default_rng(0).integers(150, size=(300, 2))
    is_same = np.equal(*truth[pairs].T)
    model = fitted(3, X, {"must_link": pairs[is_same], "cannot_link": set(map(tuple, pairs[~is_same]))})
    assert adjusted_rand_score(truth, model.labels_) > 0.95


@pytest.mark.parametrize("kind", ["equal", "loads", "links", "links alone", "known", "time limit"])
def test_many_rows_keep_the_rules_on_any_number_of_threads(kind):
    n = 20_000
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3)).astype(np.float32)
    rules = {
        "loads": {"loads": rng.lognormal(size=n)},
        "known": {"y": np.where(np.arange(n) < 50, np.arange(n) % 8, -1)},
    }.get(kind, {})
    together, apart = np.arange(400).reshape(2, 100, 2)[:, : 100 * kind.startswith("links")]
    rules |= {"must_link": together, "cannot_link": apart}
    options = {"balanced": kind != "links alone", "time_limit": 1e-4 if kind == "time limit" else None}
    one, other = (fitted(8, X, rules, n_jobs=n_jobs, **options) for n_jobs in (1, 3))
    assert kind == "time limit" or np.array_equal(one.labels_, other.labels_)
    assert np.equal(*one.labels_[together].T).all()
    assert np.not_equal(*one.labels_[apart].T).all()
    sizes = np.bincount(one.labels_, rules.get("loads"))
    assert kind == "links alone" or np.abs(sizes / sizes.mean() - 1).max() <= 0.01 * (kind == "loads")
    assert kind != "known" or np.array_equal(one.labels_[:50], np.arange(50) % 8)
    assert cost_of(X, one.labels_) < (0.7 if kind == "time limit" else 0.42) * 3 * n


def test_predict_is_by_the_nearest_centre_unless_the_limits_are_asked_for():
    model = fitted(balanced=True)
    distances = cdist(X, model.cluster_centers_)
    np.testing.assert_array_equal(model.predict(X), distances.argmin(axis=1))
    np.testing.assert_allclose(model.transform(X), distances)
    assert model.score(X) == pytest.approx(-np.square(distances.min(axis=1)).sum())
    np.testing.assert_array_equal(model.predict(X, limits=True), model.labels_)
    assert np.bincount(model.predict(X[:40], limits=True)).tolist() == [10] * 4
    loads = np.arange(100) % 5
    assert np.bincount(model.predict(X, limits=True, loads=loads), loads).tolist() == [50] * 4
    with pytest.raises(ValueError, match="limits=True"):
        model.predict(X, loads=loads)


@pytest.mark.parametrize("load", [0.1, 1 / 3, 1e-200, 1e200])
def test_rounding_does_not_spoil_a_limit_that_is_just_met(load):
    model = fitted(rules={"loads": np.full(100, load)}, size_max=25 * load)
    assert np.bincount(model.labels_).tolist() == [25] * 4


def test_money_is_added_exactly():
    loads = np.resize([0.1, 0.2, 0.3, 0.7], 100)
    np.testing.assert_allclose(fitted(5, rules={"loads": loads}, size_max=6.5).cluster_sizes_, 6.5)


def test_a_row_of_weight_zero_is_absent_and_takes_its_nearest_centre():
    weights = np.r_[np.ones(100), 0]
    model = fitted(4, np.r_[X, [[1e6, 1e6]]], {"sample_weight": weights}, balanced=True)
    assert model.cluster_sizes_.tolist() == [25] * 4
    assert model.inertia_ == pytest.approx(fitted(balanced=True).inertia_, rel=0.01)
    assert model.labels_[-1] == model.predict([[1e6, 1e6]])[0]


@pytest.mark.parametrize(("scale", "shift"), [(1e-150, 0), (1e150, 0), (1, 1e9)])
def test_scale_and_shift_change_nothing(scale, shift):
    usual = fitted(balanced=True, init=X[:4])
    moved = X * scale + shift
    model = fitted(4, moved, balanced=True, init=moved[:4])
    np.testing.assert_array_equal(model.labels_, usual.labels_)
    assert model.inertia_ == pytest.approx(usual.inertia_ * scale**2, rel=1e-5, abs=0)
    np.testing.assert_array_equal(model.predict(moved, limits=True), usual.labels_)


def test_repeated_rows_are_shared_out_or_else_leave_clusters_empty():
    X = np.array([[0.0], [5.0]]).repeat(10, axis=0)
    assert fitted(4, X, balanced=True).cluster_sizes_.tolist() == [5] * 4
    with pytest.warns(ConvergenceWarning, match="only 2 distinct"):
        assert fitted(4, X, size_max=15).inertia_ == 0


def known(**labels):
    return [labels.get(f"row{row}", -1) for row in range(100)]


@pytest.mark.parametrize(
    ("options", "rules", "message"),
    [
        ({"size_min": 26}, {}, "asks for 104 rows in 4 clusters, but there are 100 rows. Lower it to 25"),
        ({"size_max": 24}, {}, "room for 96 rows in 4 clusters, but there are 100 rows. Raise it to 25"),
        ({"size_min": 30, "size_max": 20}, {}, "size_min=30 is above size_max=20."),
        ({"size_min": [1, 1, 9, 1], "size_max": [50, 50, 8, 50]}, {}, "size_max=8 for cluster 2"),
        ({"size_max": [50, 50]}, {}, "size_max has 2 limits, but n_clusters=4"),
        ({"size_max": [50, 50, 0, 50]}, {}, "for cluster 2"),
        ({"size_min": -1}, {}, "size_min must be None, a number of 0 or more"),
        ({"size_min": 0.2}, {}, "size_min=0.2 is less than one row. For that share, give 20."),
        ({"size_max": np.nan}, {}, "size_max must be"),
        ({"size_max": "ten"}, {}, "size_max must be"),
        ({"size_min": np.inf}, {}, "size_min asks for inf rows"),
        ({"balanced": "yes"}, {}, "balanced, unless it is True or False, must be a number from 0 to 1"),
        ({"balanced": True, "size_max": [10, 50, 50, 50]}, {}, "balanced gives each cluster about 25 rows"),
        (
            {"size_max": 10.5},
            {"loads": np.full(100, 0.5)},
            "room for a load of 42 in 4 clusters, but there is a load of 50",
        ),
        ({"size_max": 90}, {"loads": [1] * 99 + [91]}, "Row 99 alone has a load of 91, but the limit is a load of 90"),
        ({}, {"loads": [1] * 99 + [-1]}, "loads is negative in row 99"),
        ({}, {"loads": [1] * 99 + [np.nan]}, "loads contains NaN"),
        ({}, {"loads": [1]}, "loads has shape (1,)"),
        ({}, {"must_link": [[0, 100]]}, "must_link[0] is [0, 100], but the rows are numbered from 0 to 99"),
        ({}, {"cannot_link": [[0, 1], [-1, 3]]}, "cannot_link[1] is [-1, 3]"),
        ({}, {"must_link": [0, 1]}, "must_link must hold pairs"),
        ({}, {"must_link": [[0, 1], [2]]}, "differ in length"),
        ({}, {"must_link": [[0, 1.5]]}, "must_link must hold pairs"),
        ({}, {"cannot_link": [[7, 7]]}, "parts row 7 from itself"),
        (
            {},
            {"must_link": [[1, 2], [3, 2], [3, 4]], "cannot_link": [[8, 9], [1, 4]]},
            "cannot_link parts rows 1 and 4, but must_link joins them, through rows 2 and 3.",
        ),
        ({}, {"y": known(row3=1, row5=1), "cannot_link": [[3, 5]]}, "rows 3 and 5, but y gives both the label 1"),
        ({}, {"y": known(row3=1, row5=2), "must_link": [[3, 5]]}, "joins rows 3 and 5, but y gives them the labels 1"),
        ({}, {"y": known(row3=4)}, "from 0 to 3 for each row, or -1 where that is unknown. Row 3 has 4"),
        ({}, {"y": ["a"] * 100}, "y must hold a cluster's number"),
        ({}, {"y": [0] * 99 + [-1]}, "leave only 2 separate groups"),
        (
            {"size_max": 30},
            {"must_link": [[0, row] for row in range(31)]},
            "must_link joins rows 0, 1, 2, 3, 4, 5, 6 and 24 more, which make 31 rows, but the limit is 30 rows",
        ),
        ({"size_max": 30}, {"y": [2] * 31 + [-1] * 69}, "cluster 2, by y, holds rows 0, 1"),
        ({"size_min": 20}, {"y": [0] * 50 + [-1] * 50}, "lack 60 rows to reach their least size, but y leaves only 50"),
        ({}, {"cannot_link": list(itertools.combinations(range(5), 2))}, "rows 0, 1, 2, 3 and 4 from each other"),
        ({"size_max": 100}, {"loads": [60] * 5 + [1] * 95}, "No labels were found that keep every rule"),
        ({"balanced": True}, {"cannot_link": [[0, row] for row in range(1, 90)]}, "No labels were found"),
    ],
)
def test_bad_rules_are_named_and_leave_no_fit(options, rules, message):
    model = ConstrainedKMeans(4, random_state=0, effort=0.05, **options)
    with pytest.raises(ValueError, match=re.escape(message)):
        model.fit(X, **rules)
    assert not hasattr(model, "labels_")


def test_an_odd_ring_of_links_is_named_for_two_clusters():
    ring = [[row, (row + 1) % 5] for row in range(5)]
    with pytest.raises(ValueError, match="ring of 5, rows 0, 1, 2, 3 and 4"):
        fitted(2, rules={"cannot_link": [[20, 21], *ring]})


@pytest.mark.parametrize("n_rows", [100, 20_000])
def test_ctrl_c_keeps_valid_labels(n_rows):
    class Impatient:
        def run(self, model, budget, rng, starts):
            model.initialise(rng)
            raise KeyboardInterrupt

    model = ConstrainedKMeans(4, balanced=True, search=Impatient())
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.random.default_rng(0).normal(size=(n_rows, 2)))
    assert np.bincount(model.labels_).tolist() == [n_rows // 4] * 4


def test_large_clusters_are_refined_on_a_sample_first_at_about_the_same_cost(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(30_000, 3))
    through_sample = fitted(5, rows, balanced=True)
    monkeypatch.setattr("covey.constrained.model._MIN_SAMPLED_CLUSTER", 10**6)
    assert np.bincount(through_sample.labels_).tolist() == [6000] * 5
    assert through_sample.inertia_ == pytest.approx(fitted(5, rows, balanced=True).inertia_, rel=0.005)
