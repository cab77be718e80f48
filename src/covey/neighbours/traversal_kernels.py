"""The one walk over a kd-tree: a tile of queries, one in each lane, meets every point within each lane's limit.

What a meeting means is up to a task: see `define_task`. Limits and distances are float64 and reduced: squared under
the Euclidean norm. A lane whose limit is negative has finished.

With few features a leaf is measured directly. With many, the tile kernel's fast products sift it first.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.core.product_kernels import Scratch, encode_row
from covey.core.row_kernels import UNDERFLOW, Rows, squared_distance
from covey.core.tile import PANEL, PRODUCT, TILE, score_panel
from covey.jit import simd
from covey.jit.compiler import by_type, inlined, kernel
from covey.jit.machine import as_index, lowest_bit, stack_matrix
from covey.neighbours.kdtree_kernels import EUCLIDEAN, MANHATTAN, Tree

FINISHED = -1.0
ALL_LANES = (1 << TILE) - 1
_DEEPEST = 64
_SQUARED_NORM, _UNIT = range(2)


class Lanes(NamedTuple):
    """One thread's tile of queries, and room for its task."""

    queries: np.ndarray  # int32 (TILE,): the query in each lane; the last one repeats
    tile: np.ndarray  # (features, TILE)
    values: np.ndarray  # float64 (any, TILE)
    marks: np.ndarray  # int32 (any, TILE)


class Direct(NamedTuple):
    """Leaves are measured by differences, which round as a plain loop over the features does."""

    box_share: float = 1.0


class Sieve(NamedTuple):
    """Leaves are sifted by products of encoded rows."""

    box_share: float  # of the distance to a box, which is summed in another order than that to its points
    queries: Rows
    words: np.ndarray  # the tree's points, encoded and padded to whole panels
    measures: np.ndarray  # float32 (points, 2): _SQUARED_NORM and _UNIT
    encoding_error: float
    arithmetic_error: float
    scratch: Scratch
    tile: np.ndarray  # (words, TILE): the encoded queries
    tile_measures: np.ndarray  # float32 (2, TILE)


_VERSIONS: dict[str, dict[type, Callable[..., Any]]] = {
    step: {} for step in ("begin", "enter", "wanted", "meet", "finish")
}
_begin, _enter, _wanted, _meet, _finish = (by_type(versions, inline=True) for versions in _VERSIONS.values())


def define_task(task: type, **steps: Callable[..., Any]) -> None:
    """Teach the walk a named tuple. Limits and distances are vectors, and `hits` has a bit for each lane.

    - ``begin(task, lanes)`` returns the first limits.
    - ``enter(task, tree, lanes, node, limits)`` returns the limits that apply to a node.
    - ``wanted(task, lanes, j)`` returns the lanes that care about point `j`.
    - ``meet(task, lanes, j, hits, distances, limits)`` returns the new limits. Only the hits' distances are valid.
    - ``finish(task, lanes, count)`` stores the results of the first `count` lanes.
    """
    for step, versions in _VERSIONS.items():
        versions[task] = steps[step]


@inlined
def lanes_equal(marks: Any, mark: int) -> int:
    return (marks <= mark) & ~(marks <= mark - 1)


@inlined
def just_below(values: Any) -> Any:
    """The next smaller float64 in each lane, and FINISHED for zero."""
    return simd.where(values <= 1e-300, FINISHED, values * (1 - 2.0**-53))


@inlined
def with_gap(norm: int, total: Any, gap: Any) -> Any:
    if norm == EUCLIDEAN:
        return total + gap * gap
    return total + simd.absolute(gap) if norm == MANHATTAN else simd.maximum(total, simd.absolute(gap))


@inlined
def _box_distances(tree: Tree, lanes: Lanes, node: int) -> Any:
    total = simd.splat(0, np.float64, TILE)
    for f in range(tree.lower.shape[1]):
        line = simd.load(lanes.tile, (f, 0), TILE)
        inside = simd.minimum(simd.maximum(line, tree.lower[node, f]), tree.upper[node, f])
        total = with_gap(tree.norm, total, line - inside)
    return total


def _scan_directly(direct: Direct, tree: Tree, task: Any, lanes: Lanes, start: int, stop: int, limits: Any) -> Any:
    for at in range(start, stop):
        j, distances = as_index(at), simd.splat(0, np.float64, TILE)
        for f in range(tree.points.shape[1]):
            distances = with_gap(tree.norm, distances, simd.load(lanes.tile, (f, 0), TILE) - tree.points[j, f])
        hits = (distances <= limits) & _wanted(task, lanes, j)
        if hits:
            limits = _meet(task, lanes, j, hits, distances, limits)
    return limits


@inlined
def _cuts(sieve: Sieve, limits: Any) -> Any:
    """For each lane, a score that no point within its limit reaches. A score lacks the query's squared norm."""
    squared_norms, scale = simd.load(sieve.tile_measures, (_SQUARED_NORM, 0), TILE), sieve.queries.filter_scale
    radii = simd.sqrt(simd.convert(limits * scale * scale, np.float32))
    span = simd.sqrt(squared_norms) * 2 + radii  # at least |query| + |point|
    reach = radii + span * (1.1 * sieve.encoding_error) + 3 * UNDERFLOW
    cuts = reach * reach + span * span * (2 * sieve.arithmetic_error) - squared_norms
    return simd.where(limits <= FINISHED, -np.inf, cuts)


def _scan_sifting(sieve: Sieve, tree: Tree, task: Any, lanes: Lanes, start: int, stop: int, limits: Any) -> Any:
    cuts, scores = _cuts(sieve, limits), stack_matrix(np.float32, PANEL, TILE)
    factors = simd.load(sieve.tile_measures, (_UNIT, 0), TILE) * -2
    for first in range(start, stop, PANEL):
        products, close = score_panel(PRODUCT, sieve.tile, 0, sieve.words, None, first), 0
        for at in range(PANEL):
            j = as_index(first + at)
            own = simd.splat(sieve.measures[j, _SQUARED_NORM], np.float32, TILE)
            score = simd.fma(simd.convert(products[at], np.float32) * factors, sieve.measures[j, _UNIT], own)
            simd.store(scores, (at, 0), score)
            close |= ((cuts <= score) != ALL_LANES) << at  # a NaN, from a query too far out to encode, passes
        met = False
        while close:
            at = lowest_bit(close)
            j, close, hits = as_index(first + at), close & (close - 1), 0
            if j >= stop:
                break
            doubtful = ~((cuts <= simd.load(scores, (at, 0), TILE)) | (limits <= FINISHED)) & _wanted(task, lanes, j)
            doubtful, distances = doubtful & ALL_LANES, simd.splat(np.inf, np.float64, TILE)
            while doubtful:
                lane = lowest_bit(doubtful)
                distance = squared_distance(sieve.queries, as_index(lanes.queries[lane]), tree.points, j, 0.0)
                distances = simd.where(1 << lane, distance, distances)
                hits, doubtful = hits | 1 << lane, doubtful & (doubtful - 1)
            hits &= distances <= limits
            if hits:
                limits, met = _meet(task, lanes, j, hits, distances, limits), True
        if met:
            cuts = _cuts(sieve, limits)
    return limits


def _encode_nothing(direct: Direct, lanes: Lanes) -> None:
    pass


def _encode_queries(sieve: Sieve, lanes: Lanes) -> None:
    for lane in range(TILE):
        i = as_index(lanes.queries[lane])
        squared_norm, unit = encode_row(sieve.queries, i, i, sieve.scratch, 0)
        sieve.tile_measures[_SQUARED_NORM, lane] = squared_norm if squared_norm < 1e36 else np.nan
        sieve.tile_measures[_UNIT, lane] = unit
        for word in range(len(sieve.tile)):
            sieve.tile[word, lane] = sieve.scratch.words[0, word]


_scan = by_type({Direct: _scan_directly, Sieve: _scan_sifting}, inline=True)
_encode = by_type({Direct: _encode_nothing, Sieve: _encode_queries}, inline=True)


@kernel
def encode_points(rows: Rows, scratch: Scratch, measures: np.ndarray) -> None:
    for i in range(len(measures)):
        measures[i, _SQUARED_NORM], measures[i, _UNIT] = encode_row(rows, i, i, scratch, i)


@kernel
def walk(tree: Tree, scanner: Any, task: Any, queries: np.ndarray, picks: np.ndarray, lanes: Lanes) -> None:
    """Walk the tree with `queries[picks]`. It is quickest when neighbours in `picks` are near each other."""
    waiting = stack_matrix(np.int64, 1, _DEEPEST)
    for first in range(0, len(picks), TILE):
        count = min(TILE, len(picks) - first)
        for lane in range(TILE):
            i = lanes.queries[lane] = picks[as_index(first + min(lane, count - 1))]
            for f in range(queries.shape[1]):
                lanes.tile[f, lane] = queries[as_index(i), f]
        _encode(scanner, lanes)
        limits = simd.where(-1 << count, FINISHED, _begin(task, lanes))
        waiting[0, 0], depth = 0, 1
        while depth and (limits <= FINISHED) != ALL_LANES:
            depth -= 1
            number = as_index(waiting[0, as_index(depth)])
            allowed = _enter(task, tree, lanes, number, limits)
            if (allowed <= FINISHED) == ALL_LANES:
                continue
            if not _box_distances(tree, lanes, number) * scanner.box_share <= allowed:
                continue
            node = tree.nodes[number]
            if node.right:
                leftwards = lanes.tile[as_index(node.feature), as_index(count // 2)] < node.cut
                waiting[0, as_index(depth)] = node.right if leftwards else number + 1
                waiting[0, as_index(depth + 1)] = number + 1 if leftwards else node.right
                depth += 2
            else:
                limits = _scan(scanner, tree, task, lanes, as_index(node.start), as_index(node.stop), limits)
        _finish(task, lanes, count)
