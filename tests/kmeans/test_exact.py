import itertools
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey.kmeans import exact
from covey.kmeans.exact import optimal_labels
from covey.search.budget import Budget


def solve(X, k, weights=None, **options):
    return covey.KMeans(k, search="exact", random_state=0, **options).fit(X, sample_weight=weights)


def costs_of(X, weights, labellings, k):
    total = weights @ np.square(X).sum(axis=1)
    for j in range(k):
        members = (labellings == j) * weights
        total = total - np.square(members @ X).sum(axis=-1) / np.maximum(members.sum(axis=-1), 1e-300)
    return total


def brute_force(X, weights, k):
    return costs_of(X, weights, np.array(list(itertools.product(range(k), repeat=len(X)))), k).min()


def plain_programme(values, weights, k):
    order = values.argsort()
    W, S, Q = (np.r_[0, (weights * values**power)[order].cumsum()] for power in range(3))
    with np.errstate(all="ignore"):
        costs = np.where(W[:, None] < W, Q - Q[:, None] - (S - S[:, None]) ** 2 / (W - W[:, None]), np.inf)
    least = costs[0]
    for _ in range(k - 1):
        least = (least[:, None] + costs).min(axis=0)
    return least[-1]


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(5, 8), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_equals_brute_force(seed, n, d, k, weighted):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(n, d)), rng.lognormal(0, 2, n) if weighted else np.ones(n)
    model = solve(X, k, weights if weighted else None)
    assert model.proven_optimal_
    assert model.inertia_ == pytest.approx(brute_force(X, weights, k))


@pytest.mark.parametrize("seed", range(40))
def test_branching_needs_no_good_guess(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(9, 3)) if seed % 2 else rng.permutation(np.indices((4, 4)).reshape(2, -1).T)[:9] * 1.0
    weights = rng.lognormal(0, seed % 3, 9)
    labels, proven = optimal_labels(X, weights, 3, np.zeros(9, int), Budget())
    assert proven
    assert costs_of(X, weights, labels, 3) == pytest.approx(brute_force(X, weights, 3))


@pytest.mark.parametrize("seed", range(4))
def test_branching_agrees_with_the_programme_on_a_line(seed):
    values = np.random.default_rng(seed).normal(size=60)
    X, ones = np.c_[values * 0.6, values * 0.8], np.ones(60)
    labels, proven = optimal_labels(X, ones, 4, np.zeros(60, int), Budget())
    assert proven
    assert costs_of(X, ones, labels, 4) == pytest.approx(plain_programme(values, ones, 4))


@pytest.mark.parametrize("shape", ["normal", "lognormal", "even", "lumps", "offset"])
@pytest.mark.parametrize("k", [2, 3, 7, 25])
def test_coarse_to_fine_equals_the_plain_programme(shape, k, monkeypatch):
    monkeypatch.setattr(exact, "_FEW_POSITIONS", 4)
    monkeypatch.setattr(exact, "_FIRST_CELLS_PER_CLUSTER", 2)
    rng = np.random.default_rng(k)
    values = {
        "normal": rng.normal(size=700),
        "lognormal": rng.lognormal(0, 2, 700),
        "even": np.arange(700.0),
        "lumps": rng.integers(9, size=700) ** 2 + rng.normal(0, 0.3, 700),
        "offset": rng.random(700) - 3,
    }[shape]
    for weights in np.ones(700), rng.lognormal(0, 2, 700):
        model = solve(values[:, None], k, weights)
        assert model.proven_optimal_
        assert model.inertia_ == pytest.approx(plain_programme(values, weights, k), rel=1e-7)


def test_far_apart_groups_lose_no_digits():
    rng = np.random.default_rng(0)
    values = np.sort(np.r_[rng.normal(size=7), 1.7e12 + rng.normal(size=7), -1e200])
    fractions = [Fraction(value) for value in values]

    def cost(start, stop):
        part = fractions[start:stop]
        return sum(value**2 for value in part) - sum(part) ** 2 / len(part)

    cuts = itertools.combinations(range(1, 15), 4)
    best = min(cuts, key=lambda cut: sum(itertools.starmap(cost, itertools.pairwise((0, *cut, 15)))))
    assert tuple(np.flatnonzero(np.diff(solve(values[:, None], 5).labels_)) + 1) == best


@pytest.mark.parametrize("d", [1, 2])
def test_weights_count_as_repeats_in_any_container(d):
    rng = np.random.default_rng(1)
    X, counts = rng.integers(100, size=(25, d)) * 1.0, rng.integers(4, size=25)
    cost = solve(X.repeat(counts, axis=0), 3).inertia_
    for form in X, X.astype(np.float32), sp.csr_array(X):
        assert solve(form, 3, counts).inertia_ == pytest.approx(cost, rel=1e-6)
    assert solve(X * 1e-140, 3, counts * 1e200).inertia_ == pytest.approx(cost * 1e-80, abs=0, rel=1e-9)


@pytest.mark.parametrize("d", [1, 2])
def test_too_few_distinct_rows(d):
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        model = solve(np.arange(3.0).repeat(4 * d).reshape(-1, d), 5)
    assert model.proven_optimal_
    assert model.inertia_ == 0


@pytest.mark.parametrize(
    ("shape", "options"),
    [((300, 5), {"time_limit": 0.1}), ((300, 5), {}), ((6000, 2), {}), ((5000, 1), {"time_limit": 1e-9})],
)
def test_an_unfinished_proof_returns_the_best_found(shape, options, monkeypatch):
    monkeypatch.setattr(exact, "_PROOF_WORK", 1e8)
    X = np.random.default_rng(0).normal(size=shape)
    with pytest.warns(ConvergenceWarning, match="did not prove"):
        model = solve(X, 8, **options)
    assert not model.proven_optimal_
    assert len(set(model.labels_)) == 8
    assert model.inertia_ == pytest.approx(-model.score(X))
    assert model.history_[-1] == model.inertia_


def test_other_searches_claim_no_proof():
    assert not covey.KMeans(2).fit([[0.0], [1], [5]]).proven_optimal_


def test_bad_input():
    with pytest.raises(ValueError, match="metric"):
        solve(np.eye(3), 2, metric="cosine")
    with pytest.raises(ValueError, match="NaN, first in row 2"):
        solve([[0.0], [1], [np.nan]], 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [covey.KMeans(2, search="exact", effort=1e-3)],
    expected_failed_checks=lambda _: dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "the numbering of clusters depends on the order of the rows",
    ),
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)
