"""Explicit vectors for Numba code.

A `Vector` has any fixed number of lanes, which LLVM splits over the registers that the processor has. Arithmetic,
`&`, `|` and comparisons work lane by lane, and a number on the right-hand side fills every lane. A comparison
gives an integer with one bit for each lane.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from covey.jit.machine import I32, I64, call_llvm, check_extent, element_pointer


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.dtype, types.Float)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


# Building blocks for generated code


def suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def shuffle(builder: Any, left: Any, right: Any, positions: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(I32, len(positions))(positions))


def broadcast(builder: Any, value: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return shuffle(builder, first, first, [0] * lanes)


def multiply_add(builder: Any, left: Any, right: Any, total: Any) -> Any:
    return call_llvm(builder, f"fmuladd.{suffix(total.type)}", total.type, [left, right, total])


def first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    """A mask of the lanes below `count`."""
    positions = ir.VectorType(I32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", positions, broadcast(builder, builder.trunc(count, I32), lanes))


def read(builder: Any, pointer: Any, vector: Any, mask: Any = None) -> Any:
    """Load a vector. Lanes outside the mask are zero, and their memory is not touched."""
    pointer = builder.bitcast(pointer, vector.as_pointer())
    if mask is None:
        return builder.load(pointer, align=1)
    return call_llvm(builder, f"masked.load.{suffix(vector)}.p0", vector, [pointer, I32(1), mask, vector(None)])


def write(builder: Any, pointer: Any, value: Any, mask: Any = None) -> None:
    pointer = builder.bitcast(pointer, value.type.as_pointer())
    if mask is None:
        builder.store(value, pointer, align=1)
    else:
        call_llvm(builder, f"masked.store.{suffix(value.type)}.p0", ir.VoidType(), [value, pointer, I32(1), mask])


def converted(context: Any, builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    if source == target:
        return value
    if source.is_float and target.is_float:
        change = builder.fpext if target.dtype.bitwidth > source.dtype.bitwidth else builder.fptrunc
    else:
        change = builder.fptosi if source.is_float else builder.sitofp
    return change(value, context.get_value_type(target))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return broadcast(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)


def _operands(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    pairs = zip(arguments, signature.args, strict=True)
    return [_as_vector(context, builder, value, kind, signature.args[0]) for value, kind in pairs]


def _compare(builder: Any, order: str, left: Any, right: Any) -> Any:
    compare = builder.icmp_signed if isinstance(left.type.element, ir.IntType) else builder.fcmp_ordered
    return compare(order, left, right)


def _lesser(builder: Any, left: Any, right: Any, order: str = "<") -> Any:
    return builder.select(_compare(builder, order, left, right), left, right)


# Operators


def _define_operator(function: Any, generate: Any, compares: bool = False) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            if isinstance(left, Vector) and (right == left or isinstance(right, types.Number)):
                return types.int64 if compares else left
            return None

        return result

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        outcome = generate(builder, *_operands(context, builder, signature, arguments))
        return builder.zext(builder.bitcast(outcome, ir.IntType(outcome.type.count)), I64) if compares else outcome


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
_define_operator(operator.and_, ir.IRBuilder.and_)
_define_operator(operator.or_, ir.IRBuilder.or_)
_define_operator(operator.le, lambda builder, left, right: _compare(builder, "<=", left, right), compares=True)


# Memory


def _vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> Any:
    array, index = signature.args[:2]
    pointer = element_pointer(context, builder, array, arguments[0], index, arguments[1])
    check_extent(context, builder, array, arguments[0], pointer, I64(vector.lanes * vector.dtype.bitwidth // 8))
    return pointer


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Read `lanes` neighbouring values from `array[index]` on."""
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _vector_pointer(context, builder, signature, arguments, vector)
        return read(builder, pointer, context.get_value_type(vector))

    return vector(array, index, lanes), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector's bytes from `array[index]` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        write(builder, _vector_pointer(context, builder, signature, arguments, value), arguments[2])

    return types.void(array, index, value), generate


def _clipped(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int, access: Any) -> Any:
    """Run `access(pointer, mask)`, with a mask only where the vector would pass the end of the array's row."""
    array, index = signature.args[:2]
    pointer = element_pointer(context, builder, array, arguments[0], index, arguments[1])
    width = builder.extract_value(context.make_array(array)(context, builder, arguments[0]).shape, array.ndim - 1)
    column = arguments[1] if array.ndim == 1 else builder.extract_value(arguments[1], array.ndim - 1)
    left = builder.sub(width, column)
    with builder.if_else(builder.icmp_signed(">=", left, I64(lanes))) as (inside, at_end):
        with inside:
            whole = access(pointer, None), builder.block
        with at_end:
            part = access(pointer, first_lanes(builder, left, lanes)), builder.block
    return whole, part


@intrinsic(prefer_literal=True)
def load_clipped(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """As `load`, with zeros for the lanes past the end of the row."""
    vector = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = context.get_value_type(vector)
        branches = _clipped(
            context, builder, signature, arguments, vector.lanes, lambda at, mask: read(builder, at, kind, mask)
        )
        value = builder.phi(kind)
        for branch in branches:
            value.add_incoming(*branch)
        return value

    return vector(array, index, lanes), generate


@intrinsic
def store_clipped(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """As `store`, without the lanes past the end of the row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _clipped(
            context, builder, signature, arguments, value.lanes, lambda at, mask: write(builder, at, arguments[2], mask)
        )

    return types.void(array, index, value), generate


# Making and converting vectors


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, dtype: Any, lanes: Any) -> Any:
    """A vector with `value` in every lane."""
    vector = Vector(dtype.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], value, vector)

    return vector(value, dtype, lanes), generate


@intrinsic(prefer_literal=True)
def lane_numbers(typing: Any, lanes: Any) -> Any:
    """The int32 vector 0, 1, 2..."""
    vector = Vector(types.int32, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(vector)(list(range(vector.lanes)))

    return vector(lanes), generate


@intrinsic
def convert(typing: Any, value: Any, dtype: Any) -> Any:
    """Change the type of each lane. Floats become integers by truncation."""
    vector = Vector(dtype.dtype, value.lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return converted(context, builder, arguments[0], value, vector)

    return vector(value, dtype), generate


@intrinsic
def reinterpret(typing: Any, value: Any, dtype: Any) -> Any:
    """Read the same bits as another type of the same width."""
    vector = Vector(dtype.dtype, value.lanes)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(vector))

    return vector(value, dtype), generate


# Lane by lane


@intrinsic
def fma(typing: Any, left: Any, right: Any, total: Any) -> Any:
    """`left * right + total`, rounded once where the processor can."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return multiply_add(builder, *_operands(context, builder, signature, arguments))

    return left(left, right, total), generate


def _extreme(order: str) -> Any:
    def define(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first, second = _operands(context, builder, signature, arguments)
            return _lesser(builder, first, second, order)

        return left(left, right), generate

    return intrinsic(define)


def _unary(name: str) -> Any:
    def define(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return call_llvm(builder, f"{name}.{suffix(arguments[0].type)}", arguments[0].type, list(arguments))

        return value(value), generate

    return intrinsic(define)


# With a NaN on either side, both give the right-hand value.
minimum = _extreme("<")
maximum = _extreme(">")
sqrt = _unary("sqrt")
rint = _unary("rint")
absolute = _unary("fabs")


@intrinsic
def where(typing: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """Take `chosen` in the lanes whose bit is set and the vector `other` elsewhere."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = other.lanes
        mask = builder.bitcast(builder.trunc(arguments[0], ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))
        return builder.select(mask, _as_vector(context, builder, arguments[1], chosen, other), arguments[2])

    return other(types.int64, chosen, other), generate


# Across the lanes


@intrinsic
def lane(typing: Any, value: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return value.dtype(value, types.intp), generate


def _reduction(combine: Any) -> Any:
    def define(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            rest = arguments[0]
            lanes = value.lanes
            while lanes > 1:  # a fixed order, so that every processor rounds alike
                lanes //= 2
                halves = [shuffle(builder, rest, rest, list(range(start, start + lanes))) for start in (0, lanes)]
                rest = combine(builder, *halves)
            return builder.extract_element(rest, I32(0))

        return value.dtype(value), generate

    return intrinsic(define)


sum_of = _reduction(ir.IRBuilder.fadd)
least_of = _reduction(_lesser)
