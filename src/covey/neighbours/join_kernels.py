"""The join: each query of a group meets each target of that group in the tile kernel, and lists the nearest.

The targets are packed into tiles, a few hundred at a time, and the queries are read in place.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from covey.core.tile import BYTE_PRODUCT, HAS_BYTE_PRODUCT, PANEL, PRODUCT, TILE, score_panel
from covey.jit import simd
from covey.jit.compiler import inlined, kernel
from covey.jit.machine import I32, I64, VECTOR_BYTES, as_index, lowest_bit, prefetch, stack_matrix
from covey.neighbours.list_kernels import Lists, lanes_with, limit_of, listed_lanes, lock, offer, unlock
from covey.neighbours.point_kernels import NO_LABEL, Codes

SIDE = VECTOR_BYTES // 4  # of the square of words that is transposed in registers
N_TILES = 64 // PANEL  # packed at once, so that one integer has a bit for each tile and each query of a panel
N_PACKED = N_TILES * TILE
_ON_BYTES = BYTE_PRODUCT if HAS_BYTE_PRODUCT else PRODUCT
_AHEAD = 32  # queries: so the rows of the next small group are fetched before it is packed
_BIAS = 128  # makes a tile's bytes unsigned
ONE_WAY, MUTUAL, AGAIN = range(3)
_SQUARED_NORM, _UNIT, _LIMIT = range(3)
_ROW, _LABEL = range(2)


class Groups(NamedTuple):
    queries: np.ndarray  # int32 rows
    targets: np.ndarray
    spans: np.ndarray  # (groups, 4): where each one's queries start and stop, and where its targets do


@intrinsic
def _transposed(typing: Any, square: Any, are_bytes: Any) -> Any:
    """The columns of a SIDE x SIDE matrix, with the bias on any bytes. Each round weaves the two halves of its rows."""
    vector = simd.Vector(square.dtype, SIDE)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(square)(context, builder, arguments[0]).data
        flips = simd.broadcast(builder, builder.select(arguments[1], I32(_BIAS * 0x01010101), I32(0)), SIDE)
        lines = [
            simd.read(builder, builder.gep(data, [I64(row * SIDE)]), ir.VectorType(I32, SIDE)) for row in range(SIDE)
        ]
        half = SIDE // 2
        weaves = [[start + at // 2 + at % 2 * SIDE for at in range(SIDE)] for start in (0, half)]
        for _ in range(half.bit_length()):
            lines = [
                simd.shuffle(builder, lines[at], lines[at + half], weave) for at in range(half) for weave in weaves
            ]
        lines = [builder.bitcast(builder.xor(line, flips), context.get_value_type(vector)) for line in lines]
        return context.make_tuple(builder, signature.return_type, lines)

    return types.UniTuple(vector, SIDE)(square, types.boolean), generate


@intrinsic
def _unbiased(typing: Any, products: Any, total: Any) -> Any:
    """The products less what the bias added, in float32. It is taken off first, so that both rows of a pair agree."""
    vector = simd.Vector(types.float32, TILE)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if products.is_float:
            return arguments[0]
        excess = simd.broadcast(builder, builder.mul(arguments[1], I32(_BIAS)), TILE)
        return builder.sitofp(builder.sub(arguments[0], excess), context.get_value_type(vector))

    return vector(products, types.int32), generate


@inlined
def _fetch(codes: Codes, i: int) -> None:
    prefetch(codes.facts, i)
    for word in range(0, codes.words.shape[1], 16):
        prefetch(codes.words, (i, word))


@inlined
def _pack(targets: Codes, rows: np.ndarray, count: int, tiles: np.ndarray) -> None:
    depth = len(tiles) // N_TILES
    square = stack_matrix(tiles.dtype, SIDE, SIDE)
    for lane in range(0, count, SIDE):
        for word in range(0, depth, SIDE):
            for at in range(SIDE):
                simd.store(square, (at, 0), simd.load_clipped(targets.words, (rows[_ROW, lane + at], word), SIDE))
            lines = _transposed(square, targets.are_bytes)
            for at in range(SIDE):
                simd.store(tiles, (lane // TILE * depth + word + at, lane % TILE), lines[at])


@inlined
def _others(rows: np.ndarray, left: int, label: int) -> int:
    return ~lanes_with(simd.load(rows, (_LABEL, left), TILE), label) if label != NO_LABEL else -1


@inlined
def _first_limit(scores: np.ndarray, at: int, n_tiles: int, rows: np.ndarray, label: int, count: int) -> Any:
    """A score that `count` targets reach, and few more: that rank among the least scores of the lanes."""
    least = infinities = simd.splat(np.inf, np.float32, TILE)
    for left in range(0, n_tiles * TILE, TILE):
        least = simd.where(_others(rows, left, label), simd.minimum(simd.load(scores, (at, left), TILE), least), least)
    ranks = simd.splat(0, np.float32, TILE)
    for lane in range(TILE):
        ranks = simd.where(simd.splat(simd.lane(least, lane), np.float32, TILE) <= least, ranks + 1, ranks)
    return max(simd.least_of(simd.where(~(ranks <= count - 1), least, infinities)), np.float32(0))


@kernel
def join(queries: Codes, targets: Codes, groups: Groups, mode: int, tiles: np.ndarray, lists: Lists) -> None:
    """In the mode MUTUAL the targets list the queries too. AGAIN is for pairs of which many have met before."""
    depth = len(tiles) // N_TILES
    packed = stack_matrix(np.float32, 3, N_PACKED)
    rows = stack_matrix(np.int32, 2, N_PACKED)
    own = stack_matrix(np.float32, 3, PANEL)
    panel = stack_matrix(np.int32, 2, PANEL)
    scores = stack_matrix(np.float32, PANEL, N_PACKED)
    for group in range(len(groups.spans)):
        start, stop = groups.spans[group, 0], groups.spans[group, 1]
        end = groups.spans[group, 3] if start < stop else 0
        for first in range(groups.spans[group, 2], end, N_PACKED):
            count = min(N_PACKED, end - first)
            n_tiles = (count + TILE - 1) // TILE
            for at in range(n_tiles * TILE):
                j = rows[_ROW, at] = groups.targets[as_index(first + min(at, count - 1))]
                _fetch(targets, as_index(j))
            for at in range(n_tiles * TILE):
                j = as_index(rows[_ROW, at])
                rows[_LABEL, at] = targets.facts[j].label
                packed[_SQUARED_NORM, at] = targets.facts[j].squared_norm if at < count else np.nan
                packed[_UNIT, at] = targets.facts[j].unit
                packed[_LIMIT, at] = limit_of(lists, j) if mode == MUTUAL else -np.inf
            _pack(targets, rows, count, tiles)

            for top in range(start, stop, PANEL):
                for at in range(PANEL):
                    i = as_index(groups.queries[as_index(min(top + at, stop - 1))])
                    panel[0, at], panel[1, at] = i, queries.facts[i].total
                    own[_SQUARED_NORM, at] = queries.facts[i].squared_norm if top + at < stop else np.nan
                    own[_UNIT, at] = queries.facts[i].unit * -2
                    own[_LIMIT, at] = limit_of(lists, i)
                    i = as_index(groups.queries[as_index(min(top + _AHEAD + at, len(groups.queries) - 1))])
                    _fetch(queries, i)
                    prefetch(lists.locks, i)
                    for slot in range(0, lists.length, 8):
                        prefetch(lists.keys, (i, slot))

                close = 0
                for tile in range(n_tiles):
                    if queries.are_bytes:
                        products = score_panel(_ON_BYTES, tiles, tile * depth, queries.words, panel, 0)
                    else:
                        products = score_panel(PRODUCT, tiles, tile * depth, queries.words, panel, 0)
                    norms = simd.load(packed, (_SQUARED_NORM, tile * TILE), TILE)
                    units = simd.load(packed, (_UNIT, tile * TILE), TILE)
                    limits = simd.load(packed, (_LIMIT, tile * TILE), TILE)
                    for at in range(PANEL):
                        product = _unbiased(products[at], panel[1, at])
                        score = simd.fma(product, units * own[_UNIT, at], norms + own[_SQUARED_NORM, at])
                        simd.store(scores, (at, tile * TILE), score)
                        close |= ((score <= simd.maximum(limits, own[_LIMIT, at])) != 0) << (at * N_TILES + tile)

                for at in range(min(PANEL, stop - top)):
                    if own[_LIMIT, at] == np.inf:
                        label = queries.facts[as_index(panel[0, at])].label
                        own[_LIMIT, at] = _first_limit(scores, at, n_tiles, rows, label, lists.length)
                while close:
                    bit = as_index(lowest_bit(close))
                    close &= close - 1
                    at, left = bit // N_TILES, bit % N_TILES * TILE
                    i = as_index(panel[0, at])
                    others = _others(rows, left, queries.facts[i].label)
                    hits = others & (simd.load(scores, (at, left), TILE) <= min(own[_LIMIT, at], limit_of(lists, i)))
                    if mode == AGAIN:
                        hits &= ~listed_lanes(lists, i, simd.load(rows, (_ROW, left), TILE))
                    if hits:
                        lock(lists, i)
                        while hits:
                            place = as_index(left + lowest_bit(hits))
                            hits &= hits - 1
                            offer(lists, i, scores[at, place], rows[_ROW, place])
                        unlock(lists, i)
                    hits = others & (simd.load(scores, (at, left), TILE) <= simd.load(packed, (_LIMIT, left), TILE))
                    while hits:
                        place = as_index(left + lowest_bit(hits))
                        hits &= hits - 1
                        j = as_index(rows[_ROW, place])
                        lock(lists, j)
                        offer(lists, j, scores[at, place], i)
                        unlock(lists, j)
                        packed[_LIMIT, place] = limit_of(lists, j)
