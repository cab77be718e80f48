"""How a population is encoded: as real numbers, or as strings of bits."""

import numpy as np

from covey.core.capacity import require_memory
from covey.jit.machine import aligned_zeros
from covey.jit.random_numbers import new_stream
from covey.search import kernels
from covey.search.model import Problem

Rule = tuple[float, float, float, float]
"""A swarm's inertia, its cognitive and social accelerations, and Vmax."""


def _require_room(size: int, bytes_each: int) -> None:
    require_memory(int(size) * bytes_each, f"A population of {size:,}", "Make it smaller.")


class RealCoding:
    """Each member is the point itself."""

    def __init__(self, problem: Problem, size: int, rng: np.random.Generator) -> None:
        _require_room(size, 32 * (problem.box.shape[1] + 2))
        self._box = problem.box
        self._rng = rng
        self._stream = new_stream(rng)
        lower, upper = problem.box
        self.members = np.minimum(lower + rng.random((size, len(lower))) * (upper - lower), upper)
        if problem.starts is not None:
            self.members[: len(problem.starts)] = problem.starts[:size].clip(lower, upper)

    def points(self) -> np.ndarray:
        return self.members

    def zero_velocities(self) -> np.ndarray:
        return np.zeros_like(self.members)

    def fly(self, velocities: np.ndarray, bests: np.ndarray, leader: int, rule: Rule) -> None:
        kernels.fly_points(self.members, velocities, bests, leader, rule, self._box, self._stream)

    def breed(self, parents: np.ndarray, costs: np.ndarray, crossover_rate: float, mutation_rate: float) -> None:
        couples = np.empty((2, len(parents)), np.int64)
        kernels.choose_parents(costs, self._stream, couples.ravel())
        mix_rates = 0.5 * (self._rng.random(len(parents)) < crossover_rate)
        self.cross(parents, couples[0], couples[1], mix_rates, mutation_rate, None, self.members)

    def cross(
        self,
        parents: np.ndarray,
        mothers: np.ndarray,
        fathers: np.ndarray,
        mix_rates: np.ndarray,
        mutation_rate: float,
        step: float | None,
        children: np.ndarray,
    ) -> None:
        """Fill `children`. Each takes its father's genes at its mix rate. Without `step`, mutations have all sizes."""
        size = -1.0 if step is None else step
        kernels.breed_points(
            parents, mothers, fathers, mix_rates, mutation_rate, size, self._box, self._stream, children
        )


class BinaryCoding:
    """Each member is a string of `n_bits` for every coordinate: a plain binary number that spans its range."""

    def __init__(self, problem: Problem, size: int, rng: np.random.Generator, n_bits: int) -> None:
        self._lower, self._upper = problem.box
        self._n_bits = n_bits
        self._stream = new_stream(rng)
        self._length = n_bits * len(self._lower)
        _require_room(size, 5 * self._length + 8 * len(self._lower) + 200)
        self._points = np.empty((size, len(self._lower)))
        self.members = rng.integers(2**32, size=(size, -(-self._length // kernels.WORD_BITS)), dtype=np.uint32)
        if problem.starts is not None:
            self.members[: len(problem.starts)] = self._encode(problem.starts[:size])

    def _encode(self, points: np.ndarray) -> np.ndarray:
        span = self._upper - self._lower
        fractions = ((points - self._lower) / np.where(span > 0, span, 1)).clip(0, 1)
        levels = np.rint(fractions * (2**self._n_bits - 1)).astype(np.int64)
        bits = np.zeros((len(points), self.members.shape[1] * kernels.WORD_BITS), np.uint8)
        bits[:, : self._length] = (levels[..., None] >> np.arange(self._n_bits) & 1).reshape(-1, self._length)
        return np.packbits(bits, axis=1, bitorder="little").view("<u4")

    def points(self) -> np.ndarray:
        kernels.decode(self.members, self._n_bits, self._lower, self._upper, self._points)
        return self._points

    def zero_velocities(self) -> np.ndarray:
        return aligned_zeros(len(self.members), self.members.shape[1] * kernels.WORD_BITS, np.float32)

    def fly(self, velocities: np.ndarray, bests: np.ndarray, leader: int, rule: Rule) -> None:
        kernels.fly_strings(self.members, velocities, bests, leader, rule, self._stream)

    def breed(self, parents: np.ndarray, costs: np.ndarray, crossover_rate: float, mutation_rate: float) -> None:
        kernels.breed_strings(parents, costs, self._length, crossover_rate, mutation_rate, self._stream, self.members)


def encode_population(
    problem: Problem, size: int, rng: np.random.Generator, encoding: str, n_bits: int
) -> RealCoding | BinaryCoding:
    return BinaryCoding(problem, size, rng, int(n_bits)) if encoding == "binary" else RealCoding(problem, size, rng)
