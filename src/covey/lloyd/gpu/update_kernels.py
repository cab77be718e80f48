"""Summing the clusters in fixed point, and moving their centres.

Integers add up to the same in any order, and taking a row out undoes adding it exactly. A value is written as
`n_digits` signed digits, each summed in an int64 with room for every row. One digit is enough unless the values or
the weights span a wide range. `units` holds what a value is multiplied by to give its first digit, and the base.

`sums` has the shape (copies, n_digits, k, D + 1), with each cluster's weight last. Programs spread their additions
over the copies, so that few wait for the same address.
"""

import triton
import triton.language as tl

from covey.lloyd.gpu.row_kernels import (
    EMPTY,
    MOVED,
    N_BOTH,
    N_STALE,
    RESCORED,
    SCORED,
    SETTLED,
    STEPS,
    STOPPED,
    into_frame,
    listed,
    load_rows,
    n_doubtful,
    n_moved,
    norm_of,
    squared_norm_below,
    store_rows,
    to_half,
)

MAX_COPIES = tl.constexpr(8)
_ROUNDER = tl.constexpr(1.5 * 2.0**52)  # adding it leaves the nearest integer in the last bits of a float64


@triton.jit
def _digit(values: tl.tensor, place: tl.tensor, base: tl.tensor) -> tl.tensor:
    rounder = tl.full(values.shape, _ROUNDER, tl.float64)
    for _ in range(place):
        values = (values - ((values + rounder) - rounder)) * base
    return (values + rounder).to(tl.int64, bitcast=True) - rounder.to(tl.int64, bitcast=True)


@triton.jit
def _weights_of(weights: tl.tensor, rows: tl.tensor, live: tl.tensor) -> tl.tensor:
    if weights is None:
        return live.to(tl.int32).to(tl.float64)
    else:
        return tl.load(weights + rows, mask=live, other=0.0)


@triton.jit
def _values_of(
    X: tl.tensor,
    factors: tl.tensor,
    weights: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    features: tl.tensor,
    unit: tl.tensor,
    D: tl.constexpr,
) -> tl.tensor:
    multipliers = _weights_of(weights, rows, live) * unit
    if factors is not None:
        multipliers *= tl.load(factors + rows, mask=live, other=0.0)
    return load_rows(X, rows, live, features, D).to(tl.float64) * multipliers[:, None]


@triton.jit
def _sums_of(
    sums: tl.tensor,
    copy: tl.tensor,
    place: tl.tensor,
    cluster: tl.tensor,
    n_digits: tl.tensor,
    k: tl.tensor,
    D: tl.constexpr,
) -> tl.tensor:
    return sums + ((copy * n_digits + place).to(tl.int64) * k + cluster) * (D + 1)


@triton.jit(do_not_specialize=["n", "k", "n_copies"])
def add_sorted(
    X: tl.tensor,
    factors: tl.tensor,
    weights: tl.tensor,
    units: tl.tensor,
    sums: tl.tensor,
    order: tl.tensor,
    sorted_labels: tl.tensor,
    ends: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    n_copies: tl.tensor,
    n_digits: tl.tensor,
    D: tl.constexpr,
    SPAN: tl.constexpr,
    ROWS: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    """Add every row. In the order of their labels, a program sums a span of them before it touches memory."""
    N_BLOCKS: tl.constexpr = (D + FEATURES - 1) // FEATURES
    span, block = tl.program_id(0) // N_BLOCKS, tl.program_id(0) % N_BLOCKS
    features = block * FEATURES + tl.arange(0, FEATURES)
    unit, base = tl.load(units), tl.load(units + 1)
    start, end = span * SPAN, tl.minimum(span * SPAN + SPAN, n)
    while start < end:
        cluster = tl.load(sorted_labels + start).to(tl.int32)
        stop = tl.minimum(tl.load(ends + cluster), end)
        for place in range(n_digits):
            totals = tl.zeros((ROWS, FEATURES), tl.int64)
            masses = tl.zeros((ROWS,), tl.int64)
            for first in tl.range(start, stop, ROWS, loop_unroll_factor=4):
                live = first + tl.arange(0, ROWS) < stop
                rows = tl.load(order + first + tl.arange(0, ROWS), mask=live, other=0)
                totals += _digit(_values_of(X, factors, weights, rows, live, features, unit, D), place, base)
                masses += _digit(_weights_of(weights, rows, live) * base, place, base)
            own = _sums_of(sums, span % n_copies, place, cluster, n_digits, k, D)
            tl.atomic_add(own + features, tl.sum(totals, 0), mask=features < D, sem="relaxed")
            tl.atomic_add(own + D, tl.sum(masses, 0), mask=block == 0, sem="relaxed")
        start = stop


@triton.jit(do_not_specialize=["k", "n_copies"])
def transfer_moved(
    X: tl.tensor,
    factors: tl.tensor,
    weights: tl.tensor,
    units: tl.tensor,
    sums: tl.tensor,
    labels: tl.tensor,
    moved: tl.tensor,
    status: tl.tensor,
    k: tl.tensor,
    n_copies: tl.tensor,
    n_digits: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    length = n_moved(status)
    unit = tl.load(units)
    base = tl.load(units + 1)
    copy = tl.program_id(0) % n_copies
    for start in range(tl.program_id(0) * ROWS, length, tl.num_programs(0) * ROWS):
        rows, earlier, live = listed(moved, start, length, ROWS)
        own = tl.load(labels + rows)
        for place in range(n_digits):
            joined = _sums_of(sums, copy, place, own, n_digits, k, D)
            left = _sums_of(sums, copy, place, earlier, n_digits, k, D)
            masses = _digit(_weights_of(weights, rows, live) * base, place, base)
            tl.atomic_add(joined + D, masses, mask=masses != 0, sem="relaxed")
            tl.atomic_add(left + D, -masses, mask=masses != 0, sem="relaxed")
            for first in range(0, D, FEATURES):
                features = first + tl.arange(0, FEATURES)
                digits = _digit(_values_of(X, factors, weights, rows, live, features, unit, D), place, base)
                tl.atomic_add(joined[:, None] + features[None, :], digits, mask=digits != 0, sem="relaxed")
                tl.atomic_add(left[:, None] + features[None, :], -digits, mask=digits != 0, sem="relaxed")


@triton.jit
def _totals(
    sums: tl.tensor,
    base: tl.tensor,
    clusters: tl.tensor,
    columns: tl.tensor,
    end: tl.constexpr,
    k: tl.tensor,
    n_copies: tl.tensor,
    n_digits: tl.tensor,
    D: tl.constexpr,
) -> tl.tensor:
    """These clusters' sums in the columns before `end`, as multiples of the first digit."""
    copies = tl.arange(0, MAX_COPIES)[:, None, None]
    clusters = clusters[None, :, None]
    columns = columns[None, None, :]
    mask = (copies < n_copies) & (clusters < k) & (columns < end)
    totals = tl.zeros((clusters.shape[1], columns.shape[2]), tl.float64)
    for from_last in range(n_digits):
        own = _sums_of(sums, copies, n_digits - 1 - from_last, clusters, n_digits, k, D)
        totals = totals * (1 / base) + tl.sum(tl.load(own + columns, mask=mask, other=0), 0).to(tl.float64)
    return totals


@triton.jit(do_not_specialize=["k", "n_copies", "moving"])
def renew_centres(
    centres: tl.tensor,
    frame: tl.tensor,
    units: tl.tensor,
    sums: tl.tensor,
    panel: tl.tensor,
    norms: tl.tensor,
    errors: tl.tensor,
    sizes: tl.tensor,
    squared_shifts: tl.tensor,
    status: tl.tensor,
    k: tl.tensor,
    n_copies: tl.tensor,
    n_digits: tl.tensor,
    moving: tl.tensor,
    rounding: tl.tensor,
    D: tl.constexpr,
    PANEL_WIDTH: tl.constexpr,
    SLACK: tl.constexpr,
    SPHERICAL: tl.constexpr,
    CENTRES: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    """Weigh the clusters, put their centres at their means if `moving`, and pack the centres for scoring."""
    if tl.load(status + STOPPED) == 0:
        clusters = (tl.program_id(0) * CENTRES + tl.arange(0, CENTRES)).to(tl.int64)
        unit = tl.load(units)
        base = tl.load(units + 1)
        live = clusters < k
        size = tl.sum(_totals(sums, base, clusters, D + tl.arange(0, 1), D + 1, k, n_copies, n_digits, D), 1) / base
        divisors = (size * unit)[:, None]
        if SPHERICAL:
            lengths = tl.zeros((CENTRES,), tl.float64)
            for first in range(0, D, FEATURES):
                features = first + tl.arange(0, FEATURES)
                means = _totals(sums, base, clusters, features, D, k, n_copies, n_digits, D) / divisors
                lengths += tl.sum(means * means, 1)
            divisors *= tl.sqrt(lengths)[:, None]

        shifts = tl.zeros((CENTRES,), tl.float64)
        squares, lost = tl.zeros((CENTRES,), tl.float32), tl.zeros((CENTRES,), tl.float32)
        for first in range(0, D, FEATURES):
            features = first + tl.arange(0, FEATURES)
            old = load_rows(centres, clusters, live, features, D)
            means = _totals(sums, base, clusters, features, D, k, n_copies, n_digits, D) / divisors
            new = tl.where((moving != 0) & (divisors > 0), means.to(old.dtype), old)
            steps = new.to(tl.float64) - old.to(tl.float64)
            shifts += tl.sum(steps * steps, 1)
            framed = into_frame(new, frame, features, D)
            half = to_half(framed)
            residue = framed - half.to(tl.float32)
            squares += tl.sum(framed * framed, 1)
            lost += tl.sum(residue * residue, 1)
            tl.debug_barrier()  # every warp has read the old values
            store_rows(centres, new, clusters, live, features, D)
            store_rows(panel, half, clusters, live, features, PANEL_WIDTH)

        error = norm_of(lost)
        tl.store(norms + clusters, squared_norm_below(squares, SLACK), mask=live)
        tl.store(errors + clusters, 2 * (error + rounding * (norm_of(squares) + error)), mask=live)
        tl.store(sizes + clusters, size, mask=live)
        tl.store(squared_shifts + clusters, shifts, mask=live)


@triton.jit(do_not_specialize=["k"])
def end_step(
    sizes: tl.tensor,
    squared_shifts: tl.tensor,
    scale: tl.tensor,
    tolerance: tl.tensor,
    narrowings: tl.tensor,
    status: tl.tensor,
    k: tl.tensor,
    CENTRES: tl.constexpr,
) -> None:
    """One program: find how far each cluster's gaps narrow, empty the lists, and decide whether to stop."""
    if tl.load(status + STOPPED) == 0:
        total = tl.zeros((), tl.float64)
        largest = tl.zeros((), tl.float64)
        n_empty = tl.zeros((), tl.int32)
        for first in range(0, k, CENTRES):
            clusters = first + tl.arange(0, CENTRES)
            shifts = tl.load(squared_shifts + clusters, mask=clusters < k, other=0.0)
            total += tl.sum(shifts, 0)
            largest = tl.maximum(largest, tl.max(shifts, 0))
            n_empty += tl.sum((tl.load(sizes + clusters, mask=clusters < k, other=1.0) == 0).to(tl.int32), 0)
        for first in range(0, k, CENTRES):
            clusters = first + tl.arange(0, CENTRES)
            both = tl.sqrt(tl.load(squared_shifts + clusters, mask=clusters < k, other=0.0)) + tl.sqrt(largest)
            narrowing = (both * tl.load(scale).to(tl.float64)).to(tl.float32) * (1 + 2.0**-21)
            tl.store(narrowings + clusters, narrowing, mask=clusters < k)

        settled = total <= tl.load(tolerance)
        n_steps = tl.load(status + STEPS) + 1
        n_scored = tl.load(status + SCORED) + tl.load(status + N_STALE)
        n_rescored = tl.load(status + RESCORED) + n_doubtful(status)
        n_moves = tl.load(status + MOVED) + n_moved(status)
        tl.debug_barrier()  # every warp has read the status
        tl.store(status + N_STALE, 0)
        tl.store(status + N_BOTH, 0)
        tl.store(status + STEPS, n_steps)
        tl.store(status + SCORED, n_scored)
        tl.store(status + RESCORED, n_rescored)
        tl.store(status + MOVED, n_moves)
        tl.store(status + SETTLED, settled.to(tl.int64))
        tl.store(status + EMPTY, n_empty.to(tl.int64))
        tl.store(status + STOPPED, (settled | (n_empty > 0)).to(tl.int64))
