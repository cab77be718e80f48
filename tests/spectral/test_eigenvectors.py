import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.neighbors import kneighbors_graph
from threadpoolctl import threadpool_info, threadpool_limits

from covey.jit.blas import one_blas_thread
from covey.spectral.eigenvectors import first_eigenvectors


def symmetric(matrix):
    return sp.csr_array(matrix + matrix.T, dtype=float)


def neighbours(n, d):
    return symmetric(kneighbors_graph(np.random.default_rng(0).random((n, d)), 7))


def path(n):
    return symmetric(sp.eye_array(n, k=1))


def kernel(gamma):
    X = make_moons(400, noise=0.08, random_state=0)[0]
    return np.exp(-gamma * cdist(X, X, "sqeuclidean"))


def check(graph, count, tolerance=None):
    """Against LAPACK: the values, and that the vectors are orthonormal and have those Rayleigh quotients."""
    weights = graph.toarray()
    np.fill_diagonal(weights, 0)
    degrees = weights.sum(axis=1)
    laplacian = np.diag(degrees) - weights
    is_tied = degrees > 0
    exact = eigh(laplacian[is_tied][:, is_tied], np.diag(degrees[is_tied]), eigvals_only=True)[:count]
    values, vectors, has_converged = first_eigenvectors(graph, count, tolerance=tolerance)
    assert has_converged or np.ptp(exact[-5:]) < 1e-3
    assert_allclose(values, exact, rtol=tolerance or 5e-3, atol=tolerance or 1e-6)
    assert_allclose(vectors.T * degrees @ vectors / degrees.sum(), np.eye(len(exact)), atol=1e-3)
    assert_allclose(vectors.T @ laplacian @ vectors / degrees.sum(), np.diag(values), atol=1e-4)
    assert not vectors[~is_tied].any()


GRAPHS = {
    "plane": lambda: neighbours(600, 2),
    "many features": lambda: neighbours(600, 30),
    "path": lambda: path(600),
    "grid": lambda: symmetric(sp.kronsum(path(24), path(24))),
    "star": lambda: symmetric(sp.csr_array((np.ones(299), (np.zeros(299, int), np.arange(1, 300))), (300, 300))),
    "complete": lambda: np.ones((200, 200)),
    "parts": lambda: sp.block_diag([neighbours(300, 3), path(2), sp.csr_array((3, 3)), path(200)], "csr"),
    "wide kernel": lambda: kernel(0.1),
    "narrow kernel": lambda: kernel(300),
    "one edge": lambda: path(2),
}


@pytest.mark.parametrize("count", [2, 5, 30])
@pytest.mark.parametrize("name", GRAPHS)
def test_against_lapack(name, count):
    check(sp.csr_array(GRAPHS[name]()), count)


@pytest.mark.parametrize("name", ["plane", "many features", "grid", "parts"])
def test_a_tolerance_is_met(name):
    check(sp.csr_array(GRAPHS[name]()), 6, 1e-7)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(20, 500), st.floats(1, 12), st.floats(0, 3), st.integers(1, 14), st.integers(0, 99))
def test_random_graphs_with_uneven_weights(n, degree, unevenness, count, seed):
    graph = sp.random_array((n, n), density=degree / 2 / n, rng=seed).tocsr()
    graph.data = np.random.default_rng(seed).lognormal(0, unevenness, graph.nnz)
    check(symmetric(graph), count)


def test_the_largest_parts_come_first():
    vectors = first_eigenvectors(sp.csr_array(sp.block_diag([path(3), path(9), path(5)])), 2).vectors
    assert_array_equal(vectors > 0, np.repeat([[0, 0], [1, 0], [0, 1]], [3, 9, 5], axis=0))


def test_a_faint_vertex_lies_with_its_neighbour_at_any_scale():
    graph = path(30)
    graph.data[-2:] = 1e-100
    for scale in 1e-150, 1, 1e308:
        vectors = first_eigenvectors(graph * scale, 3).vectors
        assert_allclose(vectors[-1], vectors[-2])
        assert_allclose(np.abs(vectors[:-1]), np.abs(first_eigenvectors(path(29), 3).vectors), atol=1e-9)


def test_a_large_graph_is_renumbered_unseen(monkeypatch):
    monkeypatch.setattr("covey.spectral.eigenvectors._CACHED_ENTRIES", 0)
    check(path(600), 5)
    check(neighbours(600, 2), 5)


def test_threads_change_nothing():
    graph = neighbours(20_000, 3)
    with threadpool_limits(1):
        alone = first_eigenvectors(graph, 20)
    with threadpool_limits(2):
        assert_array_equal(first_eigenvectors(graph, 20, n_threads=3).vectors, alone.vectors)


def test_blas_is_held_until_the_last_fit_ends():
    def limits():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = limits()
    first, second = one_blas_thread(), one_blas_thread()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert set(limits()) == {1}
    assert limits() == before
