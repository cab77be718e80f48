"""The one traversal of a kd-tree: a tile of queries, one in each lane, visits every point within each lane's limit.

A task says what a visit does: see `define_task`. Limits and distances are float64 and reduced: squared under the
Euclidean norm. A lane whose limit is negative has finished.

With few features a leaf is measured directly. With many, the tile kernel's fast products prefilter it.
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
_MAX_DEPTH = 64
_SQUARED_NORM, _UNIT = range(2)


class Lanes(NamedTuple):
    """One thread's tile of queries, and scratch for its task."""

    queries: np.ndarray  # int32 (TILE,): the query in each lane; the last one repeats
    tile: np.ndarray  # (features, TILE)
    values: np.ndarray  # float64 (any, TILE)
    marks: np.ndarray  # int32 (any, TILE)


class DirectScan(NamedTuple):
    """Leaves are measured by differences, which round as a plain loop over the features does."""

    box_factor: float = 1.0


class Prefilter(NamedTuple):
    """Leaves are prefiltered by products of encoded rows."""

    box_factor: float  # shrinks the distance to a box, which rounds differently from those to its points
    queries: Rows
    words: np.ndarray  # the tree's points, encoded and padded to whole panels
    measures: np.ndarray  # float32 (points, 2): _SQUARED_NORM and _UNIT
    encoding_error: float
    arithmetic_error: float
    scratch: Scratch
    tile: np.ndarray  # (words, TILE): the encoded queries
    tile_measures: np.ndarray  # float32 (2, TILE)


_DEFAULT_STEPS: dict[str, Any] = {
    "enter": lambda task, tree, lanes, node, limits: limits,
    "wanted": lambda task, lanes, j: ALL_LANES,
    "finish": lambda task, lanes, count: None,
}
_VERSIONS: dict[str, dict[type, Any]] = {step: {} for step in ("begin", "enter", "wanted", "visit", "finish")}
_begin, _enter, _wanted, _visit, _finish = (by_type(versions, inline=True) for versions in _VERSIONS.values())


def define_task(task: type, **steps: Callable[..., Any]) -> None:
    """Register a named tuple as a task. Limits and distances are vectors, and `hits` has a bit for each lane.

    - ``begin(task, lanes)`` returns the first limits.
    - ``enter(task, tree, lanes, node, limits)`` returns the limits that apply to a node.
    - ``wanted(task, lanes, j)`` returns the lanes that care about point `j`.
    - ``visit(task, lanes, j, hits, distances, limits)`` returns the new limits. Only the hits' distances are valid.
    - ``finish(task, lanes, count)`` stores the results of the first `count` lanes.
    """
    for step, versions in _VERSIONS.items():
        versions[task] = (_DEFAULT_STEPS | steps)[step]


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


def _scan_directly(direct: DirectScan, tree: Tree, task: Any, lanes: Lanes, start: int, stop: int, limits: Any) -> Any:
    for at in range(start, stop):
        j = as_index(at)
        distances = simd.splat(0, np.float64, TILE)
        for f in range(tree.points.shape[1]):
            distances = with_gap(tree.norm, distances, simd.load(lanes.tile, (f, 0), TILE) - tree.points[j, f])
        hits = (distances <= limits) & _wanted(task, lanes, j)
        if hits:
            limits = _visit(task, lanes, j, hits, distances, limits)
    return limits


@inlined
def _thresholds(prefilter: Prefilter, limits: Any) -> Any:
    """For each lane, a score that no point within its limit reaches. A score lacks the query's squared norm."""
    squared_norms = simd.load(prefilter.tile_measures, (_SQUARED_NORM, 0), TILE)
    scale = prefilter.queries.filter_scale
    radii = simd.sqrt(simd.convert(limits * scale * scale, np.float32))
    span = simd.sqrt(squared_norms) * 2 + radii  # at least |query| + |point|
    reach = radii + span * (1.1 * prefilter.encoding_error) + 3 * UNDERFLOW
    thresholds = reach * reach + span * span * (2 * prefilter.arithmetic_error) - squared_norms
    return simd.where(limits <= FINISHED, -np.inf, thresholds)


def _scan_prefiltered(
    prefilter: Prefilter, tree: Tree, task: Any, lanes: Lanes, start: int, stop: int, limits: Any
) -> Any:
    thresholds = _thresholds(prefilter, limits)
    scores = stack_matrix(np.float32, PANEL, TILE)
    factors = simd.load(prefilter.tile_measures, (_UNIT, 0), TILE) * -2
    for first in range(start, stop, PANEL):
        products = score_panel(PRODUCT, prefilter.tile, 0, prefilter.words, None, first)
        close = 0
        for at in range(PANEL):
            j = as_index(first + at)
            own = simd.splat(prefilter.measures[j, _SQUARED_NORM], np.float32, TILE)
            score = simd.fma(simd.convert(products[at], np.float32) * factors, prefilter.measures[j, _UNIT], own)
            simd.store(scores, (at, 0), score)
            close |= ((thresholds <= score) != ALL_LANES) << at  # a NaN, from a query too far out to encode, passes
        visited = False
        while close:
            at = lowest_bit(close)
            j = as_index(first + at)
            close &= close - 1
            hits = 0
            if j >= stop:
                break
            ruled_out = (thresholds <= simd.load(scores, (at, 0), TILE)) | (limits <= FINISHED)
            candidates = ~ruled_out & _wanted(task, lanes, j) & ALL_LANES
            distances = simd.splat(np.inf, np.float64, TILE)
            while candidates:
                lane = lowest_bit(candidates)
                distance = squared_distance(prefilter.queries, as_index(lanes.queries[lane]), tree.points, j, 0.0)
                distances = simd.where(1 << lane, distance, distances)
                hits |= 1 << lane
                candidates &= candidates - 1
            hits &= distances <= limits
            if hits:
                limits = _visit(task, lanes, j, hits, distances, limits)
                visited = True
        if visited:
            thresholds = _thresholds(prefilter, limits)
    return limits


def _encode_queries(prefilter: Prefilter, lanes: Lanes) -> None:
    for lane in range(TILE):
        i = as_index(lanes.queries[lane])
        squared_norm, unit = encode_row(prefilter.queries, i, i, prefilter.scratch, 0)
        prefilter.tile_measures[_SQUARED_NORM, lane] = squared_norm if squared_norm < 1e36 else np.nan
        prefilter.tile_measures[_UNIT, lane] = unit
        for word in range(len(prefilter.tile)):
            prefilter.tile[word, lane] = prefilter.scratch.words[0, word]


_scan = by_type({DirectScan: _scan_directly, Prefilter: _scan_prefiltered}, inline=True)
_encode = by_type({DirectScan: lambda direct, lanes: None, Prefilter: _encode_queries}, inline=True)


@kernel
def encode_points(rows: Rows, scratch: Scratch, measures: np.ndarray) -> None:
    for i in range(len(measures)):
        measures[i, _SQUARED_NORM], measures[i, _UNIT] = encode_row(rows, i, i, scratch, i)


@kernel
def traverse(tree: Tree, scanner: Any, task: Any, queries: np.ndarray, picks: np.ndarray, lanes: Lanes) -> None:
    """Run a task for `queries[picks]`. It is quickest when neighbours in `picks` are near each other."""
    stack = stack_matrix(np.int64, 1, _MAX_DEPTH)
    for first in range(0, len(picks), TILE):
        count = min(TILE, len(picks) - first)
        for lane in range(TILE):
            i = lanes.queries[lane] = picks[as_index(first + min(lane, count - 1))]
            for f in range(queries.shape[1]):
                lanes.tile[f, lane] = queries[as_index(i), f]
        _encode(scanner, lanes)
        limits = simd.where(-1 << count, FINISHED, _begin(task, lanes))
        stack[0, 0] = 0
        depth = 1
        while depth and (limits <= FINISHED) != ALL_LANES:
            depth -= 1
            number = as_index(stack[0, as_index(depth)])
            allowed = _enter(task, tree, lanes, number, limits)
            if (allowed <= FINISHED) == ALL_LANES:
                continue
            if not _box_distances(tree, lanes, number) * scanner.box_factor <= allowed:
                continue
            node = tree.nodes[number]
            if node.right:
                leftwards = lanes.tile[as_index(node.feature), as_index(count // 2)] < node.cut
                stack[0, as_index(depth)] = node.right if leftwards else number + 1
                stack[0, as_index(depth + 1)] = number + 1 if leftwards else node.right
                depth += 2
            else:
                limits = _scan(scanner, tree, task, lanes, as_index(node.start), as_index(node.stop), limits)
        _finish(task, lanes, count)
