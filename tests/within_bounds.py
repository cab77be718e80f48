"""Every kernel on awkward sizes, with bounds checking: `NUMBA_BOUNDSCHECK=1 pytest tests/within_bounds.py`.

It compiles all kernels afresh, so a plain `pytest` leaves it out. Run it in one process, as the last test needs.
"""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest
import scipy.sparse as sp
from neighbours.ways import cells_for_few_rows  # noqa: F401
from numba.core.dispatcher import Dispatcher
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone
from sklearn.neighbors import kneighbors_graph

import covey
from covey.core import distance_kernels as distances
from covey.core.tile import PANEL, QUAD, TILE
from covey.lloyd import cluster_kernels
from covey.methods import METHODS, build_estimator

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
DTYPES = np.float32, np.float64
# Rows, features and clusters at and on each side of a vector's, a panel's and a tile's length.
SHAPES = [(2, 1, 1), (3, 1, 2), (7, 2, 7), (31, 3, 5), (33, 5, 9), (65, 17, 3), (129, 33, 33), (257, 67, 17)]
SHAPES += [(16, 4, 4), (32, 8, 8), (64, 16, 16), (128, 32, 32), (256, 64, 8), (63, 7, 15), (127, 31, 31)]


def rows(n, d, dtype=np.float64, n_groups=5):
    """Loose groups, with some repeats."""
    rng = np.random.default_rng(n * d)
    X = rng.normal(size=(n, d)) + 3 * rng.normal(size=(n_groups, d))[rng.integers(n_groups, size=n)]
    X[9::10] = X[0]
    return X.astype(dtype)


def sparse_rows(n, d, dtype=np.float64):
    X = rows(n, d, dtype)
    return sp.csr_array(X * (np.abs(X) > np.quantile(np.abs(X), 0.6)))


def exercise(model, X, new_rows=None, **options):
    """Fit, and call each method that takes rows on one row and on all."""
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    labels = model.fit(X, **options).predict(X if new_rows is None else new_rows)
    assert labels.shape == (np.shape(X if new_rows is None else new_rows)[0],)
    assert -1 <= labels.min() <= labels.max() < max(len(model.labels_), 2500)
    for name in "predict", "transform", "score", "predict_proba", "topographic_error":
        for part in (X[:1], X) if new_rows is None and hasattr(model, name) else ():
            assert np.isfinite(getattr(model, name)(part)).all()
    return model


def test_checking_is_on_for_indices_and_for_tiles():
    X = np.arange(TILE * QUAD, dtype=float).reshape(TILE, QUAD)
    with pytest.raises(IndexError):
        cluster_kernels.label_few_rows(X, X, np.empty(TILE, np.int32)[:1])
    room = np.zeros((2 * QUAD, TILE))
    arguments = X, 1.0, np.zeros(2 * QUAD), np.zeros((PANEL, QUAD))
    distances.dense_distances(*arguments, room, 0, TILE, np.empty((PANEL, TILE)))
    with pytest.raises(IndexError):
        distances.dense_distances(*arguments, room[:1], 0, TILE, np.empty((PANEL, TILE)))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("method", METHODS)
def test_every_method(method, dtype):
    row = METHODS[method]
    for n, d, k in SHAPES:
        model, X = build_estimator(method, k if row.count_parameter else None), rows(n, d, dtype)
        exercise(model, X.round() if row.takes == "categories" else X)
        if "sample_weight" in inspect.signature(model.fit).parameters and n > 2 * k:
            exercise(model, X, sample_weight=np.arange(n) % 3)
        if model.__sklearn_tags__().input_tags.sparse and n > 3:
            exercise(model, sparse_rows(n, d, dtype))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("n", "d", "k"), [(9001, 2, 301), (20_011, 7, 3), (4099, 35, 70), (70_001, 3, 130), (8192, 32, 64), (4096, 64, 32)]
)
def test_kmeans_on_many_rows(n, d, k, dtype):
    X = rows(n, d, dtype)
    exercise(covey.KMeans(k, max_iter=5), X)
    exercise(covey.KMeans(k, search="lloyd", metric="cosine", max_iter=5), X)
    exercise(covey.KMeans(min(k, 41), max_iter=5), sparse_rows(n // 4, 3 * d, dtype))
    assert covey.KMeans(k, effort=0.1).partial_fit(X[: 2 * k + 1]).partial_fit(X[-33:]).labels_.shape == (33,)


@pytest.mark.parametrize(
    "search",
    [
        "exact",
        covey.GeneticSearch(3),
        covey.SwarmSearch(3),
        covey.HybridSearch(3, refine=False, n_generations=3),
        covey.GeneticSearch(17, encoding="binary", n_bits=7, n_generations=3),
        covey.SwarmSearch(5, encoding="binary", n_bits=32, n_generations=3),
    ],
    ids=repr,
)
def test_searches(search):
    for n, d, k in [*SHAPES[:4], (32, 4, 2), (1001, 1, 6)]:
        exercise(covey.KMeans(k, search=search, effort=0.01), rows(n, d))
        if search != "exact":
            exercise(covey.KMedians(k, search=search), rows(n, d))
            assert covey.minimize(np.sum, [(0, 1)] * d, search, max_evaluations=51, random_state=0).nfev <= 51


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_settings_of_other_centre_models(dtype):
    for n, d, k in [*SHAPES[2:], (40_001, 9, 7)]:
        X = rows(n, d, dtype)
        for kind in "tied", "diag", "spherical":
            exercise(covey.GaussianMixture(k, covariance_type=kind, max_iter=3), X)
        exercise(covey.FuzzyCMeans(k, m=1.3, max_iter=3), X)
        exercise(covey.KMedoids(k, metric="precomputed"), cdist(X[:2601], X[:2601]).astype(dtype))
        gaps = np.where(np.arange(n * d).reshape(n, d) % (2 * d + 1) == 1, np.nan, X).astype(dtype)
        for cells in X, gaps:
            exercise(covey.SelfOrganizingMap((2, 3), n_epochs=2, training="online"), cells)
            exercise(covey.SelfOrganizingMap((6, 7), n_epochs=2, topology="torus", settle=True), cells)
    start = covey.GaussianMixture(2).fit(X)
    exercise(covey.GaussianMixture(2, precisions_init=start.precisions_), X)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sizes_loads_and_links(dtype):
    for n, d, k in [*SHAPES[2:], (20_011, 9, 7), (12_288, 8, 8)]:
        X = rows(n, d, dtype)
        valid = np.arange(n) % k
        loads = 1 + np.arange(n) // k % 3
        pairs = np.arange(min(n, 200) - 1)[:, None] + [0, 1]
        model = exercise(covey.ConstrainedKMeans(k, balanced=True), X)
        assert np.ptp(np.bincount(model.predict(X, limits=True))) <= 1
        exercise(model, X, y=np.where(np.arange(n) < k // 2, valid, -1), cannot_link=pairs[::2])
        model = covey.ConstrainedKMeans(k, size_max=1.1 * np.bincount(valid, loads), effort=0.1)
        exercise(model, X, loads=loads, cannot_link=pairs, must_link=[[0, k]] * (n > k))


@pytest.mark.parametrize(("n", "n_levels", "k"), [(33, 3, 2), (128, 126, 8), (300, 200, 5), (40_001, 5, 9)])
def test_categories(n, n_levels, k):
    codes = np.random.default_rng(0).integers(n_levels, size=(n, 3))
    exercise(covey.KModes(k), codes)
    mixed = np.c_[codes, rows(n, 2)]
    mixed[1::7, 1::2] = np.nan
    exercise(covey.KPrototypes(k, categorical=[0, 1, 2]), mixed)
    assert covey.gower_distances(mixed[:33], mixed[:7], categorical=[0]).max() <= 1


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine", "gower", "canberra"])
def test_metrics(metric):
    for n, d in (5, 2), (33, 5), (131, 67), (64, 32), (1601, 2):
        X = rows(n, d)
        exercise(covey.KMedoids(3, metric=metric), X)
        exercise(covey.DivisiveClustering(3, metric=metric), X)
        exercise(covey.DBSCAN("auto", metric=metric), X)
        exercise(covey.DBSCAN(0.3, metric=metric), X)
        for linkage in "single", "average":
            exercise(covey.AgglomerativeClustering(3, metric=metric, linkage=linkage), X)
        assert abs(covey.silhouette_score(X, np.arange(n) % 3, metric=metric)) <= 1


@pytest.mark.parametrize(
    ("n", "d"), [(3, 1), (67, 33), (601, 35), (2003, 3), (3301, 9), (1201, 41), (2048, 4), (3328, 8), (1024, 64)]
)
def test_trees_and_densities_of_more_rows(n, d):
    X = rows(n, d)
    graph = kneighbors_graph(X, 2, mode="distance")
    for linkage in "ward", "centroid", "median", "complete", "weighted", "single":
        exercise(covey.AgglomerativeClustering(2, linkage=linkage), X)
        chain = graph + sp.eye_array(n, k=1)
        exercise(covey.AgglomerativeClustering(2, linkage=linkage, connectivity=chain), X, X[:1])
        for dtype in DTYPES:
            assert covey.linkage(pdist(X[:1601]).astype(dtype), linkage)[-1, 3] == min(n, 1601)
    exercise(covey.DivisiveClustering(2, method="bisecting"), X)
    for metric in "euclidean", "manhattan":
        exercise(covey.DBSCAN(np.median(graph.data) + 0.1, metric=metric), X, sample_weight=np.arange(n) % 3)
        exercise(covey.HDBSCAN(2, metric=metric), X + 0.01)
        exercise(covey.HDBSCAN(min(n, 70), metric=metric), X, X[:65] + 0.01)
    for model in covey.DBSCAN(metric="precomputed"), covey.HDBSCAN(2, metric="precomputed"):
        exercise(model, graph)
        exercise(clone(model), cdist(X[:601], X[:601]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_scores_and_the_network(dtype):
    for n, d, k in SHAPES[3:]:
        labels = np.arange(n) % k
        for X in rows(n, d, dtype), sparse_rows(n, d, dtype):
            for score in covey.silhouette_score, covey.calinski_harabasz_score, covey.davies_bouldin_score:
                assert np.isfinite(score(X, labels))
            assert covey.choose_k(X).k >= 1
        network = covey.NetworkClassifier(k + 1, max_iter=2, batch_size=n // 2, random_state=0)
        assert network.fit(rows(n, d, dtype), labels).predict(rows(1, d, dtype))[0] < k
    exercise(
        covey.DBSCAN(0.5, metric="cosine"), sp.random_array((67, 70_001), density=0.001, rng=0, dtype=dtype).tocsr()
    )


@pytest.mark.usefixtures("cells_for_few_rows")
@pytest.mark.parametrize("dtype", DTYPES)
def test_neighbours(dtype):
    for n, d, k in (385, 1, 1), (512, 16, 16), (777, 67, 33), (1025, 97, 15), (1024, 128, 31):
        for X in rows(n, d, dtype), sp.random_array((n, 2**14), density=d / 2**14, rng=0, dtype=dtype):
            for recall in 0.5, 0.995, 1:
                assert covey.kneighbors(X, k, recall=recall)[1].shape == (n, k)
                assert covey.kneighbors(X, k, queries=X * 2, metric="cosine", recall=recall)[1].min() >= 0


@pytest.mark.usefixtures("cells_for_few_rows")
def test_neighbours_of_neighbours(monkeypatch):
    monkeypatch.setattr("covey.neighbours.approximate._Search._probes_for", lambda *arguments: None)
    for n, d, k in (1025, 33, 15), (3001, 17, 5):
        assert covey.kneighbors(rows(n, d), k, recall=0.999)[1].shape == (n, k)


def test_graphs():
    for n, _, _ in SHAPES:
        graph = sparse_rows(n, n) ** 2
        exercise(covey.Leiden(affinity="precomputed", effort=3), graph)
        exercise(covey.Leiden(n // 2, affinity="precomputed", effort=3), graph)
        exercise(covey.Leiden(affinity="precomputed", effort=3), np.ones((n, n)) - np.eye(n))


def test_graph_embeddings():
    for n, d, k in [*SHAPES, (1201, 3, 5)]:
        X = rows(n, d)
        for model in covey.UMAP(n_components=k, n_epochs=7), covey.UMAP(2, n_epochs=4):
            assert np.isfinite(model.fit(X).transform(X[:33] + 0.1)).all()
        exercise(covey.SpectralClustering(k, gamma=0.1 / d, eigen_tol=1e-6), X)


def test_every_kernel_has_run():
    names = [module.name for module in pkgutil.walk_packages(covey.__path__, "covey.")]
    modules = [
        importlib.import_module(name) for name in names if not {"gpu", "card", "__main__"} & set(name.split("."))
    ]
    kernels = {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}
    assert len(kernels) > 100
    assert not sorted(f"{each.__module__}.{each.__name__}" for each in kernels if not each.signatures)
