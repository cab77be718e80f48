"""Selection for any population, and the operators of real coding. A population has one row for each member."""

from typing import Any

import numpy as np

from covey.jit.compiler import inlined, kernel
from covey.jit.random_numbers import draw, draw_two_vectors
from covey.jit.simd import convert, fma, load_clipped, maximum, minimum, store_clipped

_LANES = 16
_OCTAVES = 12  # a mutation of no stated size is the range, halved up to this many times


@inlined
def tournament(costs: np.ndarray, counter: Any) -> tuple[int, Any]:
    """The better of two members drawn at random, and the next counter."""
    one, other, counter = draw(counter)
    first, second = int(one * len(costs)), int(other * len(costs))
    return first + (second - first) * (costs[second] < costs[first]), counter


@inlined
def _copy_row(source: np.ndarray, row: int, target: np.ndarray, place: int) -> None:
    for column in range(source.shape[1]):
        target[place, column] = source[row, column]


@kernel
def survive(
    parents: np.ndarray, costs: np.ndarray, heap: np.ndarray, children: np.ndarray, child_costs: np.ndarray
) -> None:
    """Leave the best of parents and children in `parents`. `heap` holds their row numbers, the worst on top."""
    for child in range(len(children)):
        cost, worst = child_costs[child], heap[0]
        if not cost < costs[worst]:
            continue
        _copy_row(children, child, parents, worst)
        costs[worst] = cost
        place, below = 0, 1
        while below < len(heap):
            if below + 1 < len(heap) and costs[heap[below + 1]] > costs[heap[below]]:
                below += 1
            if costs[heap[below]] <= cost:
                break
            heap[place] = heap[below]
            place, below = below, 2 * below + 1
        heap[place] = worst


@kernel
def remember(positions: np.ndarray, costs: np.ndarray, memories: np.ndarray, memory_costs: np.ndarray) -> int:
    """Update each particle's best position, and return the particle whose best is the swarm's."""
    leader, least = 0, np.inf
    for particle in range(len(positions)):
        if costs[particle] < memory_costs[particle]:
            memory_costs[particle] = costs[particle]
            _copy_row(positions, particle, memories, particle)
        if memory_costs[particle] < least:
            leader, least = particle, memory_costs[particle]
    return leader


@kernel
def choose_parents(costs: np.ndarray, stream: np.ndarray, chosen: np.ndarray) -> None:
    for place in range(len(chosen)):
        chosen[place], stream[0] = tournament(costs, stream[0])


@kernel
def breed_points(
    parents: np.ndarray,
    mothers: np.ndarray,
    fathers: np.ndarray,
    shares: np.ndarray,
    mutation_rate: float,
    step: float,
    box: np.ndarray,
    stream: np.ndarray,
    children: np.ndarray,
) -> None:
    """Give each child its mother's genes, but with chance `shares[child]` a blend that is nearer its father's.

    A mutation moves a gene by up to half of `step` either way. If `step` is negative, each draws its own size.
    `box` holds the lower and the upper bounds.
    """
    counter = stream[0]
    for child in range(len(children)):
        mother, father, share = mothers[child], fathers[child], shares[child]
        for gene in range(parents.shape[1]):
            crossing, mutating, counter = draw(counter)
            value, low, high = parents[mother, gene], box[0, gene], box[1, gene]
            blend = (0.5 + crossing / share) if crossing < share else 0.0
            value += blend * (parents[father, gene] - value)
            if mutating < mutation_rate:
                direction, size, counter = draw(counter)
                width = step if step >= 0 else 2 * (high - low) / (1 << int(size * size * _OCTAVES))
                value += (direction - 0.5) * width
            children[child, gene] = min(max(value, low), high)
    stream[0] = counter


@kernel
def fly_points(
    points: np.ndarray,
    velocities: np.ndarray,
    memories: np.ndarray,
    leader: int,
    rule: tuple[float, float, float, float],
    box: np.ndarray,
    stream: np.ndarray,
) -> None:
    """One step of a swarm. `rule` is the inertia, the two accelerations, and Vmax as a share of each range."""
    inertia, cognitive, social, limit = rule
    counter = stream[0]
    for gene in range(0, points.shape[1], _LANES):
        low, high = load_clipped(box, (0, gene), _LANES), load_clipped(box, (1, gene), _LANES)
        best = load_clipped(memories, (leader, gene), _LANES)
        fastest, slowest = (high - low) * limit, (low - high) * limit
        for particle in range(len(points)):
            at = (particle, gene)
            here = load_clipped(points, at, _LANES)
            first, second, counter = draw_two_vectors(counter, _LANES)
            velocity = load_clipped(velocities, at, _LANES) * inertia
            velocity = fma(convert(first * cognitive, np.float64), load_clipped(memories, at, _LANES) - here, velocity)
            velocity = fma(convert(second * social, np.float64), best - here, velocity)
            there = minimum(maximum(here + minimum(maximum(velocity, slowest), fastest), low), high)
            store_clipped(points, at, there)
            store_clipped(velocities, at, there - here)  # a wall absorbs the speed that would cross it
    stream[0] = counter
