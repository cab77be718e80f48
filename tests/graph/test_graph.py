import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn.base import BaseEstimator

import covey
from covey.graph.adjacency import check_adjacency, check_edges
from covey.graph.parts import components, contracted
from covey.graph.voting import label_by_neighbours, spread, vote
from covey.graph.weights import balanced_graph, memberships, neighbour_graph

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
seeds = st.integers(0, 2**32)


def assert_is_graph(graph, dense):
    assert type(graph) is sp.csr_array
    assert graph.dtype == np.float64
    assert graph.has_canonical_format
    assert (graph.data > 0).all()
    assert (graph != graph.T).nnz == 0
    np.testing.assert_allclose(graph.toarray(), dense)


@seeded
@given(
    seeds, st.integers(1, 7), st.integers(0, 2), st.sampled_from([np.array, sp.csr_array, sp.csr_matrix, sp.coo_array])
)
def test_a_matrix_is_read_as_the_mean_of_its_directions(seed, n, n_changes, kind):
    rng = np.random.default_rng(seed)
    dense = np.triu(rng.integers(3, size=(n, n))).astype(float)
    dense += dense.T
    dense[tuple(rng.integers(n, size=(2, n_changes)))] = rng.integers(2, size=n_changes)
    given_matrix = kind(dense)
    assert_is_graph(check_adjacency(BaseEstimator(), given_matrix), (dense + dense.T) / 2)
    assert np.array_equal(sp.csr_array(given_matrix).toarray(), dense)


def test_unsorted_repeated_and_zero_entries_are_tidied_in_a_copy():
    matrix = sp.csr_array(([1.0, 0, 1, 2], [1, 0, 1, 0], [0, 3, 4]), (2, 2))
    assert_is_graph(check_adjacency(BaseEstimator(), matrix), [[0, 2], [2, 0]])
    assert matrix.data.tolist() == [1, 0, 1, 2]


@pytest.mark.parametrize("kind", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("dense", "message"),
    [
        ([[0, -1.0], [-1, 0]], "row 0, column 1 .* negative weight -1"),
        ([[0, np.nan], [np.nan, 0]], "NaN"),
        ([[0, np.inf], [np.inf, 0]], "infinity"),
        ([[0, 1.0, 1], [1, 0, 1]], r"square .* \(2, 3\)"),
    ],
)
def test_a_bad_matrix_is_refused_by_its_cause(kind, dense, message):
    with pytest.raises(ValueError, match=message):
        check_adjacency(BaseEstimator(), kind(np.array(dense)))


@pytest.mark.parametrize(("field", "value"), [("indices", 9), ("indices", -1), ("indptr", 7)])
def test_a_malformed_matrix_is_refused(field, value):
    matrix = sp.csr_array(np.ones((2, 2)))
    getattr(matrix, field)[1] = value
    with pytest.raises(ValueError, match="malformed"):
        check_adjacency(BaseEstimator(), matrix)


@seeded
@given(seeds, st.integers(3, 20), st.sampled_from([1e-200, 1, 1e200]))
def test_memberships_solve_their_equation(seed, k, scale):
    distances = np.sort(np.random.default_rng(seed).random((4, k)))
    for row, found in zip(distances, memberships(distances * scale), strict=True):
        gaps = row - row[0]
        rate = brentq(lambda rate, gaps=gaps: np.exp(-rate * gaps).sum() - np.log2(k + 1), 0, 1e9)
        np.testing.assert_allclose(found, np.exp(-min(rate, 1e3 / row.mean()) * gaps), atol=1e-4)


def test_memberships_of_copies_and_ties():
    found = memberships(np.array([[0, 0, 0, 0], [2, 2, 2, 2], [0, 1, 1, 5]]))
    np.testing.assert_allclose(found, [[1, 1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 0]], atol=1e-9)
    assert memberships(np.empty((1, 0))).shape == (1, 0)


@seeded
@given(seeds, st.integers(0, 5))
def test_the_two_directions_of_an_edge_are_joined(seed, k):
    rng = np.random.default_rng(seed)
    indices = np.array([rng.permutation(np.delete(np.arange(6), i))[:k] for i in range(6)])
    weights = rng.random((6, k))
    dense = np.zeros((6, 6))
    np.put_along_axis(dense, indices, weights, axis=1)
    assert_is_graph(neighbour_graph(indices, weights), (dense + dense.T) / 2)
    assert_is_graph(neighbour_graph(indices, weights, "union"), dense + dense.T - dense * dense.T)
    assert_is_graph(neighbour_graph(indices), np.mean([dense > 0, dense.T > 0], axis=0))


def test_components_and_contraction():
    graph = neighbour_graph(np.array([[1], [0], [3], [4], [3]]))
    count, parts = components(graph)
    assert count == 2
    assert parts[0] == parts[1] != parts[2] == parts[3] == parts[4]
    assert_is_graph(contracted(graph, np.array([0, 0, 0, 1, 1])), [[2, 0.5], [0.5, 2]])


def test_the_heaviest_label_wins():
    estimator = BaseEstimator()
    check_adjacency(estimator, np.eye(3))
    edges = check_edges(estimator, [[2, 3, 2], [0, 0, 0], [1, 2, 1], [1, 0, 0]])
    assert vote(edges, np.array([1, 0, 1])).tolist() == [1, -1, 0, 1]


def test_a_copy_takes_its_rows_label():
    distances = np.array([[0, 1, 1], [0.99, 1, 1]])
    assert label_by_neighbours(distances, np.array([[0, 1, 2]] * 2), np.array([0, 1, 1]))[0] == 0


def test_the_balanced_graph_counts_copies_in_edges_and_loops():
    rng = np.random.default_rng(0)
    distances, indices = covey.kneighbors(rng.random((9, 2)), 4)
    union = neighbour_graph(indices, memberships(distances), "union").toarray()
    plain = union / np.sqrt(np.outer(union.sum(axis=1), union.sum(axis=1)))
    assert_is_graph(balanced_graph(distances, indices), plain)
    copies = rng.integers(1, 4, size=9)
    expected = plain * np.sqrt(np.minimum.outer(copies, copies))
    expected += np.diag(4 / 8 * (1 - 1 / copies) * expected.sum(axis=1))
    assert_is_graph(balanced_graph(distances, indices, copies), expected)


@seeded
@given(seeds)
def test_labels_spread_a_step_at_a_time(seed):
    rng = np.random.default_rng(seed)
    dense = np.triu(rng.random((20, 20)) * (rng.random((20, 20)) < 0.12))
    dense += dense.T
    expected = np.where(rng.random(20) < 0.2, rng.integers(3, size=20), -1)
    found = spread(sp.csr_array(dense), expected)
    for _ in range(20):
        votes = dense @ (expected[:, None] == np.arange(3))
        expected = np.where((expected < 0) & votes.any(axis=1), votes.argmax(axis=1), expected)
    assert np.array_equal(found, expected)
