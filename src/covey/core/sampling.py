"""Samples of rows: uniform ones, weighted draws, and coresets.

A coreset is a weighted sample on which any set of centres costs about what it does on all rows. These are built by
importance sampling, after Bachem, Lucic and Krause (Scalable k-means clustering via lightweight coresets, 2018).
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.jit import simd
from covey.jit.compiler import helper, kernel

N_PILOT_CENTRES = 32  # enough to show which rows are far from the rest
_MAX_CAPPINGS = 30
_LANES = 16
_BLOCK = 64


def uniform_rows(n_rows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """The sorted indices of `size` different rows, or of all rows if they are no more."""
    return np.arange(n_rows) if n_rows <= size else np.sort(rng.choice(n_rows, size, replace=False))


@functools.lru_cache(16)
def _scattered_shares(size: int) -> np.ndarray:
    return (np.arange(size) + np.random.default_rng(0).random(size)) / size


def scattered_rows(n_rows: int, size: int) -> np.ndarray | slice:
    """A stratified sample that is the same every time: a row from each of `size` equal stretches, or all rows.

    Every n-th row would be one kind of row wherever the kinds take turns.
    """
    return slice(None) if n_rows <= size else (_scattered_shares(size) * n_rows).astype(np.intp)


@helper
def _weighted_sum(weights: np.ndarray, scores: np.ndarray, start: int, stop: int) -> float:
    total = simd.splat(0, np.float64, _LANES)
    for i in range(start, stop, _LANES):
        score = simd.convert(simd.load_clipped(scores, i, _LANES), np.float64)
        total = simd.fma(score, simd.load_clipped(weights, i, _LANES), total)
    return simd.sum_of(total)


@kernel
def draw_rows(weights: np.ndarray, scores: np.ndarray, quantiles: np.ndarray, out: np.ndarray) -> None:
    """Find the rows at the ascending `quantiles` of the weighted scores. If all are zero, every draw is row 0."""
    n = len(scores)
    total = _weighted_sum(weights, scores, 0, n)
    passed = 0.0
    n_drawn = 0
    last = 0
    for start in range(0, n, _BLOCK):
        stop = min(start + _BLOCK, n)
        after = passed + _weighted_sum(weights, scores, start, stop)
        if n_drawn < len(out) and quantiles[n_drawn] * total < after:
            for i in range(start, stop):
                passed += weights[i] * scores[i]
                while n_drawn < len(out) and quantiles[n_drawn] * total < passed:
                    out[n_drawn] = last = i
                    n_drawn += 1
        passed = after
    for at in range(n_drawn, len(out)):
        out[at] = last


def draw_indices(weights: np.ndarray, scores: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw rows independently, in proportion to weight times score."""
    indices = np.empty(count, np.intp)
    quantiles = rng.random(count)
    order = quantiles.argsort()
    draw_rows(weights, scores, quantiles[order], indices)
    return indices[order.argsort()]


def systematic_quantiles(count: int, rng: np.random.Generator) -> np.ndarray:
    return (np.arange(count) + rng.random()) / count


def capped(masses: Any, count: int) -> tuple[Any, int]:
    """Clip an array or a tensor until no entry is due much more than one of `count` draws. Also count the rounds."""
    step = np.inf
    for n_rounds in range(1, _MAX_CAPPINGS + 1):
        earlier = step
        step = float(masses.sum()) / count
        if step >= 0.8 * earlier or masses.max() <= step:
            return masses, n_rounds
        masses = masses.clip(max=step)
    return masses, _MAX_CAPPINGS


def importance_sample(
    weights: np.ndarray, distances: np.ndarray | None, size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of about `size` rows, and their weights over their probabilities, which make sums unbiased.

    Equal parts of the sample go by count, by weight and by weighted distance, so no heavy row or far group is lost.
    """
    probabilities = weights / weights.sum()
    n_parts = 2
    if distances is not None and (mean_distance := np.einsum("i,i->", probabilities, distances)) > 0:
        masses = probabilities * distances
        masses /= mean_distance
        probabilities += masses
        n_parts += 1
    probabilities += 1 / len(weights)
    probabilities *= size / n_parts
    indices = np.flatnonzero(rng.random(len(weights)) < probabilities)
    return indices, weights[indices] / np.minimum(probabilities[indices], 1)


def sensitivity_sample(
    weights: np.ndarray, labels: np.ndarray, distances: np.ndarray, size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As `importance_sample`, but the rows of small clusters are favoured as much as far rows."""
    shares = weights / weights.max()
    masses = np.bincount(labels, shares)
    cost = np.einsum("i,i->", shares, distances) or 1
    return importance_sample(weights, distances / cost + 1 / (np.count_nonzero(masses) * masses[labels]), size, rng)


def coreset(
    distances_to: Callable[[np.ndarray], np.ndarray], weights: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """An `importance_sample` by each row's distance to its nearest pilot centre: `distances_to(pilots' indices)`."""
    pilots = draw_indices(weights, np.ones(len(weights)), N_PILOT_CENTRES, rng)
    return importance_sample(weights, distances_to(pilots), size, rng)


def priority_sample(weights: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Exactly `size` rows, or all, with weights that keep their total (Duffield, Lund and Thorup, 2007)."""
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    priorities = weights / (1 - rng.random(len(weights)))
    order = np.argpartition(-priorities, size)
    rows = np.sort(order[:size])
    raised = np.maximum(weights[rows], priorities[order[size]])
    return rows, raised * (weights.sum() / raised.sum())
