"""The neighbour graph's methods, the automatic choice, size limits and `SampledClustering`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn import cluster, neighbors
from sklearn.manifold import trustworthiness

import covey
from benchmarks.harness import peer
from benchmarks.quality import peers
from benchmarks.sweep import inputs
from benchmarks.sweep.cases import After, Case
from benchmarks.sweep.inputs import LARGE, MEDIUM, N_GROUPS, SMALL, Input, Sample, rotation
from benchmarks.sweep.quality import disagreement, label_cost
from benchmarks.sweep.trees import best_silhouette, floats, narrow
from benchmarks.umap import manifolds

K = 15
WIDE = Input(inputs.wide, MEDIUM)


def last_distance(sample: Sample, distances: np.ndarray) -> float:
    return float(distances[:, -1].mean())


def neighbours_case(rows: Input) -> Case:
    rivals = {"scikit-learn": lambda X: neighbors.NearestNeighbors(n_neighbors=K, n_jobs=-1).fit(X).kneighbors()[0]}
    if rows.kind not in (inputs.wide, inputs.sparse):
        rivals["SciPy's KDTree"] = lambda X: KDTree(X).query(X, K + 1, workers=-1 if len(X) > SMALL else 1)[0]
    return Case("kneighbors", "fit", rows, lambda X: covey.kneighbors(X, K)[0], rivals, last_distance)


def by_igraph(X: Any) -> np.ndarray:
    edges = neighbors.kneighbors_graph(X, K, n_jobs=-1 if len(X) > SMALL else 1).nonzero()
    graph = peer("igraph").Graph(len(X), np.c_[edges].tolist()).simplify()
    return np.array(graph.community_leiden("modularity").membership)


def spectral(module: Any, X: Any, **options: Any) -> np.ndarray:
    return module.SpectralClustering(N_GROUPS, affinity="nearest_neighbors", random_state=0, **options).fit_predict(X)


def distortion(sample: Sample, points: np.ndarray) -> float:
    """1 less the trustworthiness, among at most 2,000 rows."""
    step = len(points) // 2001 + 1
    return 1 - trustworthiness(sample.rows[::step], points[::step], n_neighbors=K)


def by_manifolds(X: Any) -> np.ndarray:
    return manifolds(np.ascontiguousarray(X, np.float32), seed=0)


def by_silhouette(X: Any) -> np.ndarray:
    return cluster.KMeans(best_silhouette(X), random_state=0).fit_predict(X)


def equal_sizes(estimator: Any, X: Any, **options: Any) -> np.ndarray:
    size = len(X) // N_GROUPS
    return estimator(N_GROUPS, size_min=size, size_max=size + 1, random_state=0, **options).fit_predict(X)


def by_a_sample(X: Any) -> np.ndarray:
    sample = X[np.random.default_rng(0).permutation(len(X))[:50_000]]
    return peers.genie(sample, N_GROUPS)[KDTree(sample).query(X, workers=-1)[1]]


def fits() -> Iterator[Case]:
    methods: dict[str, tuple[Callable[[Any], Any], dict[str, Any], Any, list[Input]]] = {
        "Leiden": (lambda X: covey.Leiden(random_state=0).fit_predict(X), {"igraph": by_igraph}, disagreement, [WIDE]),
        "SpectralClustering": (
            partial(spectral, covey),
            {f"scikit-learn, {name}": partial(spectral, cluster, eigen_solver=name) for name in ("amg", "lobpcg")},
            disagreement,
            [WIDE],
        ),
        "Genie": (
            lambda X: covey.Genie(N_GROUPS).fit_predict(X),
            {"genieclust": lambda X: peers.genie(floats(X), N_GROUPS)},
            disagreement,
            [narrow("Genie", LARGE)],
        ),
        "UMAP": (lambda X: covey.UMAP(random_state=0).fit_transform(X), {"manifolds-rs": by_manifolds}, distortion, []),
        "AutoCluster": (
            lambda X: covey.AutoCluster().fit_predict(X),
            {"scikit-learn, by silhouette": by_silhouette},
            disagreement,
            [WIDE, Input(inputs.heavy_tails, LARGE)],
        ),
        "ConstrainedKMeans": (
            partial(equal_sizes, covey.ConstrainedKMeans),
            {"k-means-constrained": lambda X: equal_sizes(peer("k_means_constrained").KMeansConstrained, X, n_init=1)},
            label_cost,
            [Input(inputs.heavy_tails, LARGE // 10)],
        ),
    }
    for name, (job, rivals, quality, others) in methods.items():
        for rows in (*rotation(name, [SMALL, MEDIUM]), *others):
            yield Case(name, "fit", rows, job, rivals, quality)


def applied(name: str, method: str, make: Callable[[], Any]) -> Case:
    """To ten times the rows that were fitted. A user's own way is a search for the nearest of those."""
    ours = After(lambda X: make().fit(X[:MEDIUM]), lambda model, X: getattr(model, method)(X))
    tree = After(lambda X: KDTree(X[:MEDIUM]), lambda tree, X: tree.query(X, workers=-1))
    rivals = {"SciPy's KDTree": tree} if method == "predict" else {}
    return Case(name, "predict" if rivals else "transform", Input(inputs.blobs, 10 * MEDIUM), ours, rivals)


CASES = [
    *map(neighbours_case, rotation("kneighbors", [SMALL, MEDIUM])),
    *map(neighbours_case, [WIDE, Input(inputs.sparse, MEDIUM // 2), narrow("kneighbors", LARGE)]),
    *fits(),
    Case(
        "SampledClustering of Genie",
        "fit",
        Input(inputs.sorted_rows, LARGE, 3),
        lambda X: covey.SampledClustering(covey.Genie(N_GROUPS)).fit_predict(X),
        {"genieclust, KDTree": by_a_sample},
        disagreement,
    ),
    applied("Leiden", "predict", covey.Leiden),
    applied("SpectralClustering", "predict", partial(covey.SpectralClustering, affinity="nearest_neighbors")),
    applied("Genie", "predict", partial(covey.Genie, N_GROUPS)),
    applied("AutoCluster", "predict", covey.AutoCluster),
    applied("ConstrainedKMeans", "predict", partial(covey.ConstrainedKMeans, balanced=True)),
    applied("UMAP", "transform", covey.UMAP),
]
