"""One step of the dynamic programme that cuts sorted values into segments of least squared error.

A segment's cost is a small difference of large running sums, so each sum is kept as two floats whose total has about
32 digits (Dekker, 1971). The second float is read only when the first leaves too few.
"""

import numpy as np

from covey.jit.compiler import helper, inlined, kernel

WEIGHT, SUM, SQUARES = 0, 1, 2  # the columns of the running sums
_TRUSTED_SHARE = 1e-6
_SPLITTER = 2.0**27 + 1


@inlined
def _add(high: float, low: float, other_high: float, other_low: float) -> tuple[float, float]:
    total = high + other_high
    taken = total - high
    error = (high - (total - taken)) + (other_high - taken) + low + other_low
    rounded = total + error
    return rounded, error - (rounded - total)


@inlined
def _multiply(high: float, low: float, factor: float) -> tuple[float, float]:
    a, b = _SPLITTER * high, _SPLITTER * factor
    a, b = a - (a - high), b - (b - factor)
    product = high * factor
    return product, (a * b - product) + a * (factor - b) + (high - a) * b + (high - a) * (factor - b) + low * factor


@kernel
def running_sums(values: np.ndarray, weights: np.ndarray, anchor: int, step: int, sums: np.ndarray) -> None:
    """Fill `sums[0]` and its remainders `sums[1]` on one side of `anchor`, so that far values spoil no nearer sum."""
    for at in range(anchor + step, len(values) + 1 if step > 0 else -1, step):
        i = at - 1 if step > 0 else at
        high, low = weights[i] * step, 0.0
        for column in range(3):
            before = sums[0, at - step, column], sums[1, at - step, column]
            sums[0, at, column], sums[1, at, column] = _add(before[0], before[1], high, low)
            high, low = _multiply(high, low, values[i])


@inlined
def _between(sums: np.ndarray, start: int, stop: int, column: int) -> tuple[float, float]:
    return _add(sums[0, stop, column], sums[1, stop, column], -sums[0, start, column], -sums[1, start, column])


@helper
def _precise_cost(sums: np.ndarray, start: int, stop: int) -> float:
    weight, total = _between(sums, start, stop, WEIGHT), _between(sums, start, stop, SUM)
    squares, mean = _between(sums, start, stop, SQUARES), total[0] / weight[0]
    high, low = _multiply(weight[0], weight[1], -mean)
    excess = _add(total[0], total[1], high, low)[0]
    high, low = _multiply(total[0], total[1], -mean)
    cost = _add(squares[0], squares[1], high, low)[0] - mean * excess
    return cost if cost > 0 else 0.0


@inlined
def _extended(cost: float, sums: np.ndarray, start: int, stop: int) -> float:
    """`cost` plus that of the values from `start` to `stop`."""
    if stop - start < 2:
        return cost
    total = sums[0, stop, SUM] - sums[0, start, SUM]
    mean = total / (sums[0, stop, WEIGHT] - sums[0, start, WEIGHT])
    rough = cost + (sums[0, stop, SQUARES] - sums[0, start, SQUARES] - mean * total)
    terms = mean * mean * (abs(sums[0, stop, WEIGHT]) + abs(sums[0, start, WEIGHT]))
    terms += abs(sums[0, stop, SQUARES]) + abs(sums[0, start, SQUARES])
    return rough if rough > _TRUSTED_SHARE * terms else cost + _precise_cost(sums, start, stop)


@kernel
def add_segment(
    sums: np.ndarray,
    costs: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    backwards: bool,
    least: np.ndarray,
    choices: np.ndarray,
) -> None:
    """For each target cut, find the source cut whose cost, plus that of the segment between them, is least.

    Both lists rise. The best source never falls as the target rises, so solved targets fence in those between them.
    """
    n, stride = len(targets), 1
    while 2 * stride <= n:
        stride *= 2
    while stride:
        for t in range(stride - 1, n, 2 * stride):
            first = choices[t - stride] if t >= stride else 0
            last = choices[t + stride] if t + stride < n else len(sources) - 1
            best, choice, target = np.inf, first, targets[t]
            for s in range(first, last + 1):
                start, stop = (target, sources[s]) if backwards else (sources[s], target)
                cost = _extended(costs[s], sums, start, stop)
                if cost < best:
                    best, choice = cost, s
            least[t], choices[t] = best, choice
        stride //= 2
