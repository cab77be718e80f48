"""Fast random numbers for kernels.

This is SplitMix64 (Steele, Lea and Flood, 2014): each draw scrambles a counter, so a vector of draws costs little more
than one. A stream is an array of one uint64, the counter. A kernel reads it, counts up, and writes it back.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from covey.jit import simd
from covey.jit.machine import I32, I64

_GAMMA = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def new_stream(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**64, size=1, dtype=np.uint64)


def _scrambled(builder: Any, words: Any) -> Any:
    for shift, factor in _ROUNDS:
        words = builder.mul(builder.xor(words, builder.lshr(words, words.type(shift))), words.type(factor))
    return words


@intrinsic
def draw(typing: Any, counter: Any) -> Any:
    """Two uniform numbers in [0, 1), of 32 bits each, and the next counter."""
    result = types.Tuple([types.float64, types.float64, types.uint64])

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = _scrambled(builder, arguments[0])
        double = ir.DoubleType()
        halves = [builder.lshr(word, I64(32)), builder.and_(word, I64(2**32 - 1))]
        numbers = [builder.fmul(builder.sitofp(half, double), double(2.0**-32)) for half in halves]
        return context.make_tuple(builder, result, [*numbers, builder.add(arguments[0], I64(_GAMMA))])

    return result(types.uint64), generate


def _vector_draw(fields: list[tuple[int, int]]) -> Any:
    """Define a draw of float32 vectors in [0, 1), one from each (lowest bit, width) of a lane's 32 random bits."""

    def define(typing: Any, counter: Any, lanes: Any) -> Any:
        vector = simd.Vector(types.float32, lanes.literal_value)
        result = types.Tuple([vector] * len(fields) + [types.uint64])
        n_words = vector.lanes // 2

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            *steps, stride = [word * _GAMMA % 2**64 for word in range(n_words + 1)]
            counters = builder.add(simd.broadcast(builder, arguments[0], n_words), ir.VectorType(I64, n_words)(steps))
            bits = builder.bitcast(_scrambled(builder, counters), ir.VectorType(I32, vector.lanes))
            numbers = []
            for lowest, width in fields:
                field = builder.and_(builder.lshr(bits, bits.type(lowest)), bits.type(2**width - 1))
                whole = builder.sitofp(field, context.get_value_type(vector))
                numbers.append(builder.fmul(whole, whole.type(2.0**-width)))
            return context.make_tuple(builder, result, [*numbers, builder.add(arguments[0], I64(stride))])

        return result(types.uint64, lanes), generate

    return intrinsic(prefer_literal=True)(define)


draw_vector = _vector_draw([(8, 24)])
"""Given the counter and a number of lanes: a vector of uniform numbers of 24 bits each, and the next counter."""
draw_two_vectors = _vector_draw([(0, 16), (16, 16)])
"""As `draw_vector`, but two vectors of 16 bits a number for the price of one."""
