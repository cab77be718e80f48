"""Operators on a population of bit strings: one row of uint32 words for each, lowest bit first."""

import numpy as np

from covey.jit.compiler import inlined, kernel
from covey.jit.exponential import exp
from covey.jit.random_numbers import draw, draw_two_vectors, draw_vector
from covey.jit.simd import fma, load, maximum, minimum, splat, store, where
from covey.search.population_kernels import tournament

WORD_BITS = 32


@kernel
def decode(strings: np.ndarray, n_bits: int, lower: np.ndarray, upper: np.ndarray, points: np.ndarray) -> None:
    """Read each run of `n_bits` as a whole number, and spread those numbers evenly from `lower` to `upper`."""
    top = (1 << n_bits) - 1
    for gene in range(len(lower)):
        word, shift = (gene * n_bits) >> 5, (gene * n_bits) & 31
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
    memories: np.ndarray,
    leader: int,
    rule: tuple[float, float, float, float],
    stream: np.ndarray,
) -> None:
    """One step of Kennedy and Eberhart's binary swarm. `rule` is the inertia, the two accelerations and Vmax."""
    inertia, cognitive, social, limit = rule
    zeros, counter = splat(0, np.float32, WORD_BITS), stream[0]
    for particle in range(len(strings)):
        for word in range(strings.shape[1]):
            here, own, best = strings[particle, word], memories[particle, word], memories[np.uint64(leader), word]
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
