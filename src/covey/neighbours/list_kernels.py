"""Each query's list of its nearest rows so far, in order.

An entry is an int64 key: the bits of a float32 squared distance, and then the row's number. Keys order as the distances
do and never tie. So a list does not depend on the order in which it is offered rows, or on which thread offers them.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from covey.jit import simd
from covey.jit.compiler import inlined
from covey.jit.machine import I32, I64, aligned_zeros, as_index, atomic_add, atomic_claim, pause, round_up

SLOTS = 16  # the keys of a list are a multiple of this many
NO_ROW = -1
_EMPTY = 0x7F800000_FFFFFFFF  # NO_ROW, infinitely far


class Lists(NamedTuple):
    keys: np.ndarray  # (queries, slots)
    locks: np.ndarray  # int64 (queries,): 1 while a thread changes the list
    length: int  # the slots that count; those after them hold anything

    @property
    def rows(self) -> np.ndarray:
        """A view of the listed rows."""
        return self.keys.view(np.int32)[:, : 2 * self.length : 2]

    @property
    def limits(self) -> np.ndarray:
        """The squared distance of each list's last row."""
        return self.keys.view(np.float32)[:, 2 * self.length - 1]

    def part(self, picks: Any) -> "Lists":
        return Lists(self.keys[picks], self.locks[picks], self.length)


def empty_lists(n_queries: int, length: int) -> Lists:
    keys = aligned_zeros(n_queries, round_up(length, SLOTS), np.int64)
    keys.fill(_EMPTY)
    return Lists(keys, np.zeros(n_queries, np.int64), length)


@intrinsic
def _key(typing: Any, square: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.or_(builder.shl(builder.zext(builder.bitcast(arguments[0], I32), I64), I64(32)), arguments[1])

    return types.int64(types.float32, types.int64), generate


@intrinsic
def _square_in(typing: Any, key: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.trunc(builder.lshr(arguments[0], I64(32)), I32), ir.FloatType())

    return types.float32(types.int64), generate


@intrinsic
def _shifted(typing: Any, before: Any, here: Any) -> Any:
    """The last lane of `before`, and then all but the last of `here`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return simd.shuffle(builder, arguments[0], arguments[1], list(range(here.lanes - 1, 2 * here.lanes - 1)))

    return here(before, here), generate


@intrinsic
def lanes_with(typing: Any, vector: Any, value: Any) -> Any:
    """A bit for each lane that equals an integer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wanted = simd.broadcast(builder, context.cast(builder, arguments[1], value, vector.dtype), vector.lanes)
        equal = builder.icmp_signed("==", arguments[0], wanted)
        return builder.zext(builder.bitcast(equal, ir.IntType(vector.lanes)), I64)

    return types.int64(vector, value), generate


@inlined
def limit_of(lists: Lists, i: int) -> float:
    """No row beyond this squared distance can enter the list. It only falls, so reading it needs no lock."""
    return _square_in(lists.keys[i, as_index(lists.length - 1)])


@inlined
def listed_lanes(lists: Lists, i: int, rows: Any) -> int:
    """Which of these rows are in the list. Without the lock it may overlook some."""
    listed = 0
    for first in range(0, lists.length, SLOTS):
        for slot in range(SLOTS):
            listed |= lanes_with(rows, lists.keys[i, as_index(first + slot)])
    return listed


@inlined
def lock(lists: Lists, i: int) -> None:
    while not atomic_claim(lists.locks, i, 0):
        pause()


@inlined
def unlock(lists: Lists, i: int) -> None:
    atomic_add(lists.locks, i, -1)


@inlined
def offer(lists: Lists, i: int, square: float, row: int) -> None:
    """Put a row in its place, unless it is listed. It must come with the same distance each time."""
    key = _key(square if square > 0 else np.float32(0), row)
    is_listed = 0
    for first in range(0, lists.length, SLOTS):
        is_listed |= lanes_with(simd.load(lists.keys, (i, first), SLOTS), key)
    if is_listed:
        return
    before = simd.splat(0, np.int64, SLOTS)
    for first in range(0, lists.length, SLOTS):
        here = simd.load(lists.keys, (i, first), SLOTS)
        simd.store(lists.keys, (i, first), simd.minimum(here, simd.maximum(_shifted(before, here), key)))
        before = here
