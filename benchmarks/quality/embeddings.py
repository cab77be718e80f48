"""Rows with many features, after the manner of images, sentence embeddings and cells."""

import numpy as np

from benchmarks.quality.scenes import Rng, between, sizes_of

_WIDTH = 96


def _directions(rng: Rng, count: int, spectrum: np.ndarray) -> np.ndarray:
    vectors = rng.normal(size=(count, _WIDTH)) * spectrum
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _sheet(rng: Rng, n: int, spectrum: np.ndarray, dimension: int) -> np.ndarray:
    """A curved manifold of unit spread."""
    hidden = rng.normal(size=(n, dimension)) * np.arange(1, dimension + 1) ** -rng.uniform(0.2, 0.7)
    waves = np.sin(hidden @ rng.normal(size=(dimension, 30)) * rng.uniform(0.3, 0.7) + rng.uniform(0, 6, 30))
    X = waves @ _directions(rng, 30, spectrum)
    X -= X.mean(axis=0)
    return X / np.sqrt(X.var(axis=0).sum())


def embeddings(rng: Rng, has_groups: bool) -> tuple[np.ndarray, np.ndarray]:
    n = int(between(rng, 500, 5000))
    is_topics = rng.random() < 0.5
    k = int(between(rng, 2, min(100 if is_topics else 30, n / 35))) if is_topics or rng.random() < 0.5 else 10
    k = k if has_groups else 1
    spectrum = np.arange(1, _WIDTH + 1) ** -rng.uniform(*((0.1, 0.4) if is_topics else (0.35, 0.8)))
    # Classes come in families of near relatives.
    n_families = max(int(k * rng.uniform(0.25, 1)), 1)
    families = _directions(rng, n_families, spectrum)[rng.integers(n_families, size=k)] * between(rng, 0.2, 1.5)
    means = (families + _directions(rng, k, spectrum) * between(rng, 0.6, 1.3, (k, 1))) * between(rng, 0.25, 0.9)
    dimension = rng.integers(4, 16)
    noise = between(rng, 0.5, 1.5) if is_topics else between(rng, 0.15, 0.8)
    n_styles = between(rng, 1, 60 / k + 2) if has_groups else 1
    style = rng.uniform(0.2, 0.9)
    sizes = sizes_of(rng, n, k)
    parts = []
    for mean, size in zip(means, sizes, strict=True):
        styles = _directions(rng, rng.poisson(n_styles - 1) + 1, spectrum)
        styles -= styles.mean(axis=0)
        shares = rng.dirichlet(np.full(len(styles), 2))
        own = styles[rng.choice(len(styles), size, p=shares)] * style * rng.uniform(0.3, 1.3, (size, 1))
        parts.append(mean + (own + _sheet(rng, size, spectrum, dimension)) * between(rng, 0.55, 1))
    X = np.concatenate(parts)
    labels = np.repeat(np.arange(k), sizes)
    # Some rows lie between two classes, and a trait such as brightness runs through all of them.
    mixed = rng.beta(1, 2.5, (len(X), 1)) * (rng.random((len(X), 1)) < rng.uniform(0, 0.4))
    X += mixed * (X[rng.permutation(len(X))] - X)
    X += rng.uniform(0, 0.8) * _sheet(rng, len(X), spectrum, 3)
    X += noise * _directions(rng, len(X), spectrum**0.5) * between(rng, 0.7, 1.4, (len(X), 1))
    # Texts on one event, or pictures of one object, form small tight clumps within their class.
    for _ in range(int(len(X) * rng.uniform(0.01, 0.06)) * (rng.random() < (0.6 if is_topics else 0.2))):
        first = rng.integers(len(X))
        kin = np.flatnonzero(labels == labels[first])
        rows = rng.choice(kin, min(int(between(rng, 2, 50)), len(kin) // 8))
        X[rows] += rng.uniform(0.4, 0.7) * (X[first] - X[rows]) + rng.uniform(0, 0.6) * _directions(rng, 1, spectrum)
    X += rng.uniform(0, 2) * _directions(rng, 1, spectrum)
    return X / np.linalg.norm(X, axis=1, keepdims=True) if is_topics else X * between(
        rng, 0.75, 1.3, (len(X), 1)
    ), labels
