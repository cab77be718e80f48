"""Colour reduction and regions. A picture's pixels are the rows."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.cluster import KMeans

import covey
from benchmarks.commands import REDUCERS
from benchmarks.sweep.cases import After, Case, python
from benchmarks.sweep.inputs import LARGE, MEDIUM, SMALL, Input, Sample

K = 16


def picture(rng: np.random.Generator, n: int, d: int) -> Sample:
    """Soft patches of colour, with grain."""
    side = math.isqrt(n)
    patches = Image.fromarray(rng.integers(256, size=(7, 7, d), dtype=np.uint8)).resize((side, side))
    return Sample((patches + rng.normal(0, 4, (side, side, d))).clip(0, 255).astype(np.uint8), np.empty(0))


def squared_error(sample: Sample, painted: np.ndarray) -> float:
    return float(np.mean(np.square(painted - sample.rows.astype(np.float32))))


def painted(painting: Any) -> np.ndarray:
    return painting.palette[painting.labels]


def by_kmeans(pixels: np.ndarray, features: np.ndarray) -> np.ndarray:
    labels = KMeans(K, random_state=0).fit_predict(features.astype(np.float32))
    sums = np.column_stack([np.bincount(labels, channel) for channel in pixels.reshape(-1, 3).T])
    return (sums / np.bincount(labels)[:, None]).round()[labels].reshape(pixels.shape)


def regions_by_kmeans(pixels: np.ndarray) -> np.ndarray:
    lab = np.asarray(Image.fromarray(pixels).convert("LAB")).reshape(-1, 3)
    places = np.argwhere(np.ones(pixels.shape[:2])) * (15 / math.sqrt(len(lab) / K))
    return by_kmeans(pixels, np.c_[lab[:, 0] * (100 / 255), lab[:, 1:].view(np.int8), places])


def saved(pixels: np.ndarray) -> Path:
    Image.fromarray(pixels).save("photo.png", compress_level=1)
    return Path("photo.png")


IMAGE_SCRIPT = f"""
import sys, numpy as np
from PIL import Image
from sklearn.cluster import KMeans
pixels = np.asarray(Image.open(sys.argv[1]))
model = KMeans({K}, random_state=0).fit(pixels.reshape(-1, 3).astype(np.float32))
picture = Image.fromarray(model.labels_.reshape(pixels.shape[:2]).astype(np.uint8))
picture.putpalette(model.cluster_centers_.round().astype(np.uint8).tobytes())
picture.save("out.png")
"""
CASES = [
    *(
        Case(
            "reduce_colours",
            "fit",
            Input(picture, size, 3),
            lambda pixels: painted(covey.reduce_colours(pixels, K)),
            {
                "scikit-learn": lambda pixels: by_kmeans(pixels, pixels.reshape(-1, 3)),
                **{name: partial(REDUCERS[name], k=K) for name in ("Pillow, median cut", "Pillow, octree")},
            },
            squared_error,
        )
        for size in (SMALL, MEDIUM, LARGE)
    ),
    *(
        Case(
            "find_regions",
            "fit",
            Input(picture, size, 3),
            lambda pixels: painted(covey.find_regions(pixels, K)),
            {"scikit-learn": regions_by_kmeans},
            squared_error,
        )
        for size in (SMALL, MEDIUM, LARGE)
    ),
    Case(
        "covey image",
        "command",
        Input(picture, LARGE // 2, 3),
        After(saved, lambda path, _: python("-m", "covey", "image", path, "-k", K, "--out", "out.png")),
        {"a scikit-learn script": After(saved, lambda path, _: python("-c", IMAGE_SCRIPT, path))},
        lambda sample, _: squared_error(sample, np.asarray(Image.open("out.png").convert("RGB"))),
    ),
]
