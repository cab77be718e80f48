"""The state of a batch of steps, which stays on the card: a few counters, and lists of rows."""

import triton
import triton.language as tl

# Places in `status`. The lengths of the three lists come first, each on a cache line of its own.
N_STALE, N_DOUBTFUL, N_MOVED = tl.constexpr(0), tl.constexpr(16), tl.constexpr(32)
STOPPED, STEPS, SETTLED, EMPTY, SCORED, RESCORED, MOVED = (tl.constexpr(place) for place in range(48, 55))
SIZE = 55


@triton.jit
def append(entries: tl.tensor, length: tl.tensor, rows: tl.tensor, labels: tl.tensor, chosen: tl.tensor) -> None:
    """List the chosen rows, each with its label before this step. No result depends on their order."""
    flags = chosen.to(tl.int32)
    count = tl.sum(flags, 0)
    if count > 0:
        first = tl.atomic_add(length, count.to(tl.int64), sem="relaxed")
        tl.store(entries + first + (tl.cumsum(flags, 0) - 1), (rows.to(tl.int64) << 32) + (labels + 1), mask=chosen)


@triton.jit
def listed(entries: tl.tensor, start: tl.tensor, length: tl.tensor, ROWS: tl.constexpr) -> tuple:
    """A tile of rows, their earlier labels, and which of them are there. The others read as row 0."""
    places = start + tl.arange(0, ROWS)
    live = places < length
    pairs = tl.load(entries + places, mask=live, other=0)
    return (pairs >> 32).to(tl.int32), pairs.to(tl.int32) - 1, live
