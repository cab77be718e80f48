"""Solutions that one compiled call builds, for rows that fit in the cache."""

import _thread
import threading

import numpy as np
import oracles
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from covey import KMeans
from covey.centres.plan import Plan
from covey.core.rows import fetch_rows
from covey.kmeans.model import PackedModel
from covey.lloyd.memory import MemorySource


@settings(max_examples=60, deadline=None, derandomize=True)
@given(n=st.integers(45, 300), d=st.integers(1, 40), k=st.integers(2, 40), seed=st.integers(0, 99))
def test_every_operator_gives_a_local_optimum_and_its_cost(n, d, k, seed):
    rng = np.random.default_rng(seed)
    X, weights = 1000 + rng.normal(size=(n, d)), rng.uniform(0.1, 9, n)
    model = PackedModel(MemorySource(X, weights), Plan(k, rng, search=None, tol=0.0))
    mother, father = model.initialise(rng), model.refine(X[:k])
    for solution in (mother, father, model.recombine(mother, father, rng), model.mutate(mother, rng)):
        centres = model.centres_of(solution)
        distances = oracles.squared_distances(X, centres)
        assert solution.cost == pytest.approx(weights @ distances.min(axis=1), rel=1e-3)
        members = (distances.argmin(axis=1) == np.arange(k)[:, None]) * weights
        used = members.any(axis=1)
        np.testing.assert_allclose(centres[used], members[used] @ X / members[used].sum(axis=1)[:, None], atol=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_groups_too_tight_for_float32_are_still_found(form):
    X, groups = oracles.groups(300, 2, 4, spread=1e-3)
    X[groups < 2] += 1e12
    assert KMeans(4, random_state=0).fit(form(X)).inertia_ < 0.01


def test_the_history_falls_to_the_exact_cost():
    X = np.random.default_rng(0).random((500, 3))
    model = KMeans(30, effort=10, random_state=0).fit(X)
    assert len(model.history_) > 2
    assert (np.diff(model.history_) < 0).all()
    assert model.history_[-1] == model.inertia_ == pytest.approx(oracles.cost(X, model.cluster_centers_), rel=1e-12)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_leaves_an_exact_fit():
    X = np.random.default_rng(0).random((500, 3))
    model = KMeans(30, random_state=0).fit(X[:99]).set_params(time_limit=3600)
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    np.testing.assert_array_equal(model.labels_, oracles.squared_distances(X, model.cluster_centers_).argmin(axis=1))


def test_a_far_sparse_row_gets_a_cluster_though_seeds_come_from_a_sample():
    X = sp.random_array((9000, 300), density=0.02, format="csr", rng=0)
    X.data[X.indptr[77] : X.indptr[78]] = 1e4
    labels = KMeans(3, random_state=0).fit_predict(X)
    assert (labels == labels[77]).sum() == 1


@pytest.mark.parametrize("indices", [slice(None), slice(3, 40, 7), np.array([5, 0, 5, 49]), np.array([], int)])
def test_sparse_rows_are_fetched_as_scipy_fetches_them(indices):
    X = sp.random_array((50, 9), density=0.15, format="csr", dtype=np.float32, rng=0)
    np.testing.assert_array_equal(fetch_rows(X, indices), X[indices].toarray(), strict=True)
