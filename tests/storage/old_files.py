"""Writes the files that every later release must open: `python tests/storage/old_files.py`.

It adds a file for each case that has none, and never replaces one.
"""

import json
from pathlib import Path

import numpy as np

import covey
from covey.storage.archive import VERSION
from covey.storage.classes import estimator_class
from covey.tables.example import example_table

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


def cases():
    """A name, a fitted model and new rows."""
    for name in ESTIMATORS:
        yield name, fitted_on_points(name), POINTS[:12].round(1).tolist()
    table = example_table(400)
    later = json.loads(example_table(12, seed=1).write_json())
    yield "Segmenter-customers", covey.Segmenter(k_range=range(3, 6)).fit(table), later
    yield "Segmenter-texts", covey.Segmenter(2, text="all").fit(TEXTS), TEXTS[:4]
    yield "TableClassifier-customers", covey.TableClassifier(covey.NetworkClassifier(4)).fit(table, "plan"), later
    mixed = [[1, "a"], [2, None], [101, "b"], [103, "b"]]
    yield "KPrototypes-mixed", covey.KPrototypes(2, search=covey.MemeticSearch(4), random_state=0).fit(mixed), mixed
    for search in covey.GeneticSearch(), covey.SwarmSearch(), covey.HybridSearch():
        model = covey.KMeans(3, search=search, random_state=np.random.default_rng(0)).fit(POINTS)
        yield f"KMeans-{type(search).__name__}", model, POINTS[:3].round(1).tolist()


def as_input(rows):
    return {key: [row[key] for row in rows] for key in rows[0]} if isinstance(rows[0], dict) else rows


if __name__ == "__main__":
    for name, model, rows in cases():
        path = HERE / f"version_{VERSION}" / f"{name}.covey"
        if not path.exists():
            covey.save(model, path)
            expected = {"rows": rows, "labels": model.predict(as_input(rows)).tolist()}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
