"""UMAP's stochastic gradient descent, with a vertex in each vector lane.

In an epoch a vertex moves only itself, and sees the others where the last epoch left them. So any thread may take any
vertices, and the result is the same. A group is LANES vertices, and its k-th slot holds the k-th heaviest edge of each.
A slot is visited as often as its heaviest edge would be, and the lighter edges take shorter steps.

Three things depart from the paper, and each keeps more neighbours together. The rate falls as a cube, so that more
epochs go to the fine structure. Repulsion starts doubled, and falls to the paper's. A pull is limited so that it never
leaves a vertex farther from its neighbour than it was.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.jit import simd
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.machine import VECTOR_BYTES, as_index, atomic_add, atomic_claim, atomic_read, nanoseconds, pause
from covey.jit.random_numbers import draw

LANES = VECTOR_BYTES  # four registers of float32, which hide each other's latency
CLAIMED, DONE = 0, 8  # counters of tasks, on two cache lines
_FIRST_RATE = 2.5  # times the learning rate
_MAX_IDLE = 1_000_000  # nanoseconds before an idle thread leaves the rest to the others
_MAX_SHIFT = 64  # places that sorting moves an edge, so that a hub costs linear time
_MAX_GRADIENT = 4.0
_SOFTENING = 1e-3  # added to a squared distance, where repulsion would be infinite
_BULGE = 0.3466  # log2(1 + x) is nearly x + _BULGE x (1 - x), from 0 to 1
_GOLDEN = (math.sqrt(5) - 1) / 2
_STREAM_STRIDE = np.uint64(0xD1342543DE82EF95)


class Slots(NamedTuple):
    starts: np.ndarray
    """Each group's first slot, and then their number."""
    rates: np.ndarray
    """The share of the epochs that visit each slot."""
    ends: np.ndarray
    """Of shape (slots, LANES): the vertex at the other end of each edge."""
    shares: np.ndarray
    """Each edge's weight over its slot's rate."""


class Field(NamedTuple):
    """Arrays of shape (turns, dimensions, vertices). Epoch e reads turn e, modulo their number."""

    positions: np.ndarray
    """Of the vertices that move. It has two turns, and epoch e writes the one that it does not read."""
    anchors: np.ndarray
    """What the edges lead to."""
    repellers: np.ndarray
    """A negative sample for each lane is LANES neighbouring columns of this."""
    n_windows: int
    """Those start at a multiple of `stride`, of which there are this many."""
    stride: int
    is_fixed: bool
    """Whether `anchors` and `repellers` are other vertices, which stay. Every group then draws the same samples."""


class Forces(NamedTuple):
    a: float
    b: float
    """Two vertices at the distance d have the similarity 1 / (1 + a d^(2b))."""
    repulsion: float
    n_negatives: int
    learning_rate: float
    n_epochs: int


@kernel
def fill_slots(
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    first: int,
    last: int,
    slots: Slots,
) -> None:
    """Fill some groups' zeroed slots from a CSR matrix. `order` lists the vertices, and `places` undoes it."""
    for group in range(first, last):
        top = as_index(slots.starts[group])
        for lane in range(LANES):
            v = as_index(order[group * LANES + lane])
            for k in range(starts[v + 1] - starts[v]):
                at = as_index(starts[v] + k)
                slot = as_index(top + k)
                while slot > max(top, top + k - _MAX_SHIFT) and slots.shares[as_index(slot - 1), lane] < weights[at]:
                    slots.shares[slot, lane] = slots.shares[as_index(slot - 1), lane]
                    slots.ends[slot, lane] = slots.ends[as_index(slot - 1), lane]
                    slot = as_index(slot - 1)
                slots.shares[slot, lane] = weights[at]
                slots.ends[slot, lane] = places[as_index(ends[at])]
        for slot in range(top, as_index(slots.starts[group + 1])):
            shares = simd.load(slots.shares, (slot, 0), LANES)
            slots.rates[slot] = max(-simd.least_of(shares * -1), 1e-9)
            simd.store(slots.shares, (slot, 0), shares / slots.rates[slot])


@inlined
def _bulge(values: Any) -> Any:
    part = simd.absolute(values - simd.rint(values))
    return simd.fma(part, -_BULGE, _BULGE) * part


@inlined
def _power(values: Any, exponent: float) -> Any:
    """To 1%. The bits of a float, read as an integer, are nearly its logarithm."""
    octaves = simd.fma(simd.convert(simd.reinterpret(values, np.int32), np.float32), 2.0**-23, -127.0)
    octaves = simd.minimum(simd.maximum((octaves + _bulge(octaves)) * exponent, -60.0), 60.0)
    bits = simd.fma(octaves - _bulge(octaves), 2.0**23, 127 * 2.0**23)
    return simd.reinterpret(simd.convert(bits, np.int32), np.float32)


@inlined
def _clipped(gradient: Any) -> Any:
    return simd.minimum(simd.maximum(gradient, -_MAX_GRADIENT), _MAX_GRADIENT)


@inlined
def _attract(own: np.ndarray, near: np.ndarray, steps: Any, forces: Forces) -> None:
    squares = simd.splat(1e-12, np.float32, LANES)
    for c in range(len(own)):
        offsets = simd.load(near, (c, 0), LANES) - simd.load(own, (c, 0), LANES)
        squares = simd.fma(offsets, offsets, squares)
    powers = _power(squares, forces.b) * forces.a
    pulls = simd.minimum(powers * (2 * forces.b) / simd.fma(powers, squares, squares) * steps, 2.0)
    for c in range(len(own)):
        here = simd.load(own, (c, 0), LANES)
        simd.store(own, (c, 0), simd.fma(simd.load(near, (c, 0), LANES) - here, pulls, here))


@inlined
def _repel(
    own: np.ndarray, repellers: np.ndarray, column: int, weight: float, forces: Forces, gradients: np.ndarray
) -> None:
    squares = simd.splat(0, np.float32, LANES)
    for c in range(len(own)):
        offsets = simd.load(own, (c, 0), LANES) - simd.load(repellers, (c, column), LANES)
        squares = simd.fma(offsets, offsets, squares)
    divisors = simd.fma(_power(squares, forces.b), forces.a, 1) * (squares + _SOFTENING)
    pushes = simd.splat(2 * weight * forces.b, np.float32, LANES) / divisors
    for c in range(len(own)):
        offsets = simd.load(own, (c, 0), LANES) - simd.load(repellers, (c, column), LANES)
        simd.store(gradients, (c, 0), simd.load(gradients, (c, 0), LANES) + _clipped(pushes * offsets))


@helper
def _move_group(
    slots: Slots, field: Field, forces: Forces, seed: np.uint64, epoch: int, group: int, scratch: np.ndarray
) -> None:
    own = scratch[0]
    near = scratch[1]
    gradients = scratch[2]
    turn = as_index(epoch % len(field.anchors))
    anchors = field.anchors[turn]
    repellers = field.repellers[turn]
    for c in range(len(own)):
        simd.store(own, (c, 0), simd.load(field.positions, (epoch & 1, c, group * LANES), LANES))
    left = 1 - epoch / forces.n_epochs
    rate = _FIRST_RATE * forces.learning_rate * left * left * left
    repulsion = forces.repulsion * (1 if field.is_fixed else 1 + left)
    stream = 0 if field.is_fixed else group
    itself = -1 if field.is_fixed else group * LANES % field.n_windows
    counter = seed + np.uint64((epoch << 32) + stream) * _STREAM_STRIDE
    for slot in range(as_index(slots.starts[group]), as_index(slots.starts[group + 1])):
        phase = epoch * np.float64(slots.rates[slot]) + slot * _GOLDEN
        if phase - np.floor(phase) >= slots.rates[slot]:
            continue
        for c in range(len(own)):
            simd.store(gradients, (c, 0), simd.splat(0, np.float32, LANES))
            for lane in range(LANES):
                near[c, lane] = anchors[c, as_index(slots.ends[slot, lane])]
        steps = simd.load(slots.shares, (slot, 0), LANES) * rate
        _attract(own, near, steps * (1 if field.is_fixed else 2), forces)  # both directions of an edge pull
        for _ in range(forces.n_negatives):
            share, _, counter = draw(counter)
            column = int(share * field.n_windows) * field.stride
            if column != itself:
                _repel(own, repellers, column, repulsion, forces, gradients)
        for c in range(len(own)):
            move = _clipped(simd.load(gradients, (c, 0), LANES) * steps)  # or a crowded start would explode
            simd.store(own, (c, 0), simd.load(own, (c, 0), LANES) + move)
    for c in range(len(own)):
        simd.store(field.positions, (1 - (epoch & 1), c, group * LANES), simd.load(own, (c, 0), LANES))


@kernel
def descend(
    slots: Slots,
    field: Field,
    forces: Forces,
    seed: np.uint64,
    bounds: np.ndarray,
    counters: np.ndarray,
    last_task: int,
    scratch: np.ndarray,
) -> None:
    """Share the tasks before `last_task` with other threads. A task is one epoch of the groups between two `bounds`.

    `scratch` has the shape (3, dimensions, LANES). The thread that ends an epoch is still here to begin the next.
    """
    n_parts = len(bounds) - 1
    leave_at = 0
    while True:
        task = atomic_read(counters, CLAIMED)
        if task >= last_task:
            return
        epoch = task // n_parts
        if atomic_read(counters, DONE) < epoch * n_parts:
            if not leave_at:
                leave_at = nanoseconds() + _MAX_IDLE
            elif nanoseconds() > leave_at:
                return
            pause()
        elif atomic_claim(counters, CLAIMED, task):
            leave_at = 0
            part = as_index(task % n_parts)
            for group in range(bounds[part], bounds[part + 1]):
                _move_group(slots, field, forces, seed, epoch, as_index(group), scratch)
            atomic_add(counters, DONE, 1)
