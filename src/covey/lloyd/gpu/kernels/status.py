"""The state of a batch of steps, which stays on the card: a few counters, and lists of rows."""

import triton
import triton.language as tl

# Places in `status`. The lists' lengths come first, on cache lines of their own. One atomic lengthens both the
# doubtful and the moved rows: N_BOTH counts those in its low half, and these in its high half.
N_STALE, N_BOTH = tl.constexpr(0), tl.constexpr(16)
STOPPED, STEPS, SETTLED, EMPTY, SCORED, RESCORED, MOVED = (tl.constexpr(place) for place in range(32, 39))
SIZE = 39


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
    places = start + tl.arange(0, ROWS)
    live = places < length
    pairs = tl.load(entries + places, mask=live, other=0)
    return (pairs >> 32).to(tl.int32), pairs.to(tl.int32) - 1, live
