"""`kneighbors` against a sorted matrix of SciPy's distances."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

import covey


def check_exact(found, matrix, k, is_own):
    distances, indices = found
    if is_own:
        np.fill_diagonal(matrix, np.inf)
    expected = np.sort(matrix)[:, : min(k, matrix.shape[1] - is_own)]
    np.testing.assert_allclose(distances, expected, rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(np.take_along_axis(matrix, indices, 1), expected, rtol=1e-9, atol=1e-12)
    assert (np.diff(np.sort(indices)) > 0).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "canberra"])
@pytest.mark.parametrize("shape", [(1, 3), (5, 3), (200, 4), (2100, 3), (700, 40)])
def test_exact_neighbours(metric, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    X[-shape[0] // 5 :] = X[0]
    queries = rng.normal(size=(40, shape[1]))
    check_exact(covey.kneighbors(X, 7, metric=metric, recall=1), cdist(X, X, metric), 7, True)
    check_exact(covey.kneighbors(X, 7, queries=queries, metric=metric, recall=1), cdist(queries, X, metric), 7, False)


@pytest.mark.parametrize("width", [50, 30_000])
def test_sparse_rows(width):
    X = sp.random_array((150, width), density=20 / width, format="csr", rng=0)
    matrix = cdist(X.toarray(), X.toarray())
    check_exact(covey.kneighbors(X, 4, queries=X[:9] * 1.0), matrix[:9], 4, False)
    check_exact(covey.kneighbors(X, 4), matrix, 4, True)


def test_precomputed_distances():
    X = np.random.default_rng(0).normal(size=(50, 3))
    check_exact(covey.kneighbors(cdist(X, X), 4, metric="precomputed"), cdist(X, X), 4, True)
