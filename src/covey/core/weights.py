"""The rows that count towards centres: those with a weight above zero and, on a sphere, a direction."""

from typing import NamedTuple

import numpy as np

from covey.core.cosine import has_direction, unit_rows
from covey.core.rows import Matrix, largest_magnitude


class Counted(NamedTuple):
    X: Matrix
    weights: np.ndarray | None
    every_row: Matrix  # `X` itself if all count
    cost_of_others: float  # a row of zeros is as far from each centre as a right angle: a squared distance of 2


def counted(X: Matrix, weights: np.ndarray | None, spherical: bool) -> Counted:
    """On a sphere, the rows come back with length 1."""
    counts, cost = None if weights is None else weights > 0, 0.0
    if spherical:
        X = unit_rows(X)
        aimed = has_direction(X)
        cost = 2.0 * float((~aimed).sum() if weights is None else weights[~aimed].sum())
        counts = aimed if counts is None else counts & aimed
    if counts is None or counts.all():
        return Counted(X, weights, X, cost)
    largest_magnitude(X)  # a bad value is named by its row in all of X
    return Counted(X[counts], None if weights is None else weights[counts], X, cost)


def check_enough(n_counted: int, k: int, spherical: bool, count_name: str = "n_clusters") -> None:
    if n_counted < k:
        cause = "have a weight above zero" + (" and are not all zeros" if spherical else "")
        raise ValueError(f"{count_name}={k} needs as many rows, but only {n_counted} {cause}.")
