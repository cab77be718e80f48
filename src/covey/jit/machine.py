"""What the target processor offers, and the few single instructions that kernels need beyond Numba's."""

import ctypes
import sys
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

I32 = ir.IntType(32)
I64 = ir.IntType(64)

_features = numba.config.CPU_FEATURES
FEATURES = frozenset((codegen.get_host_cpu_features() if _features is None else _features).split(","))
HAS_AVX512 = "+avx512bw" in FEATURES
HAS_AVX2 = "+avx2" in FEATURES
VECTOR_BYTES = 64 if HAS_AVX512 else 32 if HAS_AVX2 else 16
INSTRUCTION_SET = "AVX-512" if HAS_AVX512 else "AVX2" if HAS_AVX2 else "NEON" if "+neon" in FEATURES else "128-bit"


def aligned_zeros(n_rows: int, n_columns: int, dtype: Any) -> np.ndarray:
    """Allocate a matrix on a cache line: a vector load that straddles two lines costs twice."""
    size = n_rows * n_columns * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return np.ndarray((n_rows, n_columns), dtype, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def call_llvm(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    return _call(builder, f"llvm.{name}", result, arguments)


def element_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, index_type: Any, index: Any, is_read: bool = True
) -> Any:
    """Point at `array[index]`, for an integer or a tuple of integers that are not negative."""
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
        indices = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    else:
        indices = [context.cast(builder, index, index_type, types.intp)]
    struct = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(
        context, builder, array_type, struct, indices, boundscheck=is_read and context.enable_boundscheck
    )


def check_extent(context: Any, builder: Any, array_type: Any, array: Any, pointer: Any, n_bytes: Any) -> None:
    """Under NUMBA_BOUNDSCHECK, raise IndexError unless the bytes from `pointer` on lie in a contiguous array."""
    if not (context.enable_boundscheck and array_type.is_contig):
        return
    struct = context.make_array(array_type)(context, builder, array)
    first = builder.sub(builder.ptrtoint(pointer, I64), builder.ptrtoint(struct.data, I64))
    for offset in (first, builder.add(first, builder.sub(n_bytes, I64(1)))):
        cgutils.do_boundscheck(context, builder, offset, builder.mul(struct.nitems, struct.itemsize))


@intrinsic(prefer_literal=True)
def stack_matrix(typing: Any, dtype: Any, n_rows: Any, n_columns: Any) -> Any:
    """An unfilled matrix of constant shape that lives until the calling function returns."""
    matrix = types.Array(dtype.dtype, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shape = (n_rows.literal_value, n_columns.literal_value)
        size = matrix.dtype.bitwidth // 8
        data = cgutils.alloca_once(builder, context.get_data_type(matrix.dtype), shape[0] * shape[1])
        data.align = 64
        struct = context.make_array(matrix)(context, builder)
        strides = [I64(shape[1] * size), I64(size)]
        lengths = [I64(length) for length in shape]
        context.populate_array(struct, data=data, shape=lengths, strides=strides, itemsize=I64(size), meminfo=None)
        return struct._getvalue()

    return matrix(dtype, n_rows, n_columns), generate


def keep_rolled(builder: Any) -> None:
    """Stop LLVM unrolling the loop that `builder` has just left, where that would spill its registers."""
    module = builder.module
    latch = builder.function.blocks[builder.function.blocks.index(builder.block) - 1]
    loop = ir.MDValue(module, [], str(len(module.metadata)))
    loop.operands = (loop, module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")]))
    latch.terminator.set_metadata("llvm.loop", loop)


@intrinsic
def as_index(typing: Any, value: Any) -> Any:
    """Widen an integer that is not negative. Indexing with it then skips Numba's test for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.and_(context.cast(builder, arguments[0], value, types.intp), I64(2**62 - 1))

    return types.intp(value), generate


@intrinsic
def read_only(typing: Any, array: Any) -> Any:
    """The same array, typed like an input, so that a helper that takes both is compiled once."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return arguments[0]

    return array.copy(readonly=True)(array), generate


@intrinsic
def itemsize(typing: Any, array: Any) -> Any:
    """`array.itemsize`, as a constant that LLVM can see."""
    return types.intp(array), lambda context, builder, signature, arguments: I64(array.dtype.bitwidth // 8)


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """A hint that never faults, so it may point past the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = element_pointer(context, builder, array, arguments[0], index, arguments[1], is_read=False)
        call_llvm(
            builder, "prefetch.p0", ir.VoidType(), [builder.bitcast(pointer, cgutils.voidptr_t), I32(0), I32(3), I32(1)]
        )

    return types.void(array, index), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def atomic_read(typing: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = element_pointer(context, builder, counters, arguments[0], index, arguments[1])
        return builder.load_atomic(pointer, "acquire", 8, typ=I64)

    return types.int64(counters, index), generate


@intrinsic
def atomic_add(typing: Any, counters: Any, index: Any, amount: Any) -> Any:
    """Add to a counter and return its new value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = element_pointer(context, builder, counters, arguments[0], index, arguments[1])
        return builder.add(builder.atomic_rmw("add", pointer, arguments[2], "acq_rel"), arguments[2])

    return types.int64(counters, index, types.int64), generate


@intrinsic
def atomic_raise(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Raise a float64 entry to at least `value`, which is not negative and so orders like its bits."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = element_pointer(context, builder, array, arguments[0], index, arguments[1])
        builder.atomic_rmw(
            "max", builder.bitcast(pointer, I64.as_pointer()), builder.bitcast(arguments[2], I64), "monotonic"
        )

    return types.void(array, index, types.float64), generate


@intrinsic
def atomic_claim(typing: Any, counters: Any, index: Any, expected: Any) -> Any:
    """Raise a counter by one if it still holds `expected`, and say whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = element_pointer(context, builder, counters, arguments[0], index, arguments[1])
        outcome = builder.cmpxchg(pointer, arguments[2], builder.add(arguments[2], I64(1)), "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, index, types.int64), generate


def emit_pause(builder: Any) -> None:
    architecture = builder.module.triple.partition("-")[0]
    if architecture == "x86_64":
        call_llvm(builder, "x86.sse2.pause", ir.VoidType(), [])
    elif architecture in ("aarch64", "arm64"):  # `yield` does nothing on most Arm cores, but `isb sy` stalls briefly
        call_llvm(builder, "aarch64.isb", ir.VoidType(), [I32(15)])


@intrinsic
def pause(typing: Any) -> Any:
    """Tell the processor that this thread is waiting for another. It may take no time at all."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_pause(builder)

    return types.void(), generate


@intrinsic
def nanoseconds(typing: Any) -> Any:
    """`time.perf_counter_ns()`, from the C function of Python's that needs no GIL."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if sys.version_info < (3, 13):
            return _call(builder, "_PyTime_GetPerfCounter", I64, [])
        now = cgutils.alloca_once(builder, I64)
        _call(builder, "PyTime_PerfCounterRaw", I32, [now])
        return builder.load(now)

    return types.int64(), generate
