"""Rows of distances that are quick to make one at a time: from a few features, or from a matrix that is given."""

from typing import NamedTuple

import numpy as np

from covey.core.distance_kernels import ROOT_OF_SQUARES, SUM_OF_ABSOLUTES
from covey.core.tile import TILE
from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import as_index

SQUARE, CONDENSED, ABSENT = -1, -2, -3


class Source(NamedTuple):
    kind: int  # one of the above, or a formula of `kernels.distances`
    values: np.ndarray  # the matrix, with one line if it is condensed; or the points' tiles, one below another
    n_features: int
    factor: float


@inlined
def _unfold_row(condensed: np.ndarray, i: int, row: np.ndarray) -> None:
    n, place = len(row), i - 1
    for j in range(i):
        row[j] = condensed[as_index(place)]
        place += n - 2 - j
    row[i] = 0
    for j in range(1, n - i):
        row[as_index(i + j)] = condensed[as_index(place + j)]


@kernel
def unfold_rows(condensed: np.ndarray, picks: np.ndarray, out: np.ndarray) -> None:
    """Copy out some rows of the square matrix, from distances in the order of SciPy's `pdist`."""
    for at in range(len(picks)):
        _unfold_row(condensed, as_index(picks[at]), out[at])


@helper
def make_row(source: Source, i: int, row: np.ndarray) -> None:
    """The same values, to the bit, as the tile kernel gives."""
    values, d, i = source.values, source.n_features, as_index(i)
    if source.kind == CONDENSED:
        _unfold_row(values[0], i, row)
        return
    for first in range(0, len(row), TILE):
        total, top = simd.splat(0, np.float64, TILE), as_index(first // TILE * d)
        if source.kind == SQUARE:
            total = simd.load_clipped(values, (i, first), TILE)
        for f in range(d):
            gap = simd.load(values, (top + f, 0), TILE) - values[as_index(i // TILE * d + f), i % TILE]
            total = total + simd.absolute(gap) if source.kind == SUM_OF_ABSOLUTES else simd.fma(gap, gap, total)
        if source.kind == ROOT_OF_SQUARES:
            total = simd.sqrt(total)
        simd.store_clipped(row, first, total * source.factor)
