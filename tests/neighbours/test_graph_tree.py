"""The tree from the approximate graph, against the exact one and a matrix of SciPy's distances."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from neighbours.ways import cells_for_few_rows, folded  # noqa: F401
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score

import covey
from covey.neighbours.index import KDTreeIndex
from covey.neighbours.spanning import linkage_from_edges

pytestmark = pytest.mark.usefixtures("cells_for_few_rows")


@pytest.fixture
def no_exact_tree(monkeypatch):
    monkeypatch.setattr(KDTreeIndex, "spanning_tree", None)


def clumps(n, size, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n // size + 1, 12)).repeat(size, axis=0)[:n] + 0.01 * rng.normal(size=(n, 12))


def stretches(X, min_samples=1, metric="euclidean", alpha=1.0):
    """Each merge's height over that in the exact tree. Every edge must have its true weight."""
    tree = covey.HDBSCAN(5, min_samples, metric=metric, alpha=alpha, recall=0.99).fit(X).spanning_tree_
    X = X.toarray() if sp.issparse(X) else X
    distances = cdist(X, X, metric)
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    reach = np.maximum(distances / alpha, np.maximum.outer(cores, cores))
    assert is_valid_linkage(linkage_from_edges(tree))
    assert np.isclose(tree.weights, reach[tuple(tree.ends.T)]).mean() > (0.9 if min_samples > 1 else 1 - 1e-9)
    found = (tree.weights + 1e-12) / (linkage(squareform(reach, checks=False), "single")[:, 2] + 1e-12)
    assert found.min() > 1 - 1e-3
    return found


@pytest.mark.usefixtures("no_exact_tree")
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize(("min_samples", "alpha"), [(1, 1), (8, 1.3), (40, 1)])
def test_the_tree_is_nearly_minimal(metric, min_samples, alpha):
    found = stretches(folded(1200, 20), min_samples, metric, alpha)
    assert found.mean() < 1.003
    assert found.max() < 1.3


@pytest.mark.usefixtures("no_exact_tree")
@settings(max_examples=20, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(500, 900), st.sampled_from([2, 15, 16, 17, 40, 300]), st.booleans(), st.integers(0, 99))
def test_groups_that_the_graph_leaves_apart_join_at_their_distance(n, size, are_copies, seed):
    X = clumps(n, size, seed)
    found = stretches(X[np.arange(n) // size * size] if are_copies else X)
    assert found.mean() < 1.01
    assert found.max() < 1.3


@pytest.mark.usefixtures("no_exact_tree")
def test_groups_do_not_wait_to_join_through_outliers():
    X = np.r_[clumps(1000, 100), 30 * np.random.default_rng(1).normal(size=(100, 12))]
    assert stretches(X).max() < 1.05


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_rows(metric):
    X = sp.hstack([sp.csr_array(folded(700, 20)), sp.csr_array((700, 20_000))], format="csr")
    model = covey.HDBSCAN(20, metric=metric, recall=0.99).fit(X)
    exact = covey.HDBSCAN(20, metric=metric).fit(X[:, :20].toarray())
    assert adjusted_rand_score(model.labels_, exact.labels_) == 1
    assert 1 - 1e-9 < model.spanning_tree_.weights.sum() / exact.spanning_tree_.weights.sum() < 1.003


def test_single_linkage_takes_the_graph_and_gives_one_answer_on_any_threads(request):
    X = folded(3000, 20)
    exact = covey.AgglomerativeClustering(5, linkage="single").fit_predict(X)
    request.getfixturevalue("no_exact_tree")
    model = covey.AgglomerativeClustering(5, linkage="single", recall=0.9, n_jobs=1).fit(X)
    assert adjusted_rand_score(model.labels_, exact) == 1
    assert np.array_equal(covey.linkage(X, recall=0.9, n_jobs=3), model.linkage_matrix_)


@pytest.mark.parametrize(("shape", "metric"), [((900, 2), "euclidean"), ((100, 20), "euclidean"), ((500, 20), "l1")])
def test_the_tree_stays_exact_where_the_graph_would_not_help(shape, metric):
    X = folded(*shape)
    assert np.array_equal(covey.linkage(X, metric=metric, recall=0.5), covey.linkage(X, metric=metric))


@pytest.mark.parametrize("recall", [-0.1, 2, "high", None])
def test_a_bad_recall_is_named(recall):
    X = folded(20, 3)
    for call in covey.HDBSCAN(recall=recall).fit, covey.AgglomerativeClustering(recall=recall).fit:
        with pytest.raises(ValueError, match="recall must be"):
            call(X)
    with pytest.raises(ValueError, match="recall must be"):
        covey.linkage(X, recall=recall)
