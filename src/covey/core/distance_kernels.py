"""The kernels of `squared_distances`, which store one line of distances for each point."""

import numpy as np

from covey.core.row_kernels import LANES, TRUSTED_SHARE, SparseRows, squared_distance
from covey.core.tile import PANEL, SQUARED_DIFFERENCE, TILE, pack_tile, score_panel
from covey.jit import simd
from covey.jit.compiler import kernel


@kernel
def dense_distances(
    values: np.ndarray,
    scale: float,
    no_shift: np.ndarray,
    points: np.ndarray,
    tile: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """`points` are scaled already, and padded to whole panels. `start` is a multiple of TILE."""
    for first in range(start, stop, TILE):
        pack_tile(values, None, first, stop, scale, no_shift, tile)
        for panel in range(0, len(out), PANEL):
            scores = score_panel(SQUARED_DIFFERENCE, tile, 0, points, None, panel)
            for j in range(PANEL):
                if panel + j < len(out):
                    simd.store_clipped(out, (panel + j, first), scores[j])


@kernel
def sparse_distances(
    rows: SparseRows,
    points: np.ndarray,
    line_of: np.ndarray,
    lines: np.ndarray,
    squared_norms: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """`lines[line_of[f]]` holds feature f of the scaled points in float64, padded to a multiple of LANES."""
    for i in range(start, stop):
        for first in range(0, len(points), LANES):
            products = simd.splat(0, np.float64, LANES)
            own = 0.0
            for at in range(rows.starts[i], rows.starts[i + 1]):
                value = rows.values[at] * rows.scale
                products = simd.fma(simd.load(lines, (line_of[rows.columns[at]], first), LANES), value, products)
                own += value * value
            for j in range(first, min(first + LANES, len(points))):
                distance = own + squared_norms[j] - 2 * simd.lane(products, j - first)
                if distance < TRUSTED_SHARE * own:
                    distance = squared_distance(rows, i, points, j, squared_norms[j])
                out[j, i] = distance
