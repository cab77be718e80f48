"""Model files, plots and the report. A plot's time includes writing it as a PNG."""

import io
import os
from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import dendrogram
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import covey
from benchmarks.sweep.cases import After, Case
from benchmarks.sweep.inputs import (
    LARGE,
    MEDIUM,
    N_GROUPS,
    SMALL,
    Input,
    blobs,
    duplicates,
    heavy_tails,
    integers,
    mixed,
    wide,
)


def kmeans(X: Any, kind: Any = None) -> Any:
    return (kind or covey.KMeans)(N_GROUPS, init=np.asarray(X[:N_GROUPS], float), max_iter=3).fit(X)


def dump(model: Any) -> str:
    """A pickle, which is as safe on the disk as `save` leaves its file. It has no checksum, and can run code."""
    with open("model.partial", "wb") as file:
        joblib.dump(model, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace("model.partial", "model.joblib")
    return "model.joblib"


def save(model: Any) -> str:
    covey.save(model, "model.covey")
    return "model.covey"


def plot(name: str, rows: Input, fit: Callable[[Any], Any], takes_rows: bool = False, **peers: Any) -> Case:
    def written(draw: Callable[[Any, Any], Figure]) -> After:
        return After(fit, lambda model, X: draw(model, X).savefig(io.BytesIO()))

    ours = written(lambda model, X: getattr(covey.plot, name)(model, *[X] * takes_rows))
    return Case(name, "plot", rows, ours, {peer: written(draw) for peer, draw in peers.items()})


def scatter(model: Any, X: Any) -> Figure:
    """As many rows as `segment_map` draws, on their principal components."""
    figure, step = Figure((7.2, 5)), max(len(X) // 3000, 1)
    figure.add_subplot().scatter(*PCA(2).fit_transform(X[::step]).T, c=model.labels_[::step], s=12, alpha=0.5)
    return figure


def scipy_dendrogram(tree: np.ndarray, X: Any) -> Figure:
    figure = Figure((7, 4.5))
    dendrogram(tree, 40, "lastp", ax=figure.add_subplot())
    return figure


def segmenter(X: Any) -> Any:
    return covey.Segmenter().fit(X)


def som(X: Any) -> Any:
    return covey.SelfOrganizingMap((20, 20), random_state=0).fit(X)


CASES = [
    *(
        case
        for rows in (Input(blobs, SMALL, container="pandas"), Input(wide, MEDIUM), Input(integers, LARGE))
        for case in (
            Case(
                "KMeans",
                "save",
                rows,
                After(kmeans, lambda model, _: save(model)),
                {"joblib": After(lambda X: kmeans(X, KMeans), lambda model, _: dump(model))},
            ),
            Case(
                "KMeans",
                "load",
                rows,
                After(lambda X: save(kmeans(X)), lambda path, _: covey.load(path)),
                {"joblib": After(lambda X: dump(kmeans(X, KMeans)), lambda path, _: joblib.load(path))},
            ),
        )
    ),
    Case(
        "Segmenter",
        "save",
        Input(mixed, MEDIUM),
        After(segmenter, lambda model, _: save(model)),
        {"joblib": After(segmenter, lambda model, _: dump(model))},
    ),
    Case(
        "Segmenter",
        "load",
        Input(mixed, MEDIUM),
        After(lambda X: save(segmenter(X)), lambda path, _: covey.load(path)),
        {"joblib": After(lambda X: dump(segmenter(X)), lambda path, _: joblib.load(path))},
    ),
    plot("segment_map", Input(heavy_tails, SMALL), kmeans, True, Matplotlib=scatter),
    plot("segment_map", Input(blobs, LARGE, container="pandas"), kmeans, True, Matplotlib=scatter),
    plot("segment_sizes", Input(mixed, MEDIUM), segmenter, True),
    plot("segment_profiles", Input(wide, MEDIUM), kmeans, True),
    plot("k_evidence", Input(blobs, SMALL), covey.choose_k),
    plot("dendrogram", Input(duplicates, MEDIUM, 2), lambda X: covey.linkage(X, "ward"), SciPy=scipy_dendrogram),
    plot("condensed_tree", Input(heavy_tails, MEDIUM, 2), lambda X: covey.HDBSCAN().fit(X)),
    plot("certainty", Input(blobs, LARGE), lambda X: covey.FuzzyCMeans(N_GROUPS).fit(X[:200]).predict_proba(X)),
    plot("u_matrix", Input(blobs, SMALL), som),
    plot("hit_map", Input(integers, MEDIUM), som, True),
    plot("component_planes", Input(blobs, SMALL), som),
    plot("error_curves", Input(mixed, SMALL), lambda X: covey.TableClassifier().fit(X, "c0")),
    plot("convergence", Input(blobs, SMALL), lambda X: covey.compare(X, None, N_GROUPS, n_runs=3, max_evaluations=10)),
    *(
        Case("write_report", "plot", rows, After(fit, lambda model, X: covey.write_report(model, X, "report.html")))
        for rows, fit in [
            (Input(mixed, SMALL), segmenter),
            (Input(mixed, LARGE), segmenter),
            (Input(wide, MEDIUM), kmeans),
        ]
    ),
]
