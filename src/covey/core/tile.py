"""The tile kernel: a tile of points, one in each vector lane, scored against a panel of points read in place.

Python loops unroll the code while it is generated, so this one definition serves every dtype, vector width and
inner operation. The scores stay in registers, and the caller decides what to do with them.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from covey.jit import simd
from covey.jit.machine import (
    FEATURES,
    HAS_AVX2,
    HAS_AVX512,
    I32,
    I64,
    VECTOR_BYTES,
    call_llvm,
    check_extent,
    keep_rolled,
)

TILE = 32 if HAS_AVX512 else 16  # points in a tile
PANEL = 8 if HAS_AVX512 else 4  # points scored against it at once
QUAD = 4  # features packed at once

PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE, MISMATCH, BYTE_PRODUCT = range(5)

# On x86 an int32 word holds two int16 features, whose products come at twice the rate of float32.
HAS_PAIRED_PRODUCT = HAS_AVX2
WORD = np.int32 if HAS_PAIRED_PRODUCT else np.float32
# With VNNI it can hold four bytes, at twice that rate again. The tile's are unsigned, and the panel's signed.
HAS_BYTE_PRODUCT = HAS_AVX2 and ("+avx512vnni" if HAS_AVX512 else "+avxvnni") in FEATURES


def _paired_product(builder: Any, points: Any, other: Any, total: Any) -> Any:
    halves = ir.VectorType(ir.IntType(16), 2 * total.type.count)
    name = "x86.avx512.pmaddw.d.512" if HAS_AVX512 else "x86.avx2.pmadd.wd"
    products = call_llvm(builder, name, total.type, [builder.bitcast(points, halves), builder.bitcast(other, halves)])
    return builder.add(total, products)


def _add_term(builder: Any, operation: int, points: Any, other: Any, total: Any) -> Any:
    if operation == PRODUCT:
        product = _paired_product if total.type.element == I32 else simd.multiply_add
        return product(builder, points, other, total)
    if operation == BYTE_PRODUCT:
        return call_llvm(builder, f"x86.avx512.vpdpbusd.{8 * VECTOR_BYTES}", total.type, [total, points, other])
    if operation == MISMATCH:  # NaN marks a missing value, which matches everything
        return builder.fadd(total, builder.uitofp(builder.fcmp_ordered("!=", points, other), total.type))
    difference = builder.fsub(points, other)
    if operation == SQUARED_DIFFERENCE:
        return simd.multiply_add(builder, difference, difference, total)
    return builder.fadd(total, call_llvm(builder, f"fabs.{simd.suffix(total.type)}", total.type, [difference]))


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        parts = [simd.shuffle(builder, left, right, both) for left, right in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


class _Matrix:
    """A C-ordered matrix inside generated code."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        struct = context.make_array(kind)(context, builder, value)
        self.builder = builder
        self.data = struct.data
        self.width = builder.extract_value(struct.shape, kind.ndim - 1)
        self._itemsize = struct.itemsize
        self._check_extent = partial(check_extent, context, builder, kind, value)

    def span(self, start: Any, length: Any) -> Any:
        """Point at `length` values, from the flat position `start` on."""
        pointer = self.builder.gep(self.data, [start])
        self._check_extent(pointer, self.builder.mul(length, self._itemsize))
        return pointer

    def row(self, index: Any) -> Any:
        return self.span(self.builder.mul(index, self.width), self.width)


def _row_index(context: Any, builder: Any, kind: Any, indices: Any, position: Any) -> Any:
    """Row number `indices[position]`, or `position` itself when `indices` is None."""
    if kind == types.none:
        return position
    return builder.zext(builder.load(_Matrix(context, builder, kind, indices).span(position, I64(1))), I64)


@intrinsic(prefer_literal=True)
def score_panel(typing: Any, operation: Any, tiles: Any, top: Any, panel: Any, indices: Any, first: Any) -> Any:
    """Score one tile against PANEL points, and return a vector of TILE scores for each of them.

    The tile starts at row `top` of `tiles`, whose rows hold one feature for TILE points. The points are the rows
    `indices[first:first + PANEL]` of `panel`, or its rows from `first` on if `indices` is None.
    """
    vector = simd.Vector(tiles.dtype, TILE)
    lanes = VECTOR_BYTES * 8 // tiles.dtype.bitwidth
    at_once = PANEL * 32 // tiles.dtype.bitwidth  # what the registers hold

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        register = ir.VectorType(context.get_value_type(tiles.dtype), lanes)
        points = _Matrix(context, builder, panel, arguments[3])
        packed = _Matrix(context, builder, tiles, arguments[1])
        tile = packed.span(builder.mul(arguments[2], packed.width), builder.mul(points.width, I64(TILE)))
        positions = [builder.add(arguments[5], I64(offset)) for offset in range(PANEL)]
        rows = [points.row(_row_index(context, builder, indices, arguments[4], position)) for position in positions]
        scores = []
        for start in range(0, PANEL, at_once):
            totals = [
                [cgutils.alloca_once_value(builder, register(None)) for _ in range(TILE // lanes)]
                for _ in range(at_once)
            ]
            with cgutils.for_range(builder, points.width) as feature:
                line = builder.gep(tile, [builder.mul(feature.index, I64(TILE))])
                parts = [simd.read(builder, builder.gep(line, [I64(at)]), register) for at in range(0, TILE, lanes)]
                for row, row_totals in zip(rows[start:], totals, strict=False):
                    other = simd.broadcast(builder, builder.load(builder.gep(row, [feature.index])), lanes)
                    for part, total in zip(parts, row_totals, strict=True):
                        term = _add_term(builder, operation.literal_value, part, other, builder.load(total))
                        builder.store(term, total)
            keep_rolled(builder)
            scores += [_join(builder, [builder.load(total) for total in row_totals]) for row_totals in totals]
        return context.make_tuple(builder, signature.return_type, scores)

    return types.UniTuple(vector, PANEL)(operation, tiles, types.intp, panel, indices, types.intp), generate


def _transpose_quads(builder: Any, blocks: list[Any]) -> list[Any]:
    """Transpose the 4 x 4 blocks that four vectors form, with shuffles that stay inside 128 bits."""
    lanes = blocks[0].type.count

    def mix(left: Any, right: Any, pattern: tuple[int, ...]) -> Any:
        order = [start + at % QUAD + lanes * (at // QUAD) for start in range(0, lanes, QUAD) for at in pattern]
        return simd.shuffle(builder, left, right, order)

    woven = [[mix(blocks[at], blocks[at + 1], half) for at in (0, 2)] for half in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(left, right, half) for left, right in woven for half in ((0, 1, 4, 5), (2, 3, 6, 7))]


@intrinsic
def pack_tile(typing: Any, values: Any, indices: Any, first: Any, stop: Any, scale: Any, shift: Any, tile: Any) -> Any:
    """Fill `tile` with `values[indices[first:stop]] * scale + shift`, a point in each lane. The last one repeats.

    `shift` and the rows of `tile` must be padded to a multiple of QUAD features.
    """
    lanes = VECTOR_BYTES // 4

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source = _Matrix(context, builder, values, arguments[0])
        target = _Matrix(context, builder, tile, arguments[6])
        shifts = _Matrix(context, builder, shift, arguments[5]).data
        quad = ir.VectorType(context.get_value_type(values.dtype), QUAD)
        factor = simd.broadcast(builder, arguments[4], lanes)
        last = builder.sub(arguments[3], I64(1))
        kinds = simd.Vector(values.dtype, lanes), simd.Vector(tile.dtype, lanes)

        def pack_quad(rows: list[Any], lane: Any, feature: Any, mask: Any) -> None:
            offset = _join(builder, [simd.read(builder, builder.gep(shifts, [feature]), quad)] * (lanes // QUAD))
            quads = [simd.read(builder, builder.gep(row, [feature]), quad, mask) for row in rows]
            blocks = [simd.multiply_add(builder, _join(builder, quads[at::QUAD]), factor, offset) for at in range(QUAD)]
            blocks = [simd.converted(context, builder, block, *kinds) for block in blocks]
            for at, line in enumerate(_transpose_quads(builder, blocks)):
                simd.write(builder, builder.gep(target.row(builder.add(feature, I64(at))), [lane]), line)

        whole = builder.and_(source.width, I64(-QUAD))
        with cgutils.for_range_slice(builder, I64(0), I64(TILE), I64(lanes)) as (lane, _):
            positions = [builder.add(builder.add(arguments[2], lane), I64(at)) for at in range(lanes)]
            positions = [call_llvm(builder, "smin.i64", I64, [position, last]) for position in positions]
            rows = [source.row(_row_index(context, builder, indices, arguments[1], position)) for position in positions]
            with cgutils.for_range_slice(builder, I64(0), whole, I64(QUAD)) as (feature, _):
                pack_quad(rows, lane, feature, None)
            keep_rolled(builder)
            with builder.if_then(builder.icmp_signed("<", whole, source.width)):
                pack_quad(rows, lane, whole, simd.first_lanes(builder, builder.sub(source.width, whole), QUAD))

    return types.void(values, indices, types.intp, types.intp, values.dtype, shift, tile), generate
