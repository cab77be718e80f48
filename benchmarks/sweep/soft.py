"""Mixtures, fuzzy c-means, medoids, medians, modes, prototypes, Gower's distance and the map, each by its defaults."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin, pairwise_distances_argmin_min
from sklearn.mixture import GaussianMixture

import covey
from benchmarks import categories, fuzzy, mixtures, som
from benchmarks.harness import peer
from benchmarks.sweep import inputs
from benchmarks.sweep.cases import After, Case, Job
from benchmarks.sweep.inputs import LARGE, MEDIUM, SMALL, Input, Sample, rotation
from benchmarks.sweep.quality import as_given, disagreement

K = inputs.N_GROUPS
SIDE = 20
SIZES = SMALL, MEDIUM, LARGE
SCORED_ROWS = 20_000


def floats(X: Any) -> np.ndarray:
    X = np.asarray(X)
    return X if X.dtype.kind == "f" else X.astype(float)


def few(X: Any) -> Any:
    """Rows enough to fit a model that is then applied to them all."""
    return X[:: len(X) // 2000 + 1]


def scored(sample: Sample) -> Any:
    return sample.rows[:: len(sample.groups) // (SCORED_ROWS + 1) + 1]


def applying(method: str, build: Callable[[], Any]) -> Job:
    return After(lambda X: build().fit(few(X)), lambda model, X: getattr(model, method)(X))


def ours(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: getattr(covey, name)(K, random_state=0, **options)


# Gaussian mixtures


def their_mixture(**options: Any) -> GaussianMixture:
    return GaussianMixture(K, random_state=0, **options)


def surprise(sample: Sample, model: Any) -> float:
    return -mixtures.likelihood(scored(sample), model.weights_, model.means_, model.covariances_)


def mixture_fit(rows: Input, kind: str) -> Case:
    return Case(
        f"GaussianMixture ({kind})",
        "fit",
        rows,
        lambda X: ours("GaussianMixture", covariance_type=kind)().fit(X),
        {"scikit-learn": lambda X: their_mixture(covariance_type=kind).fit(X)},
        surprise,
    )


def mixture_use(operation: Any, method: str, rows: Input) -> Case:
    peers = {"scikit-learn": applying(method, their_mixture)}
    quality = {"predict": disagreement, "score": lambda sample, score: -score}.get(method)
    return Case("GaussianMixture", operation, rows, applying(method, ours("GaussianMixture")), peers, quality)


# Fuzzy c-means. The peer is given the m that covey chooses, and the tolerance of its own examples.


def chosen_m(X: Any) -> float:
    return ours("FuzzyCMeans", max_iter=1)().fit(X).m_


def cmeans(m: float, X: Any) -> tuple[np.ndarray, float]:
    return peer("skfuzzy").cmeans(floats(X).T, K, m, error=0.005, maxiter=1000, seed=0)[0], m


def fuzzy_fit(rows: Input) -> Case:
    def fit(X: Any) -> tuple[np.ndarray, float]:
        model = ours("FuzzyCMeans")().fit(X)
        return model.cluster_centers_, model.m_

    peers = {"scikit-fuzzy": After(chosen_m, cmeans)}
    return Case("FuzzyCMeans", "fit", rows, fit, peers, lambda sample, found: fuzzy.cost(scored(sample), *found))


def fuzzy_transform(rows: Input) -> Case:
    def memberships(found: tuple[np.ndarray, float], X: Any) -> np.ndarray:
        return peer("skfuzzy").cmeans_predict(floats(X).T, *found, error=0.005, maxiter=1, seed=0)[0]

    peers = {"scikit-fuzzy": After(lambda X: cmeans(2, few(X)), memberships)}
    return Case("FuzzyCMeans", "transform", rows, applying("transform", ours("FuzzyCMeans", m=2)), peers)


# Medoids and medians


def mean_distance(metric: str) -> Callable[[Sample, np.ndarray], float]:
    def measure(sample: Sample, centres: Any) -> float:
        rows, centres = scored(sample).astype(float), np.asarray(centres, float)
        return float(pairwise_distances_argmin_min(rows, centres, metric=metric)[1].mean())

    return measure


def fasterpam(X: Any) -> np.ndarray:
    X = floats(X)
    return X[peer("kmedoids").fasterpam(pairwise_distances(X).T, K, random_state=0).medoids]


def one_batch_pam(X: Any) -> np.ndarray:
    X = np.ascontiguousarray(X, np.float32)
    return X[peer("onebatch").OneBatchPAM(K, random_state=0).fit(X).medoid_indices_]


def pyclustering_medians(X: Any) -> list[list[float]]:
    metrics, X = peer("pyclustering.utils.metric"), floats(X)
    start = peer("pyclustering.cluster.center_initializer").random_center_initializer(X, K, random_state=0).initialize()
    metric = metrics.distance_metric(metrics.type_metric.MANHATTAN)
    return peer("pyclustering.cluster.kmedians").kmedians(X, start, metric=metric).process().get_medians()


def centres_fit(name: str, metric: str, rows: Input, peers: dict[str, Job]) -> Case:
    return Case(name, "fit", rows, lambda X: ours(name)().fit(X).cluster_centers_, peers, mean_distance(metric))


def centres_use(name: str, metric: str, operation: Any, rows: Input) -> Case:
    measure = {"predict": pairwise_distances_argmin, "transform": pairwise_distances}[operation]
    theirs = After(lambda X: ours(name)().fit(few(X)).cluster_centers_, lambda C, X: measure(X, C, metric=metric))
    return Case(name, operation, rows, applying(operation, ours(name)), {"scikit-learn": theirs})


def precomputed_fit(rows: Input) -> Case:
    return Case(
        "KMedoids (precomputed)",
        "fit",
        rows,
        After(pairwise_distances, lambda D, X: X[ours("KMedoids", metric="precomputed")().fit(D).medoid_indices_]),
        {
            "kmedoids": After(
                pairwise_distances, lambda D, X: X[peer("kmedoids").fasterpam(D.T, K, random_state=0).medoids]
            )
        },
        mean_distance("euclidean"),
    )


# Categories. Peers that need codes get them outside their time.


def coded(X: Any) -> np.ndarray:
    """The numbers, and then the categories' codes."""
    table = X if isinstance(X, pl.DataFrame) else pl.from_pandas(X)
    codes = categories.codes_of(table.select(pl.col(pl.String)))
    return np.c_[table.select(pl.col(pl.Float64)).to_numpy(), codes].copy() if codes.shape != table.shape else codes


def fudge(X: Any) -> Any:
    model = peer("kluster_fudge").KModes(K, n_init=1, random_state=0)
    model.fit(X)
    return model


def faster_modes(codes: np.ndarray, X: Any) -> np.ndarray:
    model = peer("FasterKModes").FasterKModes(K, n_init=1, print_log=False, use_simd=True, random_state=0)
    model.fit(codes)
    return model.predict(codes)


def faster_prototypes(table: np.ndarray, X: Any) -> Any:
    half = table.shape[1] // 2
    model = peer("FasterKModes").FasterKPrototypes(K, print_log=False, random_state=0)
    model.fit(table, list(range(half, 2 * half)))
    return model


def modes_fit(rows: Input) -> Case:
    peers = {"kluster-fudge": lambda X: fudge(X).labels, "fasterkmodes": After(coded, faster_modes)}
    return Case("KModes", "fit", rows, lambda X: ours("KModes")().fit(X).labels_, peers, disagreement)


def modes_predict(rows: Input) -> Case:
    theirs = After(lambda X: fudge(few(X)), lambda model, X: model.predict(X))
    return Case("KModes", "predict", rows, applying("predict", ours("KModes")), {"kluster-fudge": theirs}, disagreement)


def prototypes_fit(rows: Input) -> Case:
    peers = {"fasterkmodes": After(coded, faster_prototypes)}
    return Case("KPrototypes", "fit", rows, lambda X: ours("KPrototypes")().fit(X), peers)


def gower(rows: Input) -> Case:
    def theirs(table: Any, X: Any) -> float:
        return (
            peer("gower").gower_matrix(table, cat_features=np.arange(table.shape[1]) >= table.shape[1] // 2)[0].mean()
        )

    peers = {"gower": After(coded, theirs)}
    return Case("gower_distances", "transform", rows, lambda X: covey.gower_distances(X)[0].mean(), peers, as_given)


# The map


def our_map(**options: Any) -> Any:
    return covey.SelfOrganizingMap((SIDE, SIDE), random_state=0, **options)


def fastersom(X: Any) -> Any:
    return peer("fastersom").SOM(SIDE, SIDE, device="cpu").fit(np.ascontiguousarray(X, np.float32))


def quantisation_error(sample: Sample, codebook: np.ndarray) -> float:
    return som.errors(sample.rows, codebook, SIDE)[0]


def map_fit(rows: Input) -> Case:
    peers = {"fastersom": lambda X: fastersom(X).weights_}
    return Case("SelfOrganizingMap", "fit", rows, lambda X: our_map().fit(X).codebook_, peers, quantisation_error)


def map_use(operation: Any, rows: Input) -> Case:
    theirs = After(lambda X: fastersom(few(X)), lambda model, X: getattr(model, operation)(np.asarray(X, np.float32)))
    return Case("SelfOrganizingMap", operation, rows, applying(operation, our_map), {"fastersom": theirs})


FRAMES: list[inputs.Container] = ["pandas", "polars"]
CASES = [
    *(mixture_fit(rows, "full") for rows in rotation("GaussianMixture fit", SIZES)),
    *(mixture_fit(rows, "diag") for rows in [Input(inputs.heavy_tails, SMALL), Input(inputs.wide, MEDIUM)]),
    *(mixture_use("predict", "predict", rows) for rows in rotation("mixture predict", [SMALL, LARGE])),
    *(mixture_use("transform", "predict_proba", rows) for rows in rotation("GaussianMixture proba", [MEDIUM])),
    *(mixture_use("score", "score", rows) for rows in rotation("GaussianMixture score", [MEDIUM])),
    *map(fuzzy_fit, rotation("FuzzyCMeans fit", SIZES)),
    *map(fuzzy_transform, rotation("FuzzyCMeans transform", [SMALL, MEDIUM])),
    *(centres_fit("KMedoids", "euclidean", rows, {"kmedoids": fasterpam}) for rows in rotation("PAM", [SMALL, 2000])),
    *(centres_fit("KMedoids", "euclidean", rows, {"onebatch": one_batch_pam}) for rows in rotation("PAM", SIZES[1:])),
    *(precomputed_fit(Input(inputs.heavy_tails, n_rows)) for n_rows in (SMALL, 2000)),
    *(centres_use("KMedoids", "euclidean", "predict", rows) for rows in rotation("KMedoids predict", [SMALL, LARGE])),
    *(centres_use("KMedoids", "euclidean", "transform", rows) for rows in rotation("KMedoids transform", [MEDIUM])),
    *(
        centres_fit("KMedians", "manhattan", rows, {"pyclustering": pyclustering_medians})
        for rows in rotation("KMedians fit", SIZES)
    ),
    *(centres_use("KMedians", "manhattan", "predict", rows) for rows in rotation("KMedians predict", [SMALL, LARGE])),
    *(centres_use("KMedians", "manhattan", "transform", rows) for rows in rotation("KMedians transform", [MEDIUM])),
    *map(modes_fit, rotation("KModes fit", SIZES, [inputs.categories], FRAMES)),
    *map(modes_predict, rotation("KModes predict", SIZES[:2], [inputs.categories], FRAMES)),
    *map(prototypes_fit, rotation("KPrototypes fit", SIZES, [inputs.mixed], FRAMES)),
    *map(gower, rotation("gower_distances", [SMALL, 2000], [inputs.mixed], FRAMES)),
    *map(map_fit, rotation("SelfOrganizingMap fit", SIZES)),
    *(map_use("predict", rows) for rows in rotation("SelfOrganizingMap predict", [SMALL, LARGE])),
    *(map_use("transform", rows) for rows in rotation("SelfOrganizingMap transform", [MEDIUM])),
]
