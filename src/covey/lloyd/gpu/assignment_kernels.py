"""Giving each row its nearest centre, in three stages that each list the rows for the next.

1. A row keeps its gap: how much farther its second centre is than its own, at the least (Hamerly, 2010).
   It is stale once the centres' moves may have used that up.
2. Tensor cores score the stale rows in float16. A row whose best two scores are too close is doubtful.
3. Differences in float64 settle the doubtful rows, among the centres that their scores do not rule out.

Let x and c be a row and a centre in the frame, and let rounding to float16 lose dx and dc. The product is then off by
at most |x| |dc| + |dx| |c| + drift |x| |c|, where `drift` bounds the errors of summing it. The losses are measured,
so they also cover values beyond float16's range. With `rounding` near the usual size of |dx| / |x| + drift,

    reach = max(|x|, (|dx| + drift |x|) / rounding)        error = 2 (|dc| + rounding |c|)
    score = (1 - SLACK) (|x|^2 + |c|^2) - 2 x.c - reach error

is never above the squared distance, and not far below it. SLACK covers the arithmetic in float32.
"""

import triton
import triton.language as tl
from triton.language.target_info import cuda_capability_geq

from covey.lloyd.gpu.row_kernels import (
    MAX_NORM,
    N_BOTH,
    N_STALE,
    STOPPED,
    entries_for,
    into_frame,
    listed,
    load_rows,
    n_doubtful,
    reserve,
    squared_distances,
    to_half,
)

_NONE = tl.constexpr(2**31 - 1)
_KEY_PRECISION = tl.constexpr(2.0**-15)  # a key gives its last 7 bits at most to the centre's place in its tile


@triton.jit(do_not_specialize=["n"])
def list_stale(
    labels: tl.tensor,
    gaps: tl.tensor,
    narrowings: tl.tensor,
    stale: tl.tensor,
    status: tl.tensor,
    n: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    if tl.load(status + STOPPED) == 0:
        rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
        live = rows < n
        own = tl.load(labels + rows, mask=live, other=0)
        gap = tl.load(gaps + rows, mask=live, other=0.0) * (1 - 2.0**-22) - tl.load(narrowings + tl.maximum(own, 0))
        tl.store(gaps + rows, gap, mask=live)
        is_stale = live & (gap <= 0)
        tl.store(stale + reserve(status + N_STALE, is_stale.to(tl.int32)), entries_for(rows, own), mask=is_stale)


@triton.jit
def _halves(
    packed: tl.tensor, factors: tl.tensor, frame: tl.tensor, rows: tl.tensor, features: tl.tensor, WIDTH: tl.constexpr
) -> tl.tensor:
    """Rows in float16. Given a `frame`, they have no such copy, and `packed` is the rows themselves."""
    x = load_rows(packed, rows, tl.full(rows.shape, True, tl.int1), features, WIDTH)
    if frame is None:
        return x
    else:
        wide = x.to(frame.dtype.element_ty)
        if factors is not None:
            wide *= tl.load(factors + rows)[:, None]
        return to_half(into_frame(wide, frame, features, WIDTH))


@triton.jit
def _scores(
    packed: tl.tensor,
    factors: tl.tensor,
    frame: tl.tensor,
    rows: tl.tensor,
    x: tl.tensor,
    squares: tl.tensor,
    reach: tl.tensor,
    panel: tl.tensor,
    norms: tl.tensor,
    errors: tl.tensor,
    columns: tl.tensor,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
) -> tl.tensor:
    """A tile of rows against a tile of centres. `x` holds the rows' first DEPTH features, which may be all."""
    PANEL_WIDTH: tl.constexpr = (WIDTH + DEPTH - 1) // DEPTH * DEPTH
    features = tl.arange(0, DEPTH)
    lines = panel + columns.to(tl.int64)[None, :] * PANEL_WIDTH + features[:, None]
    if WIDTH <= DEPTH:
        products = tl.dot(x, tl.load(lines))
    else:
        products = tl.zeros((rows.shape[0], columns.shape[0]), tl.float32)
        for first in range(0, WIDTH, DEPTH):
            part = _halves(packed, factors, frame, rows, first + features, WIDTH)
            products = tl.dot(part, tl.load(lines + first), products)
    # Every term joins the products in turn, which keeps the whole tile in the registers where the products landed.
    scores = tl.fma(products, -2.0, tl.load(norms + columns)[None, :]) + squares[:, None]
    return tl.fma(-reach[:, None], tl.load(errors + columns)[None, :], scores)


@triton.jit
def _has_moved(best: tl.tensor, earlier: tl.tensor) -> tl.tensor:
    """A row with no earlier label is in no sum, or is past the end of its list."""
    return (best != earlier) & (earlier >= 0)


@triton.jit(do_not_specialize=["k"])
def score_stale(
    packed: tl.tensor,
    factors: tl.tensor,
    frame: tl.tensor,
    terms: tl.tensor,
    panel: tl.tensor,
    norms: tl.tensor,
    errors: tl.tensor,
    labels: tl.tensor,
    gaps: tl.tensor,
    stale: tl.tensor,
    doubtful: tl.tensor,
    moved: tl.tensor,
    status: tl.tensor,
    k: tl.tensor,
    WIDTH: tl.constexpr,
    SLACK: tl.constexpr,
    ROWS: tl.constexpr,
    CENTRES: tl.constexpr,
    DEPTH: tl.constexpr,
    ONE_TILE: tl.constexpr,
) -> None:
    length = tl.load(status + N_STALE).to(tl.int32)
    lanes = tl.arange(0, CENTRES)
    # For Blackwell, Triton 3.6 and 3.7 fail to compile a loop over the centres that is known to run once.
    ONCE: tl.constexpr = ONE_TILE and not cuda_capability_geq(10)
    if WIDTH <= DEPTH and not ONE_TILE:
        lanes = tl.minimum(lanes, k)  # changes nothing, but keeps them in registers: one instruction less a score
    for start in range(tl.program_id(0) * ROWS, length, tl.num_programs(0) * ROWS):
        rows, earlier, live = listed(stale, start, length, ROWS)
        x = _halves(packed, factors, frame, rows, tl.arange(0, DEPTH), WIDTH)
        squares, reach = tl.load(terms + 2 * rows), tl.load(terms + 2 * rows + 1)
        first, second = tl.full((ROWS,), _NONE, tl.int32), tl.full((ROWS,), _NONE, tl.int32)
        best_tile = tl.zeros((ROWS,), tl.int32)
        for tile in range(0, CENTRES if ONCE else k, CENTRES):
            columns = tile + tl.arange(0, CENTRES)
            scores = _scores(
                packed, factors, frame, rows, x, squares, reach, panel, norms, errors, columns, WIDTH, DEPTH
            )
            # As integers, scores above zero keep their order and the rest come before them.
            keys = (scores.to(tl.int32, bitcast=True) & -CENTRES) | lanes[None, :]
            least = tl.min(keys, 1)
            above = least.to(tl.uint32, bitcast=True) + 1  # subtracting it wraps the least key round to the greatest
            runner_up = tl.min(keys.to(tl.uint32, bitcast=True) - above[:, None], 1) + above
            second = tl.minimum(tl.maximum(first, least), tl.minimum(second, runner_up.to(tl.int32, bitcast=True)))
            best_tile = tl.where(least < first, tile, best_tile)
            first = tl.minimum(first, least)

        best = tl.minimum(best_tile + (first & (CENTRES - 1)), k - 1)
        upper = tl.maximum(first, 0).to(tl.float32, bitcast=True) * (1 + _KEY_PRECISION)
        upper += 2 * reach * tl.load(errors + best) + 3 * SLACK * (squares + tl.load(norms + best))
        lower = (tl.maximum(second, 0) & -CENTRES).to(tl.float32, bitcast=True)
        gap = tl.sqrt(lower) * (1 - 2.0**-20) - tl.sqrt(upper) * (1 + 2.0**-20)
        gap = tl.where(upper < MAX_NORM * MAX_NORM / 4, gap, 0.0)
        tl.store(labels + rows, best, mask=live)
        tl.store(gaps + rows, gap, mask=live)
        counts = tl.where(gap <= 0, live.to(tl.int64), _has_moved(best, earlier).to(tl.int64) << 32)
        positions = reserve(status + N_BOTH, counts)
        targets = tl.where(counts == 1, doubtful + positions.to(tl.int32), moved + (positions >> 32))
        tl.store(targets, entries_for(rows, earlier), mask=counts != 0)


@triton.jit
def _nearer_of(
    X: tl.tensor,
    factors: tl.tensor,
    centres: tl.tensor,
    rows: tl.tensor,
    rivals: tl.tensor,
    best: tl.tensor,
    least: tl.tensor,
    D: tl.constexpr,
    FEATURES: tl.constexpr,
) -> tuple:
    live = rivals != _NONE
    distances = squared_distances(X, factors, centres, rows, rivals, live, D, FEATURES)
    wins = live & ((distances < least) | ((distances == least) & (rivals < best)))
    return tl.where(wins, rivals, best), tl.where(wins, distances, least)


@triton.jit(do_not_specialize=["k"])
def settle_doubtful(
    X: tl.tensor,
    factors: tl.tensor,
    scale: tl.tensor,
    packed: tl.tensor,
    frame: tl.tensor,
    terms: tl.tensor,
    centres: tl.tensor,
    panel: tl.tensor,
    norms: tl.tensor,
    errors: tl.tensor,
    labels: tl.tensor,
    doubtful: tl.tensor,
    moved: tl.tensor,
    status: tl.tensor,
    k: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    CENTRES: tl.constexpr,
    DEPTH: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    """Most rows have one rival, so rivals wait to be measured together until some row meets a further one."""
    length = n_doubtful(status)
    unit = tl.load(scale).to(tl.float64)
    for start in range(tl.program_id(0) * ROWS, length, tl.num_programs(0) * ROWS):
        rows, earlier, live = listed(doubtful, start, length, ROWS)
        x = _halves(packed, factors, frame, rows, tl.arange(0, DEPTH), WIDTH)
        squares, reach = tl.load(terms + 2 * rows), tl.load(terms + 2 * rows + 1)
        likeliest = tl.load(labels + rows, mask=live, other=0)
        best, least = likeliest, squared_distances(X, factors, centres, rows, likeliest, live, D, FEATURES)
        limit = tl.where(live, (least * unit * unit).to(tl.float32) * (1 + 2.0**-22), -float("inf"))
        waiting = tl.full((ROWS,), _NONE, tl.int32)
        for tile in range(0, k, CENTRES):
            columns = tile + tl.arange(0, CENTRES)
            scores = _scores(
                packed, factors, frame, rows, x, squares, reach, panel, norms, errors, columns, WIDTH, DEPTH
            )
            is_rival = (scores <= limit[:, None]) & (columns[None, :] != likeliest[:, None]) & (columns < k)[None, :]
            rivals = tl.min(tl.where(is_rival, columns[None, :], _NONE), 1)
            while tl.min(rivals, 0) != _NONE:
                if tl.min(tl.maximum(rivals, waiting), 0) != _NONE:
                    best, least = _nearer_of(X, factors, centres, rows, waiting, best, least, D, FEATURES)
                    waiting = tl.full((ROWS,), _NONE, tl.int32)
                waiting = tl.minimum(waiting, rivals)
                rivals = tl.min(tl.where(is_rival & (columns[None, :] > rivals[:, None]), columns[None, :], _NONE), 1)
        best, least = _nearer_of(X, factors, centres, rows, waiting, best, least, D, FEATURES)
        tl.debug_barrier()  # every warp has read the labels
        tl.store(labels + rows, best, mask=live)
        has_moved = _has_moved(best, earlier)
        positions = reserve(status + N_BOTH, has_moved.to(tl.int64) << 32) >> 32
        tl.store(moved + positions, entries_for(rows, earlier), mask=has_moved)
