"""Writes the files that every later release must open: `python tests/storage/old_files.py`.

It adds a file for each case that has none, and never replaces one. With `--release`, older versions do not count.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone

import covey
from covey.methods import METHODS
from covey.storage.archive import VERSION
from covey.storage.records import estimator_class
from covey.tables.example import example_table
from covey.tables.logs.example import example_log

HERE = Path(__file__).parent
ESTIMATORS = [name for name in covey.__all__ if estimator_class(name)]
CLASSES = np.arange(90) % 3
POINTS = np.random.default_rng(0).normal(size=(90, 2)) + 9 * np.c_[CLASSES, CLASSES == 1]
TOPICS = "parcel late courier", "invoice refund charge"
TEXTS = [f"my {TOPICS[i % 2]} ticket number{'abcdefg'[i % 7]} is open" for i in range(60)]


def fitted_on_points(name):
    model = getattr(covey, name)()
    wanted = {"n_clusters": 3, "n_components": 3, "random_state": 0, "eps": 2.0, "n_hidden": 4, "shape": (4, 4)}
    return model.set_params(**{key: wanted[key] for key in model.get_params() if key in wanted}).fit(POINTS, CLASSES)


def answers(model, rows):
    """Labels, or for an estimator that has none its transform."""
    return model.predict(rows) if hasattr(model, "predict") else model.transform(rows)


def cases():
    """A name, a fitted model and new rows."""
    for name in ESTIMATORS:
        rows = POINTS[:12] if name == "UMAP" else POINTS[:12].round(1)  # where it puts new rows depends on rounding
        yield name, fitted_on_points(name), rows.tolist()
    table = example_table(400)
    later = json.loads(example_table(12, seed=1).write_json())
    yield "Segmenter-customers", covey.Segmenter(k_range=range(3, 6)).fit(table), later
    lines = example_log(60).drop_nulls()
    some = json.loads(lines.filter(lines["customer_id"] < 10_004).write_json())
    yield "Segmenter-log", covey.Segmenter(3, by="customer_id").fit(lines).rename({0: "Lapsed"}), some
    yield "Segmenter-texts", covey.Segmenter(2, text="all").fit(TEXTS), TEXTS[:4]
    yield "TableClassifier-customers", covey.TableClassifier(covey.NetworkClassifier(4)).fit(table, "plan"), later
    mixed = [[1, "a"], [2, None], [101, "b"], [103, "b"]]
    yield "KPrototypes-mixed", covey.KPrototypes(2, search=covey.MemeticSearch(4), random_state=0).fit(mixed), mixed
    for search in covey.GeneticSearch(), covey.SwarmSearch(), covey.HybridSearch():
        model = covey.KMeans(3, search=search, random_state=np.random.default_rng(0)).fit(POINTS)
        yield f"KMeans-{type(search).__name__}", model, POINTS[:3].round(1).tolist()
    yield from metric_cases()
    yield from variant_cases()
    small = example_table(120)
    for method, row in METHODS.items():
        model = covey.Segmenter(3 if row.count_parameter else "auto", method=method, ignore="notes")
        yield f"Segmenter-{method}", model.fit(small), later
    yield "Segmenter-balanced", covey.Segmenter(3, balance_by="satisfaction", ignore="notes").fit(small), later
    yield "Segmenter-valleys", covey.Segmenter(3, method="kmodes").fit(POINTS), POINTS[:12].round(1).tolist()


def metric_cases():
    """Each way in which a model keeps its metric."""
    points = np.c_[POINTS, POINTS[::-1, :1] / 9][:45] + 1
    new_points = points[:12].round(1)
    mixed = [[x, None if at % 11 == 5 else y, "abc"[at % 3]] for at, (x, y) in enumerate(POINTS[:45].round(1).tolist())]
    inputs = {
        "gower": (mixed, mixed[:12]),
        "precomputed": (cdist(points, points), cdist(new_points, points).round(2).tolist()),
        "haversine": (points[:, :2] / 10, (new_points[:, :2] / 10).round(2).tolist()),
    }
    everywhere = "manhattan", "cosine", "pearson", "chebyshev", "gower", "precomputed"
    models = {
        covey.KMedoids(3, random_state=0): everywhere,
        covey.AgglomerativeClustering(3, linkage="average"): (*everywhere, "seuclidean", "mahalanobis"),
        covey.DivisiveClustering(3): ("gower", "mahalanobis"),
        covey.DBSCAN("auto"): (*everywhere, "haversine"),
        covey.HDBSCAN(): (*everywhere, "haversine"),
        covey.KMeans(3, random_state=0): ("cosine",),
    }
    for model, metrics in models.items():
        for metric in metrics:
            rows, new_rows = inputs.get(metric, (points, new_points.tolist()))
            yield f"{type(model).__name__}-{metric}", clone(model).set_params(metric=metric).fit(rows), new_rows


def variant_cases():
    """Settings under which a model keeps other arrays."""
    wide = np.c_[POINTS, POINTS[:, ::-1] ** 2 / 9]
    models = {
        **{kind: covey.GaussianMixture(3, covariance_type=kind) for kind in ("tied", "diag", "spherical")},
        "axes": covey.GridClustering(max_axes=2),
        "mirror": covey.SelfOrganizingMap((4, 4), topology="torus", lattice="hexagonal", mirror=True),
        "matching": covey.DBSCAN(0.3, min_samples=1, metric="matching"),
        "dice": covey.DBSCAN(0.1, min_samples=1, metric="dice"),
        "nan_euclidean": covey.DBSCAN(3, metric="nan_euclidean"),
        "minkowski": covey.DBSCAN(3, metric="minkowski", p=3),
        "seuclidean": covey.DBSCAN(metric="seuclidean", metric_params={"V": wide.var(axis=0)}),
        "mahalanobis": covey.HDBSCAN(metric="mahalanobis", metric_params={"VI": np.diag(1 / wide.var(axis=0))}),
    }
    for variant, model in models.items():
        yield f"{type(model).__name__}-{variant}", model.fit(wide), wide[:12].round(1).tolist()


def as_input(rows):
    return {key: [row[key] for row in rows] for key in rows[0]} if isinstance(rows[0], dict) else rows


if __name__ == "__main__":
    for name, model, rows in cases():
        path = HERE / f"version_{VERSION}" / f"{name}.covey"
        if not (path.exists() if "--release" in sys.argv else any(HERE.glob(f"version_*/{path.name}"))):
            covey.save(model, path)
            expected = {"rows": rows, "labels": answers(model, as_input(rows)).tolist()}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
