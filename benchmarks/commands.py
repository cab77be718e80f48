"""`covey predict`, `covey classify` and `covey image`: their quality, and what they cost."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_image

import covey
from benchmarks.harness import Settings, best_time, duration, print_table, print_verdict
from benchmarks.tables import agreement

TARGETS = {"online_shoppers_intention": "Revenue", "german_credit": "21", "wholesale_customers": "Channel"}


def command(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([sys.executable, "-m", "covey", *map(str, arguments)], capture_output=True, text=True)


def next_month(settings: Settings, out: Path) -> None:
    folder = settings.data / "customers"
    command("fit", folder / "customers.csv", "--out", out).check_returncode()
    predict = partial(command, "predict", out / "model.covey", "--out", out / "later.csv")
    seconds = best_time(lambda: predict(folder / "customers_next_month.csv").check_returncode())[0]
    labels = pl.read_csv(out / "later.csv").join(pl.read_csv(folder / "truth.csv"), "customer_id")
    score = agreement(labels["segment"].to_numpy() - 1, labels["cluster"].to_numpy())
    cents = predict(folder / "customers_cents.csv")
    is_stopped = cents.returncode == 2 and "annual_spend" in cents.stderr
    measured = f"ARI {score:.3f} in {duration(seconds)} from a model of {(out / 'model.covey').stat().st_size:,} bytes"
    measured += f", cents file {'stopped' if is_stopped else 'not stopped'}"
    print_verdict("covey predict", measured, "ARI 0.95, cents stopped", score >= 0.95 and is_stopped)


def classifiers(settings: Settings, out: Path) -> Iterator[list[Any]]:
    for name, target in TARGETS.items():
        command("classify", settings.data / "tables" / f"{name}.csv", "-t", target, "--out", out).check_returncode()
        found = json.loads((out / "summary.json").read_text())
        interval = " to ".join(f"{end:.1%}" for end in found["interval"])
        yield [name, found["n_held_out"], f"{found['accuracy']:.1%}", interval, f"{found['baseline']:.1%}"]


def by_covey(pixels: np.ndarray, k: int) -> np.ndarray:
    labels, palette = covey.reduce_colours(pixels, k)
    return palette[labels]


def by_scikit_learn(pixels: np.ndarray, k: int) -> np.ndarray:
    model = KMeans(k, random_state=0).fit(pixels.reshape(-1, 3).astype(np.float32))
    return model.cluster_centers_.round()[model.labels_].reshape(pixels.shape)


def by_pillow(pixels: np.ndarray, k: int, **settings: Any) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).quantize(k, **settings).convert("RGB"))


REDUCERS = {
    "covey": by_covey,
    "scikit-learn KMeans": by_scikit_learn,
    "Pillow, median cut": partial(by_pillow, method=Image.Quantize.MEDIANCUT),
    "Pillow, octree": partial(by_pillow, method=Image.Quantize.FASTOCTREE),
}


def palettes(settings: Settings) -> Iterator[list[Any]]:
    for name in "china.jpg", "flower.jpg":
        pixels = load_sample_image(name)
        for k in [16] if settings.quick else [16, 256]:
            timings = [best_time(partial(reducer, pixels, k), 0.3) for reducer in REDUCERS.values()]
            errors = [np.mean((reduced - pixels.astype(float)) ** 2) for _, reduced in timings]
            yield [name, k, *(f"{error:.1f}, {duration(each[0])}" for error, each in zip(errors, timings, strict=True))]


def run(settings: Settings) -> None:
    print_table("Colour reduction: mean squared error and time", ["photo", "k", *REDUCERS], palettes(settings))
    with tempfile.TemporaryDirectory() as scratch:
        columns = ["table", "held-out rows", "accuracy", "95% interval", "majority baseline"]
        print_table("covey classify", columns, classifiers(settings, Path(scratch)))
        next_month(settings, Path(scratch))
