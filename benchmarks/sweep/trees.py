"""Trees, density and grid methods, the scores and `choose_k`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from sklearn import cluster, metrics, neighbors

import covey
from benchmarks.harness import peer
from benchmarks.sweep import inputs
from benchmarks.sweep.cases import After, Case
from benchmarks.sweep.inputs import LARGE, MEDIUM, N_GROUPS, SMALL, Input, Sample, rotation
from benchmarks.sweep.quality import as_given, disagreement, label_cost

MIN_SAMPLES = 10
QUADRATIC = 4000  # rows, where the peer's time grows with their square


def floats(X: Any) -> np.ndarray:
    """What a peer that takes no frames or integers needs."""
    return np.ascontiguousarray(X, np.float64)


def total_height(sample: Sample, heights: np.ndarray) -> float:
    return float(heights.sum())


def fastcluster(method: str, X: Any, by_centres: bool = False) -> np.ndarray:
    return getattr(peer("fastcluster"), "linkage_vector" if by_centres else "linkage")(floats(X), method)[:, 2]


def linkage_case(method: str, rows: Input) -> Case:
    peers = {}
    if method == "single":
        peers["quitefastmst"] = lambda X: peer("quitefastmst").mst_euclid(floats(X))[0]
    if method in ("ward", "single", "centroid") and (method != "single" or rows.n_rows == SMALL):
        peers["fastcluster's linkage_vector"] = partial(fastcluster, method, by_centres=True)
    if method in ("average", "complete") or (method != "single" and rows.n_rows <= QUADRATIC):
        peers["fastcluster"] = partial(fastcluster, method)
    return Case(f"linkage, {method}", "fit", rows, lambda X: covey.linkage(X, method)[:, 2], peers, total_height)


def given_case(method: str) -> Case:
    ours = After(pdist, lambda D, X: covey.linkage(D, method)[:, 2])
    peers = {"fastcluster": After(pdist, lambda D, X: fastcluster(method, D))}
    return Case(f"linkage, {method}, condensed", "fit", Input(inputs.blobs, QUADRATIC), ours, peers, total_height)


def drop_in(title: str, rows: Input, prepare: Callable[[Any], tuple[Any, dict[str, Any]]]) -> Case:
    """Against scikit-learn's class of the title's first word. `prepare` gives the input of `fit` and the settings."""

    def job(module: Any) -> After:
        return After(prepare, lambda made, X: getattr(module, title.split(",")[0])(**made[1]).fit(made[0]).labels_)

    return Case(title, "fit", rows, job(covey), {"scikit-learn": job(cluster)}, disagreement)


def on_a_graph(linkage: str, X: Any) -> tuple[Any, dict[str, Any]]:
    graph = neighbors.kneighbors_graph(X, MIN_SAMPLES)
    return X, {"n_clusters": N_GROUPS, "linkage": linkage, "connectivity": graph}


def radius(X: Any, metric: Any = "euclidean") -> float:
    """At which about four fifths of the rows are core rows."""
    X = X if hasattr(X, "nnz") else floats(X)
    distances = metrics.pairwise_distances(X[:: X.shape[0] // 20], X, metric)
    cores = np.partition(distances, MIN_SAMPLES - 1)[:, MIN_SAMPLES - 1]
    return 1.0001 * float(np.quantile(cores, 0.8)) + 0.01 * float(cores.max() or 1)


def dbscan_settings(X: Any, metric: Any = "euclidean") -> dict[str, Any]:
    return {"eps": radius(X, metric), "min_samples": MIN_SAMPLES, "metric": metric, "n_jobs": -1}


def dbscan_case(rows: Input) -> Case:
    peers = {}
    if rows.kind is not inputs.wide:
        peers["dbscan"] = After(radius, lambda eps, X: peer("dbscan").DBSCAN(floats(X), eps, MIN_SAMPLES)[0])
    if rows.n_columns > 3 and rows.n_rows < LARGE:
        peers["scikit-learn"] = After(dbscan_settings, lambda settings, X: cluster.DBSCAN(**settings).fit_predict(X))
    ours = After(radius, lambda eps, X: covey.DBSCAN(eps, min_samples=MIN_SAMPLES).fit_predict(X))
    return Case("DBSCAN", "fit", rows, ours, peers, disagreement)


def hdbscan_case(rows: Input) -> Case:
    peers = {"hdbscan-rs": lambda X: peer("hdbscan_rs").HDBSCAN(min_cluster_size=MIN_SAMPLES).fit_predict(floats(X))}
    return Case("HDBSCAN", "fit", rows, lambda X: covey.HDBSCAN(MIN_SAMPLES).fit_predict(X), peers, disagreement)


def manhattan(one: np.ndarray, other: np.ndarray) -> float:
    return abs(one - other).sum()


def other_distances() -> Iterator[Case]:
    given, few = {"metric": "precomputed"}, Input(inputs.heavy_tails, SMALL)
    texts, rows = Input(inputs.sparse, QUADRATIC), Input(inputs.sorted_rows, QUADRATIC)

    def graph(X: Any) -> Any:
        return neighbors.radius_neighbors_graph(X, radius(X), mode="distance")

    yield drop_in("DBSCAN, cosine", texts, lambda X: (X, dbscan_settings(X, "cosine")))
    yield drop_in("DBSCAN, function", few, lambda X: (X, dbscan_settings(X, manhattan) | {"n_jobs": 1}))
    yield drop_in("DBSCAN, matrix", rows, lambda X: (metrics.pairwise_distances(X), dbscan_settings(X) | given))
    yield drop_in("DBSCAN, graph", Input(inputs.blobs, MEDIUM, 2), lambda X: (graph(X), dbscan_settings(X) | given))
    yield drop_in("HDBSCAN, cosine", texts, lambda X: (X, {"metric": "cosine"}))
    yield drop_in("HDBSCAN, function", few, lambda X: (X, {"metric": manhattan}))
    yield drop_in("HDBSCAN, matrix", rows, lambda X: (metrics.pairwise_distances(X), given | {"copy": True}))


def predict_case(name: str, make: Callable[[Any], Any], rows: Input, n_new: int) -> Case:
    """The peers have no `predict`, so a user would ask a kd-tree for the nearest fitted row."""

    def fitted(X: Any) -> Any:
        model = make(X[:MEDIUM]).fit(X[:MEDIUM])
        model.predict(X[:1])
        return model

    ours = After(fitted, lambda model, X: model.predict(X[-n_new:]))
    tree = After(lambda X: KDTree(X[:MEDIUM]), lambda tree, X: tree.query(X[-n_new:], workers=-1 if n_new > 1 else 1))
    return Case(f"{name}, {n_new:,} new", "predict", rows, ours, {"SciPy's KDTree": tree})


def predictions() -> Iterator[Case]:
    makers = {
        "AgglomerativeClustering": lambda X: covey.AgglomerativeClustering(N_GROUPS),
        "DBSCAN": lambda X: covey.DBSCAN(radius(X), min_samples=MIN_SAMPLES),
        "HDBSCAN": lambda X: covey.HDBSCAN(MIN_SAMPLES),
        "GridClustering": lambda X: covey.GridClustering(),
    }
    for name, make in makers.items():
        yield predict_case(name, make, Input(inputs.heavy_tails, MEDIUM + SMALL), SMALL)
        yield predict_case(name, make, Input(inputs.blobs, 11 * MEDIUM, 3), 10 * MEDIUM)


def cell_size(X: Any) -> float:
    return float(np.ptp(floats(X))) / len(X) ** 0.4


def labelled_histogram(size: float, X: Any) -> np.ndarray:
    """The grid as a user would write it, with no border cells."""
    X = floats(X)
    cells = tuple(((X - X.min(axis=0)) / size).astype(np.intp).T)
    shape = [axis.max() + 1 for axis in cells]
    flat = np.ravel_multi_index(cells, shape)
    is_dense = np.bincount(flat, minlength=np.prod(shape)).reshape(shape) >= 3
    return ndimage.label(is_dense, np.ones((3,) * len(shape)))[0].ravel()[flat]


def grid_case(rows: Input) -> Case:
    ours = After(cell_size, lambda size, X: covey.GridClustering(size, min_samples=3).fit_predict(X))
    return Case(
        "GridClustering", "fit", rows, ours, {"NumPy, SciPy": After(cell_size, labelled_histogram)}, disagreement
    )


def divisive_case(rows: Input) -> Case:
    """R's DIANA is in the suite `trees`. This peer stops at k clusters, where covey builds the whole tree."""
    k = 64
    peers = {f"BisectingKMeans({k})": lambda X: cluster.BisectingKMeans(k, random_state=0).fit_predict(X)}
    return Case(
        "DivisiveClustering", "fit", rows, lambda X: covey.DivisiveClustering(k).fit_predict(X), peers, label_cost
    )


def score_case(name: str, rows: Input) -> Case:
    def job(module: Any) -> After:
        return After(
            lambda X: np.arange(X.shape[0]) * N_GROUPS // X.shape[0], lambda y, X: np.mean(getattr(module, name)(X, y))
        )

    return Case(name, "score", rows, job(covey), {"scikit-learn": job(metrics)}, as_given)


def best_silhouette(X: Any) -> int:
    """The usual recipe, on a sample of the size that covey takes."""
    X = floats(X)[:: len(X) // MEDIUM or 1]
    cuts = {k: cluster.KMeans(k, random_state=0).fit_predict(X) for k in range(2, 21)}
    return max(cuts, key=lambda k: metrics.silhouette_score(X, cuts[k], sample_size=1500, random_state=0))


def miscount(sample: Sample, k: int) -> float:
    return abs(k - N_GROUPS)


def narrow(name: str, n_rows: int) -> Input:
    return next(rotation(name, [n_rows], [inputs.blobs, inputs.heavy_tails, inputs.sorted_rows], n_columns=2))


WIDE, COPIES = Input(inputs.wide, QUADRATIC), Input(inputs.duplicates, MEDIUM)
CASES = [
    *(
        linkage_case(method, rows)
        for method in ("ward", "single", "average", "complete", "centroid")
        for rows in rotation(method, [SMALL, QUADRATIC])
    ),
    *(linkage_case("ward", rows) for rows in (WIDE._replace(n_rows=2000), narrow("ward", LARGE))),
    *(linkage_case("single", rows) for rows in (COPIES, Input(inputs.heavy_tails, MEDIUM), narrow("single", LARGE))),
    *(given_case(method) for method in ("single", "average")),
    *(
        drop_in(f"AgglomerativeClustering, {linkage}, connectivity", rows, partial(on_a_graph, linkage))
        for linkage, rows in (("ward", Input(inputs.blobs, SMALL)), ("single", Input(inputs.heavy_tails, QUADRATIC)))
    ),
    *(divisive_case(rows) for rows in rotation("DivisiveClustering", [SMALL, MEDIUM])),
    *(dbscan_case(rows) for rows in (*rotation("DBSCAN", [SMALL, MEDIUM]), WIDE, COPIES, narrow("DBSCAN", LARGE))),
    *(hdbscan_case(rows) for rows in (*rotation("HDBSCAN", [SMALL, MEDIUM]), WIDE, narrow("HDBSCAN", LARGE))),
    *other_distances(),
    *(grid_case(narrow("GridClustering", n_rows)) for n_rows in (SMALL, MEDIUM, LARGE)),
    *predictions(),
    *(score_case("silhouette_score", rows) for rows in rotation("silhouette_score", [SMALL, 2 * QUADRATIC])),
    score_case("silhouette_samples", Input(inputs.sparse, QUADRATIC)),
    *(
        score_case(name, rows)
        for name in ("calinski_harabasz_score", "davies_bouldin_score")
        for rows in rotation(name, [SMALL, LARGE])
    ),
    *(
        Case("choose_k", "fit", rows, lambda X: covey.choose_k(X).k, {"scikit-learn": best_silhouette}, miscount)
        for rows in rotation("choose_k", [SMALL, LARGE])
    ),
]
