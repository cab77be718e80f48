"""Triton kernels that read rows, exactly and as the float16 copy that tensor cores score, and keep lists of rows.

The copy is in a frame: less an origin, and times a power of two. `frame` holds the D values of the origin and then
that scale. `factors` are the rows' inverse lengths under cosine, and otherwise None.
"""

import triton
import triton.language as tl

MAX_HALF = tl.constexpr(65504.0)
MAX_NORM = tl.constexpr(2.0**44)  # in the frame. A longer row counts as this long, and is settled exactly
_UNDERFLOW = tl.constexpr(2.0**-40)

# Indices into `status`, the counters of a batch of steps. The lists' lengths come first, on cache lines of their own.
# One atomic lengthens two lists: N_BOTH counts the doubtful rows in its low half, and the moved rows in its high half.
N_STALE = tl.constexpr(0)
N_BOTH = tl.constexpr(16)
STOPPED, STEPS, SETTLED, EMPTY, SCORED, RESCORED, MOVED = (tl.constexpr(place) for place in range(32, 39))
STATUS_SIZE = 39


@triton.jit
def load_rows(X: tl.tensor, rows: tl.tensor, live: tl.tensor, features: tl.tensor, D: tl.constexpr) -> tl.tensor:
    positions = rows.to(tl.int64)[:, None] * D + features[None, :]
    return tl.load(X + positions, mask=live[:, None] & (features < D)[None, :], other=0.0)


@triton.jit
def store_rows(
    X: tl.tensor, x: tl.tensor, rows: tl.tensor, live: tl.tensor, features: tl.tensor, D: tl.constexpr
) -> None:
    positions = rows.to(tl.int64)[:, None] * D + features[None, :]
    tl.store(X + positions, x, mask=live[:, None] & (features < D)[None, :])


@triton.jit
def squared_distances(
    X: tl.tensor,
    factors: tl.tensor,
    centres: tl.tensor,
    rows: tl.tensor,
    labels: tl.tensor,
    live: tl.tensor,
    D: tl.constexpr,
    FEATURES: tl.constexpr,
) -> tl.tensor:
    """From each row to the centre of its label, by differences in float64."""
    totals = tl.zeros(rows.shape, tl.float64)
    for first in range(0, D, FEATURES):
        features = first + tl.arange(0, FEATURES)
        x = load_rows(X, rows, live, features, D).to(tl.float64)
        if factors is not None:
            x *= tl.load(factors + rows, mask=live, other=0.0)[:, None]
        differences = x - load_rows(centres, labels, live, features, D).to(tl.float64)
        totals += tl.sum(differences * differences, 1)
    return totals


@triton.jit(do_not_specialize=["n"])
def measure_rows(
    X: tl.tensor,
    factors: tl.tensor,
    centres: tl.tensor,
    labels: tl.tensor,
    distances: tl.tensor,
    n: tl.tensor,
    D: tl.constexpr,
    ROWS: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    live = rows < n
    own = tl.load(labels + rows, mask=live, other=0)
    tl.store(distances + rows, squared_distances(X, factors, centres, rows, own, live, D, FEATURES), mask=live)


@triton.jit
def into_frame(x: tl.tensor, frame: tl.tensor, features: tl.tensor, D: tl.constexpr) -> tl.tensor:
    origin = tl.load(frame + features, mask=features < D, other=0.0)
    return ((x.to(origin.dtype) - origin[None, :]) * tl.load(frame + D)).to(tl.float32)


@triton.jit
def to_half(x: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(x, -MAX_HALF), MAX_HALF).to(tl.float16)


@triton.jit
def norm_of(squares: tl.tensor) -> tl.tensor:
    """A little above the root, so that it covers the roundings on the way there."""
    return tl.minimum(tl.sqrt(squares), MAX_NORM) * 1.002 + _UNDERFLOW


@triton.jit
def squared_norm_below(squares: tl.tensor, SLACK: tl.constexpr) -> tl.tensor:
    return tl.minimum(squares, MAX_NORM * MAX_NORM) * (1 - SLACK)


@triton.jit(do_not_specialize=["n"])
def survey_rows(
    X: tl.tensor,
    factors: tl.tensor,
    frame: tl.tensor,
    packed: tl.tensor,
    terms: tl.tensor,
    peaks: tl.tensor,
    n: tl.tensor,
    drift: tl.tensor,
    rounding: tl.tensor,
    D: tl.constexpr,
    WIDTH: tl.constexpr,
    SLACK: tl.constexpr,
    ROWS: tl.constexpr,
    FEATURES: tl.constexpr,
) -> None:
    """Write any `factors` and `packed` copy, each row's two `terms` of a score (see `assignment_kernels`), and `peaks`.

    A row's peak is its largest magnitude, and infinite if it holds NaN. A tile gives its greatest peak, and minus its
    least above zero.
    """
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    live = rows < n
    if factors is not None:
        lengths = tl.zeros((ROWS,), tl.float64)
        for first in range(0, D, FEATURES):
            wide = load_rows(X, rows, live, first + tl.arange(0, FEATURES), D).to(tl.float64)
            lengths += tl.sum(wide * wide, 1)
        factor = tl.where(lengths > 0, 1 / tl.sqrt(lengths), 0.0)
        tl.store(factors + rows, factor, mask=live)

    squares, lost = tl.zeros((ROWS,), tl.float32), tl.zeros((ROWS,), tl.float32)
    largest = tl.zeros((ROWS,), frame.dtype.element_ty)
    for first in range(0, D, FEATURES):
        features = first + tl.arange(0, FEATURES)
        x = load_rows(X, rows, live, features, D).to(frame.dtype.element_ty)
        largest = tl.maximum(largest, tl.max(tl.where(x == x, tl.abs(x), float("inf")), 1))
        if factors is not None:
            x *= factor[:, None]
        framed = into_frame(x, frame, features, D)
        half = to_half(framed)
        residue = framed - half.to(tl.float32)
        squares += tl.sum(framed * framed, 1)
        lost += tl.sum(residue * residue, 1)
        if packed is not None:
            store_rows(packed, half, rows, live, features, WIDTH)

    norm, error = norm_of(squares), norm_of(lost)
    pairs = terms + 2 * rows.to(tl.int64)
    tl.store(pairs, squared_norm_below(squares, SLACK), mask=live)
    tl.store(pairs + 1, tl.maximum(norm, (error + drift * (norm + error)) / rounding), mask=live)
    tl.store(peaks + 2 * tl.program_id(0), tl.max(largest, 0))
    tl.store(peaks + 2 * tl.program_id(0) + 1, tl.max(tl.where(largest > 0, -largest, -float("inf")), 0))


@triton.jit
def n_doubtful(status: tl.tensor) -> tl.tensor:
    return tl.load(status + N_BOTH).to(tl.int32)


@triton.jit
def n_moved(status: tl.tensor) -> tl.tensor:
    return (tl.load(status + N_BOTH) >> 32).to(tl.int32)


@triton.jit
def reserve(length: tl.tensor, counts: tl.tensor) -> tl.tensor:
    """Lengthen a list, and return each row's place in it. No result depends on the order of a list."""
    total = tl.sum(counts, 0).to(tl.int64)
    return tl.atomic_add(length, total, mask=total > 0, sem="relaxed") + (tl.cumsum(counts, 0) - counts)


@triton.jit
def entries_for(rows: tl.tensor, labels: tl.tensor) -> tl.tensor:
    """A list holds each row with its label before this step."""
    return (rows.to(tl.int64) << 32) + (labels + 1)


@triton.jit
def listed(entries: tl.tensor, start: tl.tensor, length: tl.tensor, ROWS: tl.constexpr) -> tuple:
    """A tile of rows, their earlier labels, and which of them are there. The others read as row 0."""
    positions = start + tl.arange(0, ROWS)
    live = positions < length
    pairs = tl.load(entries + positions, mask=live, other=0)
    return (pairs >> 32).to(tl.int32), pairs.to(tl.int32) - 1, live
