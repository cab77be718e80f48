"""Tables of measurements and answers: groups in a few hidden traits, seen through skew, rounding and idle columns."""

import numpy as np
import polars as pl
from scipy.spatial.distance import pdist

from benchmarks.quality.records import LEVELS
from benchmarks.quality.scenes import Rng, between, sizes_of


def _means(rng: Rng, k: int, d: int) -> np.ndarray:
    """In units of the least distance between two of them, or of a typical one."""
    if k == 1:
        return np.zeros((1, d))
    layout = rng.choice(["free", "ordered", "own columns"], p=[0.55, 0.25, 0.2])
    if layout == "own columns":
        means = (rng.random((k, d)) < max(1 / k, 0.2)) * rng.uniform(0.5, 1, (k, d)) + 0.15 * rng.normal(size=(k, d))
    else:
        means = rng.normal(size=(k, d)) * rng.random(d) ** rng.uniform(0, 1.5)
    if layout == "ordered":
        steps = rng.uniform(0.6, 1.6, k).cumsum()
        means = 0.4 * means + np.outer(steps, rng.choice([-1, 1, 1, 1], d) * rng.uniform(0.4, 1.2, d))
    distances = pdist(means)
    return means / np.quantile(distances, rng.choice([0, 0.2]))


def _scores(rng: Rng, labels: np.ndarray, d: int) -> np.ndarray:
    n = len(labels)
    k = labels.max() + 1
    n_factors = rng.choice([0, 1, 1, 2, 3, min(d // 3, 8)])
    loadings = rng.normal(size=(n_factors, d)) * between(rng, 0.3, 1.5, (n_factors, 1))
    if rng.random() < 0.3 and n_factors:  # Each column measures one trait.
        loadings = 2 * loadings * (rng.integers(n_factors, size=d) == np.arange(n_factors)[:, None])
    if rng.random() < 0.25 and n_factors:  # Size, which all columns share.
        loadings[0] = between(rng, 0.7, 5) * rng.uniform(0.7, 1.2, d)
    means = _means(rng, k, d) * between(rng, 3, 10)
    if n_factors and rng.random() < 0.5:  # The groups differ in the traits too.
        means += rng.normal(size=(k, n_factors)) @ loadings * between(rng, 0.5, 2)
    unlike = rng.choice([0.0, 0.15, 0.3, 0.5])
    lumpiness = rng.uniform(1.5, 4) * (k > 1 and rng.random() < 0.45)  # A real class is seldom one smooth cloud.
    scores = np.empty((n, d))
    for label in range(k):
        size = np.count_nonzero(labels == label)
        own = loadings + unlike * rng.normal(size=loadings.shape)
        factors = rng.normal(size=(size, n_factors))
        factors += unlike * rng.random(n_factors) * (factors**2 - 1)
        noise = rng.normal(size=(size, d)) * np.exp(unlike * rng.normal(size=d))
        kinds = rng.normal(size=(rng.integers(1, 4), d)) * lumpiness / np.sqrt(2 * d)
        noise += (kinds - kinds.mean(axis=0))[rng.choice(len(kinds), size, p=rng.dirichlet(np.full(len(kinds), 2)))]
        scores[labels == label] = means[label] + (factors @ own + noise) * np.exp(0.6 * unlike * rng.normal())
    if rng.random() < 0.35:
        centres = np.array([scores[labels == label].mean(axis=0) for label in range(k)])[labels]
        freedom = rng.uniform(4, 12)
        scores = centres + (scores - centres) / np.sqrt(rng.chisquare(freedom, (n, rng.choice([1, d]))) / freedom)
    return scores


def _column(rng: Rng, kind: str, score: np.ndarray, other: np.ndarray) -> np.ndarray:
    spread = score.std()
    score = np.clip((score - score.mean()) / spread, -8, 8)
    match kind:
        case "normal":
            return np.round(score + rng.uniform(3, 10), rng.choice([1, 2, 3]))
        case "amount":
            return np.round(np.exp(between(rng, 0.2, 1.4) * score), 3)
        case "sparse":
            return np.round(np.expm1(rng.uniform(0.3, 1) * np.maximum(score + rng.uniform(-1, 0.7), 0)), 3)
        case "count":
            return np.floor(np.exp(rng.uniform(0, 2.5) + 0.7 * score))
        case "share":
            return np.round(1 / (1 + np.exp(rng.normal() - rng.uniform(0.7, 2) * score)), 3)
        case "rating":
            return np.clip(np.round(rng.uniform(0.5, 3.5) + 1.3 * score), 1, 5)
        case "flag":
            return (score > rng.uniform(-0.9, 0.9)).astype(float)
    angles = rng.uniform(0, 6) + np.linspace(0, 2 * np.pi, rng.integers(3, 7), endpoint=False)
    pulls = np.outer(score, np.cos(angles)) + np.outer(other / other.std(), np.sin(angles))
    return LEVELS[(pulls + rng.gumbel(size=pulls.shape) * rng.uniform(0.1, 0.8)).argmax(axis=1)]


_STYLES = {
    "normal": 0.2,
    "normal normal amount": 0.2,
    "amount": 0.08,
    "normal amount amount sparse share count": 0.12,
    "normal amount count rating flag flag category": 0.18,
    "amount sparse count flag category category": 0.06,
    "rating": 0.06,
    "flag": 0.05,
    "flag category rating": 0.05,
}


def measurements(rng: Rng, has_groups: bool) -> tuple[pl.DataFrame, np.ndarray]:
    n = int(between(rng, 80, rng.choice([700, 2000])))
    k = min(rng.choice([2, 3, 4, 5, 6, 7, 8, 11], p=[0.31, 0.26, 0.13, 0.09, 0.08, 0.07, 0.04, 0.02]), n // 14)
    k = k if has_groups else 1
    labels = np.repeat(np.arange(k), sizes_of(rng, n, k, 5))
    n = len(labels)
    kinds = rng.choice(list(_STYLES), p=list(_STYLES.values())).split()
    d = int(between(rng, 3, 40)) + 5 * ("normal" not in kinds and "amount" not in kinds)
    scores = _scores(rng, labels, d)
    if rng.random() < 0.45:
        n_idle = int(between(rng, 1, 1.5 * d))
        idle = _scores(rng, np.zeros(n, int), n_idle) if rng.random() < 0.3 else rng.normal(size=(n, n_idle))
        scores = np.c_[scores, idle]
    units = rng.choice([1, 4, 1000])
    columns = {}
    for place, score in enumerate(scores.T):
        kind = rng.choice(kinds)
        other = scores[:, rng.integers(d)] if place < d else rng.normal(size=n)
        values = _column(rng, kind, score, other)
        if kind in ("normal", "amount", "sparse"):
            values = values * between(rng, 1, units) * (score.std() if units == 1 else 1)
        columns[f"measure_{place}"] = values
        # Two columns that mostly restate each other fall into clumps, which are no groups.
        if rng.random() < 0.04:
            echo = score + between(rng, 0.05, 0.5) * score.std() * rng.normal(size=n)
            columns[f"echo_{place}"] = _column(rng, rng.choice(kinds), echo, other)
    return pl.DataFrame(columns), labels
