"""The arrays that the kernels share."""

from typing import NamedTuple

import numpy as np

LANES = 8
FREE = -1  # the pin of an item that may join any cluster


class Items(NamedTuple):
    """What is assigned: rows, or groups of rows that stay together."""

    points: np.ndarray  # each one's mean
    masses: np.ndarray  # its weight in the cost, above zero
    loads: np.ndarray  # what it counts against the limits. Whole numbers, so that their sums are exact
    pins: np.ndarray  # the cluster that it must be in, or FREE


class Limits(NamedTuple):
    """Each cluster's least and greatest load, in whole numbers."""

    lower: np.ndarray
    upper: np.ndarray


class Links(NamedTuple):
    """Pairs of items that must be apart. Link e joins `ends[2 * e]` and `ends[2 * e + 1]`."""

    ends: np.ndarray
    starts: np.ndarray
    positions: np.ndarray  # item i stands in `ends` at `positions[starts[i] : starts[i + 1]]`


class State(NamedTuple):
    """A solution while it is refined in place."""

    centres: np.ndarray
    prices: np.ndarray  # what each cluster charges for a unit of load: above zero if full, below if at its least
    labels: np.ndarray
