"""The inner loops of exact k-means: a step of the dynamic programme, and a depth-first search that can resume.

In one dimension a segment's cost is a small difference of large running sums, so each sum is kept as two floats whose
total has about 32 digits (Dekker, 1971). The second float is read only when the first leaves too few.
"""

from typing import NamedTuple

import numpy as np

from covey.jit.compiler import helper, inlined, kernel

WEIGHT = 0  # the columns of the running sums
SUM = 1
SQUARES = 2
_TRUSTED_SHARE = 1e-6
_SPLITTER = 2.0**27 + 1
_SAME_COST = 1 - 1e-12


@inlined
def _add(high: float, low: float, other_high: float, other_low: float) -> tuple[float, float]:
    total = high + other_high
    taken = total - high
    error = (high - (total - taken)) + (other_high - taken) + low + other_low
    rounded = total + error
    return rounded, error - (rounded - total)


@inlined
def _multiply(high: float, low: float, factor: float) -> tuple[float, float]:
    a = _SPLITTER * high
    b = _SPLITTER * factor
    a = a - (a - high)
    b = b - (b - factor)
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
    weight = _between(sums, start, stop, WEIGHT)
    total = _between(sums, start, stop, SUM)
    squares = _between(sums, start, stop, SQUARES)
    mean = total[0] / weight[0]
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
    n = len(targets)
    stride = 1
    while 2 * stride <= n:
        stride *= 2
    while stride:
        for t in range(stride - 1, n, 2 * stride):
            first = choices[t - stride] if t >= stride else 0
            last = choices[t + stride] if t + stride < n else len(sources) - 1
            best = np.inf
            choice = first
            target = targets[t]
            for s in range(first, last + 1):
                start, stop = (target, sources[s]) if backwards else (sources[s], target)
                cost = _extended(costs[s], sums, start, stop)
                if cost < best:
                    best, choice = cost, s
            least[t], choices[t] = best, choice
        stride //= 2


class Tree(NamedTuple):
    """The path from the root to the current node. Depth i decides the cluster of row i."""

    means: np.ndarray  # (k, d), of the rows decided so far
    masses: np.ndarray  # (k,)
    labels: np.ndarray  # (n,), -1 where no cluster has been tried yet
    costs: np.ndarray  # (n + 1,), of the rows before each depth
    options: np.ndarray  # (n, k), the cost after each untried choice; infinite once tried or ruled out
    bounds: np.ndarray  # (n, k), a lower bound on every solution below each choice
    undo: np.ndarray  # (n, d + 1), the mean and mass that each choice replaced


@kernel
def branch(
    X: np.ndarray,
    weights: np.ndarray,
    optima: np.ndarray,
    best: np.ndarray,
    tree: Tree,
    root: int,
    i: int,
    n_nodes: int,
) -> tuple[int, int]:
    """Search the partitions of `X[root:]` from depth `i`, for one that costs less than `optima[root]`.

    `optima[j]` is the least cost of `X[j:]` for each later j. Improvements go to `optima[root]` and `best`.
    Return the depth reached, which is below `root` once the search is complete, and how many of `n_nodes` are left.
    """
    means, masses, labels, costs, options, bounds, undo = tree
    n, d = X.shape
    k = len(means)
    while i >= root and n_nodes > 0:
        weight = weights[i]
        c = labels[i]
        if c >= 0:
            for f in range(d):
                means[c, f] = undo[i, f]
            masses[c] = undo[i, d]
        else:
            n_nodes -= 1
            nearest = np.inf
            nearest_mass = 1.0
            n_used = 0
            while n_used < k and masses[n_used] > 0:
                squared = 0.0
                for f in range(d):
                    squared += (X[i, f] - means[n_used, f]) ** 2
                options[i, n_used] = squared
                if squared < nearest:
                    nearest = squared
                    nearest_mass = masses[n_used]
                n_used += 1
            for c in range(n_used):
                squared = options[i, c]
                mass = masses[c] + weight
                share = masses[c] / mass
                options[i, c] = costs[i] + weight * share * squared
                bounds[i, c] = options[i, c] + optima[i + 1]
                if bounds[i, c] < optima[root] and share * share * squared > nearest:
                    # In an optimum this row is nearest its own centre, so the two centres must yet move by the lead.
                    lead = share * np.sqrt(squared) - np.sqrt(nearest)
                    bounds[i, c] += lead * lead * mass * nearest_mass / (mass + nearest_mass)
            for c in range(n_used, k):  # empty clusters are all alike, so only the first is tried
                options[i, c] = costs[i] if c == n_used else np.inf
                bounds[i, c] = costs[i] + optima[i + 1]

        choice = -1
        cost = np.inf
        ceiling = optima[root] * _SAME_COST
        for c in range(k):
            if options[i, c] < cost and bounds[i, c] < ceiling:
                choice, cost = c, options[i, c]
        labels[i] = choice
        if choice < 0:
            i -= 1
            continue
        options[i, choice] = np.inf
        undo[i, d] = masses[choice]
        masses[choice] += weight
        pull = weight / masses[choice]
        for f in range(d):
            undo[i, f] = means[choice, f]
            means[choice, f] += pull * (X[i, f] - means[choice, f])
        if i + 1 < n:
            i += 1
            costs[i] = cost
        else:
            optima[root] = cost
            for j in range(root, n):
                best[j] = labels[j]
    return i, n_nodes
