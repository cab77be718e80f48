"""A whole k-prototypes solution in one call, for rows so few that a call for each step would take longer."""

from typing import NamedTuple

import numpy as np

from covey.core.sampling import draw_rows
from covey.jit.compiler import helper, kernel
from covey.jit.random_numbers import draw
from covey.kprototypes.kernels import MixedRows, Tallies, assign_rows, copy_rows, merge_clusters, update_centres

SEED_GROWTH = 3  # times the seeds so far, drawn in each pass
POOL_STEPS = 2


class Bench(NamedTuple):
    """Memory for the rows, padded to whole tiles, and for as many centres as a pool or a solution and its strays."""

    middle: np.ndarray  # stands in for the missing cells of a row that becomes a centre
    stream: np.ndarray
    labels: np.ndarray
    tallied: np.ndarray
    distances: np.ndarray
    nearest: np.ndarray
    centres: np.ndarray
    modes: np.ndarray
    tallies: Tallies
    rises: np.ndarray
    partners: np.ndarray
    alive: np.ndarray


@helper
def _draw_centres(rows: MixedRows, bench: Bench, scores: np.ndarray, start: int, stop: int) -> None:
    """One from each of as many equal parts of the weighted scores."""
    quantiles, picks = bench.rises[start:stop], bench.partners[start:stop]
    for at in range(stop - start):
        chance, _unused, bench.stream[0] = draw(bench.stream[0])
        quantiles[at] = (at + chance) / (stop - start)
    draw_rows(rows.weights, scores[: len(rows.weights)], quantiles, picks)
    if copy_rows(rows, picks, bench.centres[start:stop]):
        for j in range(start, stop):
            for f in range(len(bench.middle)):
                if bench.centres[j, f] != bench.centres[j, f]:
                    bench.centres[j, f] = bench.middle[f]


@helper
def _label(rows: MixedRows, bench: Bench, start: int, stop: int) -> None:
    centres, modes, n = bench.centres[start:stop], bench.modes[start:stop], len(rows.weights)
    for j in range(len(centres)):
        for f in range(modes.shape[1]):
            modes[j, f] = centres[j, rows.numbers.shape[1] + f]
    assign_rows(rows, centres, modes, n - n, n, bench.labels, bench.distances)  # a literal 0 would compile it again


@helper
def _spread_seeds(rows: MixedRows, bench: Bench, n_seeds: int, count: int) -> None:
    for i in range(len(bench.nearest)):
        bench.nearest[i] = 1
    while n_seeds < count:
        stop = min(n_seeds + max(SEED_GROWTH * n_seeds, 1), count)
        _draw_centres(rows, bench, bench.nearest, n_seeds, stop)
        if stop < count:
            _label(rows, bench, n_seeds, stop)
            for i in range(len(bench.nearest)):
                bench.nearest[i] = min(bench.nearest[i], bench.distances[i]) if n_seeds else bench.distances[i]
        n_seeds = stop


@helper
def _cleared_tallies(bench: Bench, k: int) -> Tallies:
    counts, sums, known, sizes, n_rows = bench.tallies
    for j in range(k):
        for at in range(counts.shape[1]):
            counts[j, at] = 0
        for f in range(sums.shape[1]):
            sums[j, f] = known[j, f] = 0
        sizes[j] = n_rows[j] = 0
    for i in range(len(bench.tallied)):
        bench.tallied[i] = k
    return Tallies(counts[:k], sums[:k], known[:k], sizes[:k], n_rows[:k])


@helper
def _settle(rows: MixedRows, bench: Bench, tallies: Tallies, max_steps: int, tolerance: float) -> tuple[int, int]:
    """Return the steps taken and the rows moved. The labels may lag a step behind."""
    k, n_steps, n_moves = len(tallies.sizes), 0, 0
    while n_steps < max_steps:
        _label(rows, bench, k - k, k)
        centres, modes = bench.centres[:k], bench.modes[:k]
        n_moved, _, shift = update_centres(rows, centres, modes, bench.labels, bench.tallied, tallies, k > 0)
        n_steps, n_moves = n_steps + 1, n_moves + n_moved
        if shift <= tolerance or n_moved == 0:
            break
    return n_steps, n_moves


@helper
def _merge(rows: MixedRows, bench: Bench, tallies: Tallies, k: int) -> None:
    m, centres = len(tallies.sizes), bench.centres
    rises, partners, alive = bench.rises[:m], bench.partners[:m], bench.alive[:m]
    for j in range(m):
        rises[j], partners[j], alive[j] = -np.inf, -1, True
    merge_clusters(rows, centres[:m], bench.modes[:m], tallies, m - k, rises, partners, alive)
    n_kept = 0
    for j in range(m):
        for f in range(centres.shape[1]):
            centres[n_kept, f] = centres[j, f]
        n_kept += alive[j]


@kernel
def breed(
    rows: MixedRows, bench: Bench, n_given: int, m: int, k: int, pool_steps: int, max_steps: int, tolerance: float
) -> tuple[float, int, int, bool]:
    """Settle a pool of `m` centres, merge them to `k`, refine those, and fill the rest of the bench with strays.

    With none given, the pool is seeded. Returns the cost, the steps of the refinement, the rows moved, and whether
    every centre has a row.
    """
    _spread_seeds(rows, bench, n_given, m)
    tallies = _cleared_tallies(bench, m)
    n_pool_moves = _settle(rows, bench, tallies, pool_steps, 0.0)[1]
    _merge(rows, bench, tallies, k)
    n_steps, n_moves = _settle(rows, bench, _cleared_tallies(bench, k), max_steps, tolerance)
    _label(rows, bench, k - k, k)
    cost, n_filled = 0.0, 0
    for j in range(k):
        bench.alive[j] = False
    for i in range(len(rows.weights)):
        cost += rows.weights[i] * bench.distances[i]
        n_filled += not bench.alive[bench.labels[i]]
        bench.alive[bench.labels[i]] = True
    _draw_centres(rows, bench, bench.distances, k, len(bench.centres))
    return cost, n_steps, n_pool_moves + n_moves, n_filled == k
