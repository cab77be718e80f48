"""Rows of distances that are quick to make one at a time: from a few features, or from a matrix that is given."""

from typing import NamedTuple

import numpy as np

from covey.core.tile import TILE
from covey.distances.kernels import ROOT_OF_SQUARES, SUM_OF_ABSOLUTES, unfold_row
from covey.jit import simd
from covey.jit.compiler import helper
from covey.jit.machine import as_index

SQUARE, CONDENSED, ABSENT = -1, -2, -3


class Source(NamedTuple):
    kind: int  # one of the above, or a formula of `kernels.distances`
    values: np.ndarray  # the matrix, with one line if it is condensed; or the points' tiles, one below another
    n_features: int
    factor: float


@helper
def make_row(source: Source, i: int, row: np.ndarray) -> None:
    """The same values, to the bit, as the tile kernel gives."""
    values, d, i = source.values, source.n_features, as_index(i)
    if source.kind == CONDENSED:
        unfold_row(values[0], i, row)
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
