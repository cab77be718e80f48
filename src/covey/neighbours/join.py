"""Running the join on all threads: over given groups, over all pairs, and over each row's neighbourhood."""

import numpy as np

from covey.core.tile import TILE, WORD
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import WORTH_A_THREAD, map_in_threads, map_ranges
from covey.neighbours.group_kernels import copy_edges, fill_holders, fill_neighbourhoods
from covey.neighbours.join_kernels import AGAIN, MUTUAL, N_PACKED, N_TILES, ONE_WAY, SIDE, Groups, join
from covey.neighbours.list_kernels import Lists
from covey.neighbours.point_kernels import Codes
from covey.neighbours.task import all_rows

_MAX_CALL_WORK = 2e7  # Ctrl-C waits for the current call
_QUERIES_AT_ONCE = 4096


def pair_work(codes: Codes) -> float:
    """Rough nanoseconds for one query and one target."""
    return 0.1 + 0.008 * codes.words.shape[1]


def spans_of(*bounds: np.ndarray | int) -> np.ndarray:
    """`Groups.spans` from its four columns."""
    return np.stack(np.broadcast_arrays(*bounds), axis=-1, dtype=np.int64).reshape(-1, 4)


def holders_of(table: np.ndarray, n_numbers: int) -> tuple[np.ndarray, np.ndarray]:
    """The lines of an int32 table that hold each number, joined, and the bounds of each number's part."""
    starts = np.zeros(n_numbers + 2, np.int64)
    holders = np.empty(np.count_nonzero(table >= 0) + 1, np.int32)
    fill_holders(np.ascontiguousarray(table), starts, holders)
    return holders[:-1], starts[:-1]


def join_groups(
    queries: Codes, targets: Codes, groups: Groups, lists: Lists, n_threads: int = 1, mode: int = ONE_WAY
) -> None:
    spans = groups.spans
    work = np.cumsum((spans[:, 1] - spans[:, 0]) * (spans[:, 3] - spans[:, 2] + TILE)) * pair_work(targets)
    per_call = _MAX_CALL_WORK if n_threads == 1 else np.clip(work[-1] / (8 * n_threads), WORTH_A_THREAD, _MAX_CALL_WORK)
    cuts = [0, *np.unique(work.searchsorted(np.arange(per_call, work[-1], per_call))).tolist(), len(spans)]

    def run(call: int) -> None:
        tiles = aligned_zeros(N_TILES * round_up(targets.words.shape[1], SIDE), TILE, WORD)
        join(queries, targets, groups._replace(spans=spans[cuts[call] : cuts[call + 1]]), mode, tiles, lists)

    map_in_threads(run, range(len(cuts) - 1), n_threads)


def join_all(queries: Codes, targets: Codes, lists: Lists, n_threads: int = 1) -> None:
    """Every query meets every target."""
    m, n = len(queries.words), len(targets.words)
    height = min(_QUERIES_AT_ONCE, round_up(-(-m // n_threads), N_PACKED))
    lefts = np.arange(0, n, N_PACKED)
    tops = np.arange(0, m, height)[:, None]
    for some in np.array_split(tops, -(-len(tops) // n_threads)):
        spans = spans_of(some, np.minimum(some + height, m), lefts, np.minimum(lefts + N_PACKED, n))
        spans = spans[np.argsort(spans[:, 2], kind="stable")]  # so that threads mostly work on different lists
        join_groups(queries, targets, Groups(all_rows(m), all_rows(n), spans), lists, n_threads)


def join_each_pair(codes: Codes, lists: Lists, n_threads: int) -> None:
    """As `join_all` for the codes with themselves, in half the products.

    Blocks that are close in the input meet first. If it is sorted, the lists then seldom change.
    """
    n = len(codes.words)
    rows = all_rows(n)
    lefts = np.arange(0, n, N_PACKED)
    rights = np.minimum(lefts + N_PACKED, n)
    join_groups(codes, codes, Groups(rows, rows, spans_of(lefts, rights, lefts, rights)), lists, n_threads)
    gap = 1
    while gap < len(lefts):
        end = gap + min(gap, _QUERIES_AT_ONCE // N_PACKED)
        tops, bottoms = (np.minimum(lefts + blocks * N_PACKED, n) for blocks in (gap, end))
        groups = Groups(rows, rows, spans_of(tops, bottoms, lefts, rights))
        join_groups(codes, codes, groups, lists, n_threads, MUTUAL)
        gap = end


def join_neighbourhoods(codes: Codes, lists: Lists, degree: int, n_threads: int) -> None:
    """The local join of NN-descent (Dong, Charikar and Li, 2011): the rows that list a row, or that it lists, meet.

    Many rows list a hub. Each of them meets only some of the others, which keeps the work linear.
    """
    n = len(codes.words)
    edges = np.empty((n, degree), np.int32)
    halves = lists.keys.view(np.int32)
    map_ranges(lambda start, stop: copy_edges(halves, start, stop, edges), n, 3 * degree, n_threads)
    holders, starts = holders_of(edges, n)

    def run(start: int, stop: int) -> None:
        rows = np.empty((stop - start) * degree + starts[stop] - starts[start], np.int32)
        spans = np.empty((stop - start, 4), np.int64)
        fill_neighbourhoods(edges[start:stop], starts[start:], holders, round_up(2 * degree, TILE), rows, spans)
        join_groups(codes, codes, Groups(rows, rows, spans), lists, mode=AGAIN)

    map_ranges(run, n, 4 * degree**2 * pair_work(codes), n_threads)
