"""Lloyd's algorithm (Least squares quantization in PCM, 1982), written once for every kind of `Run`."""

import math
from collections.abc import Callable

import numpy as np

from covey.lloyd.protocol import Run


def _never() -> bool:
    return False


def _refill(run: Run, cost_at_last_refill: float) -> float | None:
    """Move empty clusters to the farthest rows and return the cost before, or None if that is no longer helping.

    It stops helping when there are fewer distinct rows than clusters.
    """
    cost = run.measure()
    empty = np.flatnonzero(run.sizes == 0)
    rows = run.farthest(len(empty))
    if not len(rows) or cost >= cost_at_last_refill:
        return None
    run.relocate(empty[: len(rows)], rows)
    return cost


def iterate(run: Run, max_iter: int, tolerance: float, out_of_time: Callable[[], bool] = _never) -> int:
    """Step until the centres converge, and return the number of steps. The labels may lag a step behind."""
    n_iter = 0
    cost = math.inf
    while n_iter < max_iter and not out_of_time():
        steps = run.step(max_iter - n_iter, tolerance)
        n_iter += steps.n_steps
        if steps.n_empty and (refilled := _refill(run, cost)) is not None:
            cost = refilled
        elif steps.settled:
            break
    return n_iter


def lloyd(run: Run, max_iter: int, tolerance: float, out_of_time: Callable[[], bool] = _never) -> int:
    """As `iterate`, and then give every row its nearest centre, and every centre a row."""
    n_iter = iterate(run, max_iter, tolerance, out_of_time)
    cost = math.inf
    while run.relabel() and (refilled := _refill(run, cost)) is not None:
        cost = refilled
    return n_iter
