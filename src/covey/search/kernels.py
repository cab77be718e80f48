"""Selection, and the operators of real and binary coding.

A population has one row for each member. A bit string is a row of uint32 words, lowest bit first.
"""

from typing import Any

import numpy as np

from covey.jit.compiler import inlined, kernel
from covey.jit.exponential import exp
from covey.jit.random_numbers import draw, draw_two_vectors, draw_vector
from covey.jit.simd import convert, fma, load, load_clipped, maximum, minimum, splat, store, store_clipped, where

_LANES = 16
_OCTAVES = 12  # a mutation of no stated size spans the range, halved up to this many times
WORD_BITS = 32


@inlined
def tournament(costs: np.ndarray, counter: Any) -> tuple[int, Any]:
    """The better of two members drawn at random, and the next counter."""
    one, other, counter = draw(counter)
    first = int(one * len(costs))
    second = int(other * len(costs))
    return first + (second - first) * (costs[second] < costs[first]), counter


@inlined
def _copy_row(source: np.ndarray, row: int, target: np.ndarray, target_row: int) -> None:
    for column in range(source.shape[1]):
        target[target_row, column] = source[row, column]


@kernel
def survive(
    parents: np.ndarray, costs: np.ndarray, heap: np.ndarray, children: np.ndarray, child_costs: np.ndarray
) -> None:
    """Leave the best of parents and children in `parents`. `heap` holds their row numbers, the worst on top."""
    for child in range(len(children)):
        cost = child_costs[child]
        worst = heap[0]
        if not cost < costs[worst]:
            continue
        _copy_row(children, child, parents, worst)
        costs[worst] = cost
        node = 0
        below = 1
        while below < len(heap):
            if below + 1 < len(heap) and costs[heap[below + 1]] > costs[heap[below]]:
                below += 1
            if costs[heap[below]] <= cost:
                break
            heap[node] = heap[below]
            node = below
            below = 2 * below + 1
        heap[node] = worst


@kernel
def update_bests(positions: np.ndarray, costs: np.ndarray, bests: np.ndarray, best_costs: np.ndarray) -> int:
    """Update each particle's best position, and return the particle whose best is the swarm's."""
    leader, least = 0, np.inf
    for particle in range(len(positions)):
        if costs[particle] < best_costs[particle]:
            best_costs[particle] = costs[particle]
            _copy_row(positions, particle, bests, particle)
        if best_costs[particle] < least:
            leader, least = particle, best_costs[particle]
    return leader


@kernel
def choose_parents(costs: np.ndarray, stream: np.ndarray, chosen: np.ndarray) -> None:
    for i in range(len(chosen)):
        chosen[i], stream[0] = tournament(costs, stream[0])


@kernel
def breed_points(
    parents: np.ndarray,
    mothers: np.ndarray,
    fathers: np.ndarray,
    mix_rates: np.ndarray,
    mutation_rate: float,
    step: float,
    box: np.ndarray,
    stream: np.ndarray,
    children: np.ndarray,
) -> None:
    """Give each child its mother's genes, but with chance `mix_rates[child]` a blend that is nearer its father's.

    A mutation moves a gene by up to half of `step` either way. If `step` is negative, each draws its own size.
    `box` holds the lower and the upper bounds.
    """
    counter = stream[0]
    for child in range(len(children)):
        mother = mothers[child]
        father = fathers[child]
        mix_rate = mix_rates[child]
        for gene in range(parents.shape[1]):
            crossing, mutating, counter = draw(counter)
            value = parents[mother, gene]
            low = box[0, gene]
            high = box[1, gene]
            blend = (0.5 + crossing / mix_rate) if crossing < mix_rate else 0.0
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
    bests: np.ndarray,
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
        best = load_clipped(bests, (leader, gene), _LANES)
        fastest = (high - low) * limit
        slowest = (low - high) * limit
        for particle in range(len(points)):
            at = (particle, gene)
            here = load_clipped(points, at, _LANES)
            first, second, counter = draw_two_vectors(counter, _LANES)
            velocity = load_clipped(velocities, at, _LANES) * inertia
            velocity = fma(convert(first * cognitive, np.float64), load_clipped(bests, at, _LANES) - here, velocity)
            velocity = fma(convert(second * social, np.float64), best - here, velocity)
            there = minimum(maximum(here + minimum(maximum(velocity, slowest), fastest), low), high)
            store_clipped(points, at, there)
            store_clipped(velocities, at, there - here)  # a wall absorbs the speed that would cross it
    stream[0] = counter


@kernel
def decode(strings: np.ndarray, n_bits: int, lower: np.ndarray, upper: np.ndarray, points: np.ndarray) -> None:
    """Read each run of `n_bits` as a whole number, and spread those numbers evenly from `lower` to `upper`."""
    top = (1 << n_bits) - 1
    for gene in range(len(lower)):
        word = (gene * n_bits) >> 5
        shift = (gene * n_bits) & 31
        following = min(word + 1, strings.shape[1] - 1)
        low, high = lower[gene], upper[gene]
        step = (high - low) / top
        for row in range(len(strings)):
            window = np.int64(strings[row, word]) | np.int64(strings[row, following]) << WORD_BITS
            value = low + step * ((window >> shift) & top)
            points[row, gene] = value if value < high else high


@inlined
def _bits_below(position: int) -> int:
    return (1 << min(max(position, 0), WORD_BITS)) - 1


@kernel
def breed_strings(
    parents: np.ndarray,
    costs: np.ndarray,
    length: int,
    crossover_rate: float,
    mutation_rate: float,
    stream: np.ndarray,
    children: np.ndarray,
) -> None:
    """Make children in pairs by two-point crossover, then flip each of their bits with chance `mutation_rate`."""
    counter = stream[0]
    for first in range(0, len(children), 2):
        mother, counter = tournament(costs, counter)
        father, counter = tournament(costs, counter)
        chance, _, counter = draw(counter)
        one, other, counter = draw(counter)
        start = int(one * (length + 1))
        stop = int(other * (length + 1)) if chance < crossover_rate else start
        second = min(first + 1, len(children) - 1)
        for word in range(parents.shape[1]):
            between = _bits_below(start - word * WORD_BITS) ^ _bits_below(stop - word * WORD_BITS)
            swapped = (parents[mother, word] ^ parents[father, word]) & between
            children[first, word] = parents[mother, word] ^ swapped
            children[second, word] = parents[father, word] ^ swapped
    rates = splat(mutation_rate, np.float32, WORD_BITS)
    for child in range(len(children)):
        for word in range(parents.shape[1]):
            chances, counter = draw_vector(counter, WORD_BITS)
            children[child, word] ^= ~(rates <= chances)
    stream[0] = counter


@kernel
def fly_strings(
    strings: np.ndarray,
    velocities: np.ndarray,
    bests: np.ndarray,
    leader: int,
    rule: tuple[float, float, float, float],
    stream: np.ndarray,
) -> None:
    """One step of Kennedy and Eberhart's binary swarm. `rule` is the inertia, the two accelerations and Vmax."""
    inertia, cognitive, social, limit = rule
    zeros = splat(0, np.float32, WORD_BITS)
    counter = stream[0]
    for particle in range(len(strings)):
        for word in range(strings.shape[1]):
            here = strings[particle, word]
            own = bests[particle, word]
            best = bests[np.uint64(leader), word]
            first, second, counter = draw_two_vectors(counter, WORD_BITS)
            pull = where(own ^ here, first * cognitive, zeros)
            pull = where(best ^ here, fma(second, social, pull), pull)
            pull = where(here, zeros - pull, pull)  # a bit that differs from a best is always pulled the other way
            velocity = fma(load(velocities, (particle, word * WORD_BITS), WORD_BITS), inertia, pull)
            store(velocities, (particle, word * WORD_BITS), minimum(maximum(velocity, -limit), limit))
    for particle in range(len(strings)):  # two short loops overlap their steps better than one long one
        for word in range(strings.shape[1]):
            growth = exp(load(velocities, (particle, word * WORD_BITS), WORD_BITS))
            chances, counter = draw_vector(counter, WORD_BITS)
            strings[particle, word] = fma(chances, growth, chances) <= growth  # the sigmoid is growth / (1 + growth)
    stream[0] = counter
