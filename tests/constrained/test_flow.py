"""Assignment for fixed centres, against SciPy's linear and integer programmes."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import LinearConstraint, milp
from scipy.spatial.distance import cdist

from covey.constrained import border
from covey.constrained.descent import Pace, Task, Workspace, new_state
from covey.constrained.estimator import ConstrainedKMeans, limited_labels
from covey.constrained.items import cut_into_cells, make_items
from covey.constrained.limits import check_sizes
from covey.constrained.records import FREE, Limits
from covey.constrained.rules import Rules

quick = settings(max_examples=60, deadline=None, derandomize=True)


def least_cost(costs, loads, lower, upper, is_whole=False, apart=(), allowed=1):
    n, k = costs.shape
    rules = [
        LinearConstraint(sp.kron(sp.eye(n), np.ones((1, k))), 1, 1),
        LinearConstraint(sp.kron(loads[None], sp.eye(k)), lower, upper),
        *(LinearConstraint(sp.kron(np.eye(n)[None, a] + np.eye(n)[None, b], sp.eye(k)), 0, 1) for a, b in apart),
    ]
    return milp(costs.ravel(), integrality=int(is_whole), bounds=(0, np.ravel(allowed)), constraints=rules).fun


def instance(n, k, seed, has_ties, loads):
    """Rows, centres, and limits that some labels meet."""
    rng = np.random.default_rng(seed)
    X, centres = rng.normal(size=(n, 3)), rng.normal(size=(k, 3))
    labels = rng.permutation(n) % k
    labels[: n // 3] = rng.integers(k, size=n // 3)
    sizes = np.bincount(labels, loads, k)
    lower = np.maximum(sizes - rng.integers(3, size=k) * loads.max(), 0)
    upper = np.maximum(sizes + rng.integers(3, size=k) * loads.max(), 1)
    return (X.round(), centres.round(), lower, upper, labels) if has_ties else (X, centres, lower, upper, labels)


@quick
@given(st.integers(2, 70), st.integers(1, 19), st.integers(0, 999), st.booleans())
def test_limits_on_a_new_batch_give_the_linear_programmes_cost(n, k, seed, has_ties):
    X, centres, lower, upper, _ = instance(n, k, seed, has_ties, np.ones(n))
    model = ConstrainedKMeans(k, size_min=lower, size_max=upper)
    model.cluster_centers_ = centres
    model.n_features_in_ = 3
    labels = model.predict(X, limits=True)
    sizes = np.bincount(labels, minlength=k)
    costs = cdist(X, centres, "sqeuclidean")
    assert (lower <= sizes).all()
    assert (sizes <= upper).all()
    assert costs[np.arange(n), labels].sum() == pytest.approx(least_cost(costs, np.ones(n), lower, upper))


@quick
@given(st.integers(2, 60), st.integers(1, 17), st.integers(0, 999), st.booleans())
def test_a_flow_of_uneven_loads_and_pins_is_exact_from_any_prices(n, k, seed, has_ties):
    rng = np.random.default_rng(seed)
    loads = rng.integers(1000, size=n) * (rng.random(n) < 0.9) * 1.0
    masses = loads + 1 if seed % 2 else rng.random(n) + 0.1
    X, centres, lower, upper, valid = instance(n, k, seed, has_ties, loads)
    pins = np.where(rng.random(n) < 0.2, valid, FREE)
    state = new_state(centres, n)
    state.prices[:k] = rng.normal(size=k) / 100
    task = Task(make_items(X, masses, loads, pins), Limits(lower, upper), None)
    allowed = (pins[:, None] == FREE) | (pins[:, None] == np.arange(k))
    expected = least_cost(masses[:, None] * cdist(X, centres, "sqeuclidean"), loads, lower, upper, allowed=allowed)
    assert Workspace(task).descend(state, Pace(max_steps=0)).cost == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["normal", "ties", "heavy tail", "sorted line", "one point"])
@pytest.mark.parametrize("slack", [0, 150])
def test_rounds_on_the_border_give_what_the_whole_table_does(kind, slack):
    n, k = 12_000, 12
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    X = {"ties": X.round(), "heavy tail": np.exp(4 * X), "sorted line": np.sort(X, 0), "one point": 0 * X}.get(kind, X)
    limits = Limits(np.full(k, 1000.0 - slack), np.full(k, 1000.0 + slack))
    task = Task(make_items(X, np.ones(n), np.ones(n), np.full(n, FREE)), limits, None)
    whole, in_rounds = (new_state(X[:k] + 0.1, n) for _ in range(2))
    expected = Workspace(task).descend(whole, Pace(max_steps=0)).cost
    assert border.is_large(n, k)
    assert border.descend(task, in_rounds, Pace(max_steps=0)).cost == pytest.approx(expected, rel=1e-10)
    assert np.square(X - in_rounds.centres[in_rounds.labels]).sum() == pytest.approx(expected, rel=1e-10)
    assert np.abs(np.bincount(in_rounds.labels) - 1000).max() <= slack


@pytest.mark.parametrize(("has_links", "most_load"), [(True, 1), (False, 9), (True, 9)])
def test_repairs_are_valid_and_near_the_integer_programmes_cost(has_links, most_load):
    n, k = 40, 4
    ratios = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        loads = rng.integers(most_load, size=n) + 1.0
        X, centres, lower, upper, valid = instance(n, k, seed, False, loads)
        apart = rng.integers(n, size=(40 * has_links, 2))
        apart = apart[np.not_equal(*valid[apart].T)]
        rules = Rules(check_sizes(lower, upper, False, k, loads, n), cannot_link=apart)
        labels = limited_labels(X, centres, None, rules, 1)
        totals = np.bincount(labels, loads, k)
        assert (totals == totals.clip(lower, upper)).all()
        assert np.not_equal(*labels[apart].T).all()
        costs = cdist(X, centres, "sqeuclidean")
        ratios.append(costs[np.arange(n), labels].sum() / least_cost(costs, loads, lower, upper, True, apart))
    assert 1 - 1e-4 <= np.mean(ratios) < 1.02


@quick
@given(st.integers(1, 40), st.integers(0, 200), st.integers(0, 99))
def test_cells_on_a_line_are_intervals_of_the_sizes_asked_for(n_cells, n_more, seed):
    rng = np.random.default_rng(seed)
    n = n_cells + n_more
    X = make_items(rng.normal(size=(n, 1)), *np.ones((3, n))).points
    cells = cut_into_cells(X, np.arange(n), np.ones(n_cells), rng)
    assert np.ptp(np.bincount(cells, minlength=n_cells)) <= 1
    assert np.count_nonzero(np.diff(cells[X[:, 0].argsort()])) == n_cells - 1
