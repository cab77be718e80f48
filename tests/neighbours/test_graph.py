"""`kneighbors` against a sorted matrix of SciPy's distances."""

import os
import signal
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbours.ways import cells_for_few_rows, folded  # noqa: F401
from scipy.spatial.distance import cdist

import covey
from covey.jit import machine
from covey.neighbours import approximate, cells, kdtree, space


def matrix_of(X, queries=None, metric="euclidean"):
    X = np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)
    queries = queries.toarray() if sp.issparse(queries) else queries
    these = X if queries is None else np.asarray(queries, np.float64)
    matrix = cdist(these, X, metric)
    if metric == "cosine":
        matrix[~these.any(axis=1)] = matrix[:, ~X.any(axis=1)] = 1
        matrix[np.ix_(~these.any(axis=1), ~X.any(axis=1))] = 0
    if queries is None:
        np.fill_diagonal(matrix, np.inf)
    return matrix


def recall_of(found, matrix, k):
    """The distances must be those of the rows that are named, each once and in order."""
    distances, indices = found
    assert distances.shape == indices.shape == (len(matrix), min(k, np.isfinite(matrix[0]).sum()))
    assert (distances.dtype, indices.dtype) == (np.float64, np.int32)
    np.testing.assert_allclose(distances, np.take_along_axis(matrix, indices, 1), rtol=1e-9, atol=1e-14)
    assert (indices >= 0).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    assert (np.diff(distances) >= 0).all()
    if not distances.size:
        return 1
    last = distances.shape[1] - 1
    return (distances <= np.partition(matrix, last)[:, last, None] * (1 + 1e-9) + 1e-14).mean()


def spoiled(X, flaw, rng):
    n = len(X)
    if flaw == "copies":
        X[n // 3 :] = X[rng.integers(4, size=n - n // 3)]
    elif flaw == "near copies":
        X[: n // 4] = X[0] + X[: n // 4] * 1e-5
    elif flaw == "outliers":
        X[:40:8] *= np.array([1e3, 1e6, 1e12, 1e18, 1e30], X.dtype)[:, None]
    elif flaw == "offset":
        X += 1e5 if X.dtype == np.float32 else 1e12
    elif flaw == "far groups":
        X[::2] += 1e4
    elif flaw == "grid":
        X = np.sign(X)
    elif flaw == "zeros":
        X[::50] = 0
    return X


FLAWS = [None, "copies", "near copies", "outliers", "offset", "far groups", "grid", "zeros"]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "sqeuclidean", "cityblock", "canberra"])
@pytest.mark.parametrize("shape", [(1, 3), (5, 3), (200, 4), (2100, 3), (700, 40)])
def test_exact_neighbours(metric, shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    X[-shape[0] // 5 :] = X[0]
    for queries in None, rng.normal(size=(200, shape[1])):
        found = covey.kneighbors(X, 7, queries=queries, metric=metric, recall=1)
        assert recall_of(found, matrix_of(X, queries, metric), 7) == 1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(370, 800),
    st.sampled_from([1, 2, 7, 16, 33, 130]),
    st.sampled_from([1, 5, 12, 15, 16, 40, 500]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from(FLAWS),
    st.booleans(),
)
def test_all_pairs_are_exact_on_awkward_rows(n, d, k, dtype, flaw, is_own):
    rng = np.random.default_rng(n)
    X = spoiled(rng.normal(size=(n, d)).astype(dtype), flaw, rng)
    queries = None if is_own else X[::-1].astype(np.float64) + 1e-3
    with mock.patch.object(space, "FEW_PAIRS", 0):
        assert recall_of(covey.kneighbors(X, k, queries=queries, recall=1), matrix_of(X, queries), k) == 1


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_few_thousand_rows_need_no_search_compiled(metric, monkeypatch):
    monkeypatch.setattr(space, "Task", None)
    monkeypatch.setattr(kdtree, "TreeSearch", None)
    X = folded(4000, 20)
    found = covey.kneighbors(X, metric=metric)
    assert recall_of([part[:50] for part in found], matrix_of(X, None, metric)[:50], 15) == 1


@pytest.mark.usefixtures("cells_for_few_rows")
@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize(("d", "dtype"), [(20, np.float64), (100, np.float32)])
def test_the_recall_holds_on_awkward_rows(flaw, d, dtype):
    X = spoiled(folded(2000, d).astype(dtype), flaw, np.random.default_rng(0))
    before = X.copy()
    assert recall_of(covey.kneighbors(X), matrix_of(X), 15) >= 0.99
    assert np.array_equal(X, before)


@pytest.mark.usefixtures("cells_for_few_rows")
@pytest.mark.parametrize("is_own", [True, False])
@pytest.mark.parametrize(("k", "recall"), [(1, 0.9), (15, 0), (15, 0.8), (15, 0.998), (40, 0.95)])
@pytest.mark.parametrize("rank", [4, 12, 30])
def test_the_recall_follows_the_parameter(rank, k, recall, is_own):
    rows = folded(3000, 30, rank)
    X, queries = rows[:2000], None if is_own else rows[2000:]
    assert recall_of(covey.kneighbors(X, k, queries=queries, recall=recall), matrix_of(X, queries), k) >= recall


@pytest.mark.usefixtures("cells_for_few_rows")
def test_a_low_recall_skips_pairs_and_a_seed_gives_one_answer_on_any_threads():
    X = folded(6000, 100, 12).astype(np.float32)
    first, *others = (covey.kneighbors(X, recall=0.9, n_jobs=n_jobs) for n_jobs in (1, 2, 5))
    assert all(np.array_equal(first, other) for other in others)
    assert not np.array_equal(first, covey.kneighbors(X, recall=0.9, random_state=1))
    assert 0.9 < np.mean(first[0] <= covey.kneighbors(X, recall=1)[0][:, -1:]) < 1


@pytest.mark.usefixtures("cells_for_few_rows")
def test_the_search_goes_on_when_local_joins_find_nothing(monkeypatch):
    monkeypatch.setattr(approximate, "join_neighbourhoods", lambda *arguments: None)
    X = folded(2500, 30, 12)
    assert recall_of(covey.kneighbors(X), matrix_of(X), 15) >= 0.99


@pytest.mark.usefixtures("cells_for_few_rows")
@pytest.mark.parametrize("recall", [0.99, 1])
@pytest.mark.parametrize("flaw", [None, "zeros", "outliers"])
def test_cosine_ignores_lengths_and_takes_rows_of_zeros(recall, flaw):
    rng = np.random.default_rng(0)
    X = spoiled((folded(1200, 20) * rng.lognormal(size=(1200, 1))).astype(np.float32), flaw, rng)
    for queries in None, X[:600]:
        found = covey.kneighbors(X, queries=queries, metric="cosine", recall=recall)
        assert recall_of(found, matrix_of(X, queries, "cosine"), 15) >= recall


@pytest.mark.usefixtures("cells_for_few_rows")
@pytest.mark.parametrize("factor", [1e-200, 1e200])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_extreme_magnitudes(factor, metric):
    X = folded(1000, 10)
    distances, indices = covey.kneighbors(X * factor, metric=metric)
    distances /= factor if metric == "euclidean" else 1
    assert recall_of((distances, indices), matrix_of(X, None, metric), 15) >= 0.99


@pytest.mark.usefixtures("cells_for_few_rows")
def test_rows_that_are_all_equal():
    X = np.ones((1000, 10))
    assert recall_of(covey.kneighbors(X), matrix_of(X), 15) == 1


def documents(n, width, dtype=np.float64):
    rng = np.random.default_rng(0)
    words = np.minimum(rng.zipf(1.3, size=(n, 12)), width) - 1
    X = sp.csr_array((rng.random(words.size), (np.arange(n).repeat(12), words.ravel())), (n, width), dtype)
    return sp.csr_array(X.multiply(np.arange(n)[:, None] % 97 > 0))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize(("n", "width", "dtype"), [(150, 50, np.float64), (2200, 2000, np.float32), (3, 2**21, float)])
def test_sparse_rows(metric, n, width, dtype):
    X = documents(n, width, dtype)
    used = np.unique(X.indices)[:: 1 + (metric == "cityblock") * 20]
    X = sp.csr_array(X.multiply(np.isin(np.arange(width), used)))
    matrix = matrix_of(X[:, used], X[:200][:, used], metric)
    assert recall_of(covey.kneighbors(X, 4, queries=X[:200], metric=metric, recall=1), matrix, 4) == 1
    np.fill_diagonal(matrix, np.inf)
    for recall in 0.99, 1:
        found = covey.kneighbors(X, 4, metric=metric, recall=recall)
        assert recall_of([part[:200] for part in found], matrix, 4) >= recall


@pytest.mark.parametrize("flaw", ["offset", "ties", "outlier", "tiny"])
def test_awkward_sparse_rows(flaw):
    X = documents(300, 200).toarray()
    X[:, 7] += 1e9 * (flaw == "offset")
    X[5] *= 1e30 if flaw == "outlier" else 1
    X = np.sign(X) if flaw == "ties" else X
    factor = 1e-200 if flaw == "tiny" else 1
    distances, indices = covey.kneighbors(sp.hstack([sp.csr_array(X * factor), sp.csr_array((300, 20_000))]), recall=1)
    assert recall_of((distances / factor, indices), matrix_of(X), 15) == 1


def test_precomputed_distances():
    X = np.random.default_rng(0).normal(size=(50, 3))
    assert recall_of(covey.kneighbors(cdist(X, X), 4, metric="precomputed"), matrix_of(X), 4) == 1
    found = covey.kneighbors(cdist(X, X), 4, queries=cdist(X[:5] + 1, X), metric="precomputed")
    assert recall_of(found, matrix_of(X, X[:5] + 1), 4) == 1


def test_gower_on_a_frame():
    frame = pd.DataFrame({"age": [20, 30, 31, 60, np.nan], "plan": list("abbab")})
    matrix = covey.gower_distances(frame) + np.diag(np.full(5, np.inf))
    assert recall_of(covey.kneighbors(frame, 2, metric="gower"), matrix, 2) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors must be"),
        ({"recall": 1.5}, "recall must be a number from 0 to 1"),
        ({"metric": "near"}, "metric"),
        ({"queries": np.ones((2, 4))}, "4 features"),
        ({"queries": [[0, 1, np.nan]]}, "NaN, first in row 0"),
        ({"X": [[0, 1], [np.inf, 2]], "metric": "cosine"}, "infinity, first in row 1"),
        ({"X": np.ones((0, 3))}, "0 sample"),
        ({"X": sp.csr_array(([np.nan], ([2], [5])), (3, 2**22))}, "NaN, first in row 2"),
        ({"metric": "precomputed"}, "square"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        covey.kneighbors(**{"X": np.ones((5, 3))} | options)


def test_a_graph_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="Ask for fewer"):
        covey.kneighbors(np.zeros((10**6, 1)), 10**6)


@pytest.mark.usefixtures("cells_for_few_rows", "ctrl_c")
def test_ctrl_c_stops_the_search(monkeypatch):
    visit = cells.Cells.visit
    visits = []

    def interrupted(*arguments):
        visits.append(arguments)
        if len(visits) == 1:
            os.kill(os.getpid(), signal.SIGINT)
        visit(*arguments)

    monkeypatch.setattr(cells.Cells, "visit", interrupted)
    monkeypatch.setattr(space.Space, "distances_of", None)
    with pytest.raises(KeyboardInterrupt):
        covey.kneighbors(folded(3000, 20), n_jobs=2)


@pytest.mark.skipif(not machine.HAS_AVX2, reason="this processor has no narrower width")
@pytest.mark.parametrize(("cpu", "features"), [("x86-64-v3", "+sse2,+avx,+avx2,+fma"), ("x86-64", "+sse2")])
def test_narrower_vectors(cpu, features):
    """128-bit vectors take the same code as NEON, with float32 for codes."""
    features += ",+avxvnni" * ("+avx2" in features and "+avxvnni" in machine.FEATURES)
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    chosen = "one_answer or (recall_holds and float32 and None) or (awkward_sparse and ties)"
    command = [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", __file__, "-k", chosen]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
