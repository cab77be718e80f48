"""Checking a `SelfOrganizingMap`'s parameters, and choosing those that are "auto"."""

import math
from typing import Any

import numpy as np
from sklearn.utils import check_array

from covey.core import validation as check
from covey.core.rows import FLOATS, is_plain
from covey.forks import check_frame
from covey.som.grid import LATTICES, TOPOLOGIES, Grid
from covey.som.training import BETAS, KNOTS, Schedule

MAX_UNITS = 2**20
MAX_SIDE = 4096
MAX_CELLS = 2**28
_MAX_EPOCHS = 10**7
_MAX_AUTOMATIC_UNITS = 2500
_UNITS_A_CLUSTER = 8
_BATCH_EPOCHS = 20
_FIT_STEPS_A_UNIT = 200
_STREAM_STEPS_A_UNIT = 50


def check_k(som: Any) -> int | None:
    if som.n_clusters is None or check.is_auto(som.n_clusters):
        return None
    return check.check_integer("n_clusters, unless it is 'auto' or None,", som.n_clusters, 1, MAX_UNITS)


def check_grid(som: Any, n_samples: float, d: int) -> Grid:
    topology = check.check_choice("topology", som.topology, TOPOLOGIES)
    lattice = check.check_choice("lattice", som.lattice, LATTICES)
    k = check_k(som) or 1
    needs_even_rows = lattice == "hexagonal" and topology != "plane"
    if check.is_auto(som.shape):
        side = round(math.sqrt(max(min(5 * math.sqrt(n_samples), _MAX_AUTOMATIC_UNITS), _UNITS_A_CLUSTER * k)))
        sides = [side + side % 2 * needs_even_rows, side]
    elif isinstance(som.shape, tuple | list | np.ndarray) and np.shape(som.shape) == (2,):
        sides = [check.check_integer("Each side of shape", side, 1, MAX_SIDE) for side in som.shape]
    else:
        raise ValueError(f"shape must be 'auto' or a pair (rows, columns), got {som.shape!r}.")
    grid = Grid(n_rows=sides[0], n_columns=sides[1], topology=topology, lattice=lattice)
    if needs_even_rows and grid.n_rows % 2:
        raise ValueError(f"A hexagonal {topology} needs an even number of rows for its edges to meet, got {sides[0]}.")
    if grid.size > min(MAX_UNITS, MAX_CELLS // d):
        limit = f"{MAX_UNITS:,} units, and {MAX_CELLS:,} units times features"
        raise ValueError(f"The map has {grid.size:,} units of {d:,} features, but the limits are {limit}.")
    if k > grid.size:
        raise ValueError(f"n_clusters={k} needs as many units, but the map has {grid.size}.")
    return grid


def check_schedule(som: Any, grid: Grid) -> Schedule:
    last = check.check_number("sigma_final", som.sigma_final)
    is_unordered = isinstance(som.init, str) and som.init != "pca"  # a narrower start often leaves it twisted
    automatic = max(max(grid.n_rows, grid.n_columns) / (2 if is_unordered else 4), last)
    first = check.check_auto_or(check.check_number, "sigma", som.sigma) or automatic
    if callable(som.beta):
        rates = np.array([som.beta(done) for done in KNOTS.tolist()], np.float64)
    else:
        beta = BETAS[check.check_choice("beta, unless it is a function,", som.beta, BETAS)]
        rates = check.check_number("learning_rate", som.learning_rate) * beta(KNOTS)
    if rates.shape != KNOTS.shape or not (rates.min() >= 0 and rates.max() <= 1):
        raise ValueError("learning_rate, and each rate that a beta function returns, must be a number from 0 to 1.")
    # A sigma below 1e-3 reaches no neighbour either.
    return Schedule(first_sigma=max(first, 1e-3), last_sigma=max(min(first, last), 1e-3), rates=rates)


def check_horizon(som: Any, grid: Grid) -> int:
    return _STREAM_STEPS_A_UNIT * grid.size if som.horizon is None else check.check_integer("horizon", som.horizon, 1)


def check_epochs(som: Any, grid: Grid, n_rows: int) -> int:
    if (n_epochs := check.check_auto_or(check.check_integer, "n_epochs", som.n_epochs, 0, _MAX_EPOCHS)) is not None:
        return n_epochs
    return math.ceil(_FIT_STEPS_A_UNIT * grid.size / n_rows) if som.training == "online" else _BATCH_EPOCHS


def as_codebook(name: str, units: Any, grid: Grid, d: int) -> np.ndarray:
    if np.shape(units) not in ((grid.size, d), (grid.n_rows, grid.n_columns, d)):
        raise ValueError(f"{name} has shape {np.shape(units)}, but (n_units, n_features) is {(grid.size, d)}.")
    units = np.reshape(units, (grid.size, d))
    if units.dtype.kind not in "fiubO":
        raise ValueError(f"{name} must hold numbers, not {units.dtype}.")
    if is_plain(units) and np.isfinite(units).all():
        return units
    check_frame(units)
    return check_array(units, dtype=list(FLOATS), order="C", input_name=name)
