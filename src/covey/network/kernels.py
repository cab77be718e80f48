"""A network with one hidden layer of tanh units and a softmax output, on blocks of rows with one in each lane.

All of its weights lie in one float32 vector: a row for each hidden unit, then a row for each class. A row's last
value is its bias, so inputs and hidden activations both end in a constant 1.
"""

from typing import NamedTuple, cast

import numpy as np

from covey.core.row_kernels import LANES
from covey.jit.compiler import helper, inlined, kernel
from covey.jit.exponential import LOG2_E, exp, exp2
from covey.jit.machine import as_index
from covey.jit.simd import (
    absolute,
    convert,
    fma,
    load,
    load_clipped,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    store_clipped,
    sum_of,
    where,
)

BLOCK = 32
_ZERO, _ONE = cast(list[int], np.arange(2))  # Numba would compile a helper again for each plain literal
_FIRST_DECAY, _SECOND_DECAY = 0.9, 0.999
_MAX_SCORE = 1e6  # in standard deviations; further out every unit is saturated, and float32 could overflow
_NEGLIGIBLE = 1e-15  # weights and moments this small become 0 before they become subnormal, and slow


class Workspace(NamedTuple):
    """One block's values, in float32. Widths marked + are padded to a multiple of BLOCK."""

    rows: np.ndarray  # (BLOCK, n_inputs + 1)+
    inputs: np.ndarray  # (n_inputs + 1, BLOCK)
    targets: np.ndarray  # (2, BLOCK): each row's class, and 1 if the block has that row
    hidden: np.ndarray  # (n_hidden + 1, BLOCK)
    hidden_rows: np.ndarray  # (BLOCK, n_hidden + 1)+
    outputs: np.ndarray  # (n_classes, BLOCK)
    slopes: np.ndarray  # (n_hidden, BLOCK)
    products: np.ndarray  # (max(n_hidden, n_classes), BLOCK)


@kernel
def standardise(values: np.ndarray, mean: np.ndarray, scale: np.ndarray, rows: np.ndarray) -> bool:
    """Fill `rows` with the values' standard scores and a constant 1, and say whether all the values are finite."""
    not_finite = splat(0, np.float64, LANES)
    for i in range(len(values)):
        for f in range(0, values.shape[1], LANES):
            line = convert(load_clipped(values, (i, f), LANES), np.float64)
            not_finite = not_finite + line * 0
            scores = (line - load_clipped(mean, f, LANES)) / load_clipped(scale, f, LANES)
            store_clipped(rows, (i, f), convert(minimum(maximum(scores, -_MAX_SCORE), _MAX_SCORE), np.float32))
        rows[i, values.shape[1]] = 1
    return sum_of(not_finite) == 0


@helper
def _multiply(
    left: np.ndarray, layout: tuple[int, int, int, int], right: np.ndarray, column: int, out: np.ndarray
) -> None:
    """Multiply a matrix that lies within `left` by BLOCK columns of `right`.

    `layout` gives that matrix's start, its number of rows, and the steps from row to row and from column to column.
    """
    start, n_rows, down, across = layout
    for a in range(0, n_rows, 4):
        b = min(a + 1, n_rows - 1)
        c = min(a + 2, n_rows - 1)
        d = min(a + 3, n_rows - 1)
        sum_a = sum_b = sum_c = sum_d = splat(0, np.float32, BLOCK)
        for inner in range(len(right)):
            line = load(right, (inner, column), BLOCK)
            at = start + inner * across
            sum_a = fma(line, left.flat[np.uint64(at + a * down)], sum_a)
            sum_b = fma(line, left.flat[np.uint64(at + b * down)], sum_b)
            sum_c = fma(line, left.flat[np.uint64(at + c * down)], sum_c)
            sum_d = fma(line, left.flat[np.uint64(at + d * down)], sum_d)
        store(out, (a, 0), sum_a)
        store(out, (b, 0), sum_b)
        store(out, (c, 0), sum_c)
        store(out, (d, 0), sum_d)


@helper
def _transpose(source: np.ndarray, target: np.ndarray) -> None:
    for row in range(min(source.shape[0], target.shape[1])):
        for column in range(min(source.shape[1], target.shape[0])):
            target[as_index(column), as_index(row)] = source[as_index(row), as_index(column)]


@helper
def _gather(rows: np.ndarray, indices: np.ndarray, space: Workspace) -> None:
    """Load the first block of the listed rows. The last one repeats."""
    for lane in range(BLOCK):
        row = indices[min(lane, len(indices) - 1)]
        for column in range(0, rows.shape[1], BLOCK):
            store(space.rows, (lane, column), load_clipped(rows, (row, column), BLOCK))
    _transpose(space.rows, space.inputs)


@helper
def _load_targets(classes: np.ndarray, indices: np.ndarray, space: Workspace) -> None:
    for lane in range(BLOCK):
        space.targets[0, lane] = classes[indices[min(lane, len(indices) - 1)]]
        space.targets[1, lane] = lane < len(indices)


@helper
def _score(weights: np.ndarray, member: int, space: Workspace) -> None:
    """Leave each class's score in `space.outputs`, less the greatest."""
    hidden = space.hidden
    outputs = space.outputs
    width = len(space.inputs)
    n_hidden = len(space.slopes)
    start = member * weights.shape[1]
    _multiply(weights, (start, n_hidden, width, _ONE), space.inputs, _ZERO, hidden)
    for unit in range(n_hidden):
        grown = exp(load(hidden, (unit, 0), BLOCK) * 2)
        store(hidden, (unit, 0), (grown - 1) / (grown + 1))
    _multiply(weights, (start + n_hidden * width, len(outputs), n_hidden + 1, _ONE), hidden, _ZERO, outputs)
    greatest = load(outputs, (0, 0), BLOCK)
    for label in range(1, len(outputs)):
        greatest = maximum(greatest, load(outputs, (label, 0), BLOCK))
    for label in range(len(outputs)):
        store(outputs, (label, 0), load(outputs, (label, 0), BLOCK) - greatest)


@helper
def _forward(weights: np.ndarray, member: int, space: Workspace) -> float:
    """Leave the probabilities less their targets in `space.outputs`, and return the sum of their squares."""
    _score(weights, member, space)
    outputs = space.outputs
    zeros = total = squares = splat(0, np.float32, BLOCK)
    for label in range(len(outputs)):
        odds = exp(maximum(load(outputs, (label, 0), BLOCK), -20))
        store(outputs, (label, 0), odds)
        total = total + odds
    classes = load(space.targets, (0, 0), BLOCK)
    present = load(space.targets, (1, 0), BLOCK)
    scale = present / total
    for label in range(len(outputs)):
        residual = load(outputs, (label, 0), BLOCK) * scale - where(absolute(classes - label) <= 0.5, present, zeros)
        store(outputs, (label, 0), residual)
        squares = fma(residual, residual, squares)
    return sum_of(squares)


@helper
def _add_gradient(
    slopes: np.ndarray, rows: np.ndarray, width: int, start: int, products: np.ndarray, gradient: np.ndarray
) -> None:
    """Add `slopes @ rows` to one layer's part of the gradient. The padding of `rows` is 0, so it adds nothing."""
    for column in range(0, width, BLOCK):
        _multiply(slopes, (_ZERO, len(slopes), slopes.shape[1], _ONE), rows, column, products)
        for unit in range(len(slopes)):
            at = start + unit * width + column
            store_clipped(gradient, at, load_clipped(gradient, at, BLOCK) + load(products, (unit, 0), BLOCK))


@inlined
def _backward(weights: np.ndarray, space: Workspace, gradient: np.ndarray) -> None:
    """Add the gradient of the block's cross-entropy."""
    width = len(space.inputs)
    n_hidden = len(space.slopes)
    second_layer = n_hidden * width
    _multiply(weights, (second_layer, n_hidden, _ONE, n_hidden + 1), space.outputs, _ZERO, space.slopes)
    for unit in range(n_hidden):
        activation = load(space.hidden, (unit, 0), BLOCK)
        slope = load(space.slopes, (unit, 0), BLOCK)
        store(space.slopes, (unit, 0), slope - slope * activation * activation)
    _transpose(space.hidden, space.hidden_rows)
    _add_gradient(space.slopes, space.rows, width, _ZERO, space.products, gradient)
    _add_gradient(space.outputs, space.hidden_rows, n_hidden + 1, second_layer, space.products, gradient)


@inlined
def _adam_step(state: np.ndarray, n_rows: int, step: int, rule: tuple[float, float, float]) -> None:
    rate, penalty, memory = rule
    rate *= np.sqrt(1 - _SECOND_DECAY ** float(step)) / (1 - _FIRST_DECAY ** float(step))
    newest = max(1 / step, 1 / memory)
    zeros = splat(0, np.float32, BLOCK)
    for at in range(0, state.shape[1], BLOCK):
        weight, average = load(state, (0, at), BLOCK), load(state, (1, at), BLOCK)
        slope = fma(load(state, (4, at), BLOCK), 1 / n_rows, weight * penalty)
        slope = where(absolute(slope) <= _NEGLIGIBLE, zeros, slope)
        first = fma(load(state, (2, at), BLOCK) - slope, _FIRST_DECAY, slope)
        second = maximum(fma(load(state, (3, at), BLOCK) - slope * slope, _SECOND_DECAY, slope * slope), 1e-16)
        weight = fma(first / sqrt(second), -rate, weight)
        average = fma(weight - average, newest, average)
        store(state, (0, at), weight)
        store(state, (1, at), where(absolute(average) <= _NEGLIGIBLE, zeros, average))
        store(state, (2, at), where(absolute(first) <= _NEGLIGIBLE, zeros, first))
        store(state, (3, at), second)
        store(state, (4, at), zeros)


@kernel
def squared_errors(
    rows: np.ndarray, classes: np.ndarray, order: np.ndarray, weights: np.ndarray, space: Workspace, totals: np.ndarray
) -> None:
    """For each row of `weights`, add its network's squared errors over the listed rows to `totals`."""
    for first in range(0, len(order), BLOCK):
        _gather(rows, order[first:], space)
        _load_targets(classes, order[first:], space)
        for member in range(len(weights)):
            totals[member] += _forward(weights, member, space)


@kernel
def fill_probabilities(
    rows: np.ndarray, indices: np.ndarray, weights: np.ndarray, space: Workspace, block: np.ndarray, out: np.ndarray
) -> None:
    """Give each listed row its probabilities, in float64. `block` is room for a block of them."""
    for first in range(0, len(indices), BLOCK):
        _gather(rows, indices[first:], space)
        _score(weights, _ZERO, space)
        total = splat(0, np.float64, BLOCK)
        for label in range(len(block)):
            odds = exp2(maximum(convert(load(space.outputs, (label, 0), BLOCK), np.float64) * LOG2_E, -900))
            store(block, (label, 0), odds)
            total = total + odds
        for label in range(len(block)):
            store(block, (label, 0), load(block, (label, 0), BLOCK) / total)
        _transpose(block, out[first:])


@kernel
def train(
    rows: np.ndarray,
    classes: np.ndarray,
    orders: np.ndarray,
    batch_size: int,
    rule: tuple[float, float, float],
    step: int,
    state: np.ndarray,
    space: Workspace,
    totals: np.ndarray,
    averages: np.ndarray,
) -> int:
    """For each line of `orders`, take a step of Adam for each batch of its rows. Return the count of `step`s.

    `state` holds the weights, their running average, Adam's two moments and the gradient, padded to whole BLOCKs.
    `rule` is the learning rate, the L2 penalty, and the steps that the average remembers. Each line adds its rows'
    squared errors before their steps to `totals`, and leaves the running average in `averages`.
    """
    for epoch in range(len(orders)):
        for start in range(0, orders.shape[1], batch_size):
            batch = orders[epoch][start : start + batch_size]
            for first in range(0, len(batch), BLOCK):
                _gather(rows, batch[first:], space)
                _load_targets(classes, batch[first:], space)
                totals[epoch] += _forward(state, _ZERO, space)
                _backward(state, space, state[4])
            step += 1
            _adam_step(state, batch_size, step, rule)
        for at in range(0, state.shape[1], BLOCK):
            store(averages, (epoch, at), load(state, (1, at), BLOCK))
    return step
