"""A map's first codebook."""

import numpy as np

from covey.som.grid import NEVER_ROUND, Grid
from covey.som.rows import MapRows

STARTS = "pca", "random", "sample"
_SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 200_000
_SPARE_AXES, _POWER_STEPS = 4, 4


def starting_codebook(rows: MapRows, grid: Grid, name: str, rng: np.random.Generator) -> np.ndarray:
    """The plane of most variance, random rows, or random directions at the rows' typical distance from their mean."""
    if name == "sample":
        picks = rng.choice(len(rows.X), grid.size, grid.size > len(rows.X), rows.weights / rows.weights.sum())
        return np.where(np.isnan(rows.X[picks]), rows.origin, rows.X[picks])
    offsets, weights = rows.sample(max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // rows.X.shape[1]), 256))
    shares = (weights / weights.sum())[:, None]
    offsets -= rows.origin
    mean = (shares * offsets).sum(axis=0)
    offsets -= mean
    unit = np.abs(offsets).max() or 1.0
    offsets *= np.sqrt(shares) / unit
    if name == "random":
        directions = rng.uniform(-1, 1, (grid.size, len(mean)))
        spread = directions * np.sqrt(np.square(offsets).sum() / np.square(directions).sum(axis=1, keepdims=True))
    else:
        coordinates = _coordinates(grid)
        axes = _principal_axes(offsets, coordinates.shape[1])
        spread = _product(coordinates[:, : len(axes)], axes)
    return rows.origin + (mean + unit * spread)


def _coordinates(grid: Grid) -> np.ndarray:
    """The units along each side, the longer first, with a variance of 1. A side that wraps is a circle."""
    sides = sorted(zip(grid.positions().T, grid.periods, strict=True), key=lambda side: -np.ptp(side[0]))
    lines = []
    for along, period in sides:
        angles = 2 * np.pi * along / period
        lines += [along - along.mean()] if period == NEVER_ROUND else [np.cos(angles), np.sin(angles)]
    return np.column_stack([line / max(line.std(), 0.5) for line in lines])


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ab,bc->ac", left, right)  # BLAS would round by its thread count, and leave threads spinning


def _principal_axes(offsets: np.ndarray, count: int) -> np.ndarray:
    """Each as long as its deviation, by subspace iteration (Halko, Martinsson and Tropp, 2011)."""
    d, columns = offsets.shape[1], np.ascontiguousarray(offsets.T)
    basis = np.eye(d)
    if d > count + _SPARE_AXES:
        basis = np.random.default_rng(0).standard_normal((count + _SPARE_AXES, d))
        for _ in range(_POWER_STEPS):
            basis = np.linalg.qr(_product(_product(basis, columns), offsets).T).Q.T
    scores = _product(basis, columns)
    variances, turns = np.linalg.eigh(_product(scores, scores.T))
    axes = _product((turns * np.sqrt(variances.clip(0))).T, basis)[::-1][:count]
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
