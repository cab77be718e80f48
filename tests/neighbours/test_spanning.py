import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbours.ways import both_ways  # noqa: F401
from scipy.cluster.hierarchy import is_valid_linkage, linkage
from scipy.spatial.distance import cdist, squareform

from covey.distances.metric import Metric
from covey.neighbours.index import build_index
from covey.neighbours.spanning import linkage_from_edges

pytestmark = pytest.mark.usefixtures("both_ways")
SCIPY_NAMES = {"euclidean": "euclidean", "manhattan": "cityblock", "chebyshev": "chebyshev"}


def blobs(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(7, d))[rng.integers(7, size=n)] * 6 + rng.normal(size=(n, d))


def spanning_tree(X, n_threads):
    return build_index(Metric("euclidean"), X, n_threads).spanning_tree()[0]


def check_tree(X, min_samples, norm="euclidean"):
    distances = cdist(X, X, SCIPY_NAMES[norm])
    cores = np.sort(distances, axis=1)[:, min_samples - 1]
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    edges, found_cores = build_index(Metric(norm), X, 2).spanning_tree(min_samples)
    np.testing.assert_allclose(found_cores, cores, rtol=1e-12)
    np.testing.assert_allclose(edges.weights, reach[tuple(edges.ends.T)], rtol=1e-12)
    np.testing.assert_allclose(edges.weights, linkage(squareform(reach, checks=False), "single")[:, 2], rtol=1e-12)
    assert is_valid_linkage(linkage_from_edges(edges))


@pytest.mark.parametrize("norm", SCIPY_NAMES)
@pytest.mark.parametrize("d", [1, 2, 5, 17, 70])
@pytest.mark.parametrize("min_samples", [1, 5, 40, 100])
def test_the_tree_is_minimal(d, min_samples, norm):
    check_tree(blobs(700, d), min_samples, norm)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(2, 200), st.sampled_from([1, 2, 3, 9]), st.integers(1, 5), st.integers(1, 6), st.integers(0, 99))
def test_ties_and_copies_give_a_minimal_tree(n, d, n_values, min_samples, seed):
    check_tree(np.random.default_rng(seed).integers(n_values, size=(n, d)) * 0.1, min(n, min_samples))


@pytest.mark.parametrize("d", [2, 20])
def test_the_linkage_is_scipys(d):
    X = blobs(500, d)
    np.testing.assert_allclose(linkage_from_edges(spanning_tree(X, 1)), linkage(X, "single"), rtol=1e-12)


@pytest.mark.parametrize("d", [2, 20])
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**-90, 2.0**300, 2.0**700])
def test_extreme_units_change_nothing(d, scale):
    X = blobs(300, d)
    np.testing.assert_array_equal(spanning_tree(X * scale, 1).weights, spanning_tree(X, 1).weights * scale)


def test_tight_groups_far_apart_are_measured_exactly():
    X = blobs(400, 12)
    X[::2] += 1e9
    X[7] = -1e14
    check_tree(X, 3)


@pytest.mark.parametrize("d", [2, 10])
def test_threads_change_nothing_even_with_ties(d):
    X = np.random.default_rng(0).integers(200 if d == 2 else 3, size=(20_000, d)).astype(float)
    np.testing.assert_array_equal(spanning_tree(X, 1).ends, spanning_tree(X, 3).ends)


def test_one_row_has_no_edges():
    assert linkage_from_edges(spanning_tree(np.ones((1, 3)), 1)).shape == (0, 4)


def test_a_missing_value_is_named():
    with pytest.raises(ValueError, match="NaN, first in row 1"):
        spanning_tree(np.array([[0.0], [np.nan]]), 1)


@pytest.mark.parametrize("d", [3, 30])
def test_other_rows_find_their_neighbours_however_far_they_lie(d):
    X, others = blobs(500, d), blobs(90, d, seed=1)
    others[3] = 1e25
    fourth = build_index(Metric("euclidean"), X, 1).kth_distances(others, 4)
    expected = np.sort(cdist(others, X), axis=1)[:, 3]
    np.testing.assert_allclose(fourth, expected, rtol=1e-12)
