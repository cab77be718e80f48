"""Exponentials and logarithms of vectors."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from covey.jit import simd
from covey.jit.compiler import inlined
from covey.jit.simd import convert, fma, maximum, minimum, reinterpret, rint

LOG2_E = math.log2(math.e)
LN_2 = math.log(2)
_LIMIT = 40.0  # the square of exp(-40) is still a normal float32, and slow subnormal numbers never arise
_LAYOUTS: dict[int, Any] = {32: np.finfo(np.float32), 64: np.finfo(np.float64)}


@intrinsic
def _power_of_two(typing: Any, octaves: Any) -> Any:
    """For whole numbers within the range of normal floats. Adding a large number leaves them in the lowest bits."""
    width = octaves.dtype.bitwidth
    layout = _LAYOUTS[octaves.dtype.bitwidth]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats = arguments[0].type
        integers = ir.VectorType(ir.IntType(width), octaves.lanes)
        biased = builder.fadd(arguments[0], floats([2.0**layout.nmant + layout.maxexp - 1] * octaves.lanes))
        exponents = builder.shl(builder.bitcast(biased, integers), integers([int(layout.nmant)] * octaves.lanes))
        return builder.bitcast(exponents, floats)

    return octaves(octaves), generate


def _series(coefficient: Callable[[int], float], n_terms: dict[int, int]) -> Any:
    """A power series, with as many terms as each width of float needs."""

    def define(typing: Any, values: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            powers = reversed(range(n_terms[values.dtype.bitwidth]))
            total, *terms = (arguments[0].type([coefficient(power)] * values.lanes) for power in powers)
            for term in terms:
                total = simd.multiply_add(builder, total, arguments[0], term)
            return total

        return values(values), generate

    return intrinsic(define)


_rough_exp_series = _series(lambda power: 1 / math.factorial(power), {32: 6})
_exp2_series = _series(lambda power: LN_2**power / math.factorial(power), {32: 7, 64: 13})
_atanh_series = _series(lambda power: 2 * LOG2_E / (2 * power + 1), {64: 11})


@inlined
def exp(values: Any) -> Any:
    """Of float32 lanes, to a relative error of 1e-5. Arguments are held within [-40, 40]."""
    values = minimum(maximum(values, -_LIMIT), _LIMIT)
    octaves = rint(values * LOG2_E)
    return _rough_exp_series(fma(octaves, -LN_2, values)) * _power_of_two(octaves)


@inlined
def exp2(values: Any) -> Any:
    """Of float32 or float64 lanes, to a few roundings. The results must be normal floats."""
    octaves = rint(values)
    return _exp2_series(values - octaves) * _power_of_two(octaves)


@inlined
def log2(values: Any) -> Any:
    """Of float64 lanes from 1e-300 to 1e300, to a few roundings."""
    octaves = rint(fma(convert(reinterpret(values, np.int64), np.float64), 2.0**-52, -1023.0))
    near_one = values * _power_of_two(octaves * -1.0)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return fma(_atanh_series(ratio * ratio), ratio, octaves)
