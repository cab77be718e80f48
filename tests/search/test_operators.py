"""The population kernels, against their definitions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.search.encoding import BinaryCoding, RealCoding
from covey.search.hybrid import fitness_of, mix_rates_of, roulette
from covey.search.kernels import survive
from covey.search.model import Problem

quick = settings(max_examples=40, deadline=None, derandomize=True)


def strings(size, n_genes=12, n_bits=8, starts=None):
    box = np.array([[1.0] * n_genes, [5.0] * n_genes])
    return BinaryCoding(Problem(None, box, starts), size, np.random.default_rng(0), n_bits)


def bits(members):
    return np.unpackbits(members.view(np.uint8), axis=1, bitorder="little").astype(int)


@quick
@given(st.integers(1, 32), st.integers(1, 13))
def test_decoding_reads_plain_binary_numbers(n_bits, n_genes):
    coding = strings(5, n_genes, n_bits)
    levels = bits(coding.members)[:, : n_bits * n_genes].reshape(5, n_genes, n_bits) @ 2 ** np.arange(n_bits)
    np.testing.assert_allclose(coding.points(), 1 + 4 * levels / (2**n_bits - 1))
    np.testing.assert_array_equal(strings(5, n_genes, n_bits, coding.points()).points(), coding.points())


def test_mutation_flips_each_bit_at_its_rate():
    coding = strings(20_000)
    coding.breed(np.zeros_like(coding.members), np.zeros(20_000), 0.65, 0.05)
    flips = bits(coding.members)
    np.testing.assert_allclose(flips.mean(axis=0), 0.05, atol=0.007)
    assert flips.sum(axis=1).var() == pytest.approx(96 * 0.05 * 0.95, rel=0.05)  # the flips are independent


def test_crossover_swaps_one_stretch_at_its_rate():
    coding = strings(20_000)
    coding.breed(np.array([[0] * 3, [2**32 - 1] * 3], np.uint32), np.zeros(2), 0.65, 0.0)
    children = bits(coding.members)
    mixed = (children[::2] != children[1::2]).all(axis=1)
    assert (mixed | (children[::2] == children[1::2]).all(axis=1)).all()
    cuts = np.abs(np.diff(children[::2][mixed])).sum(axis=1)
    assert cuts.max() == 2
    assert (cuts > 0).mean() == pytest.approx(0.65, abs=0.03)


def test_the_fitter_parent_wins_three_tournaments_in_four():
    coding = strings(20_000)
    coding.breed(np.array([[0] * 3, [2**32 - 1] * 3], np.uint32), np.array([2.0, 1.0]), 0.0, 0.0)
    assert bits(coding.members).mean() == pytest.approx(0.75, abs=0.01)


@quick
@given(st.lists(st.tuples(*[st.sampled_from([*range(9), np.inf])] * 3), min_size=2, max_size=30))
def test_the_best_of_parents_and_children_survive(triples):
    costs, *generations = np.array(triples, float).T.copy()
    parents, heap = costs[:, None].copy(), np.argsort(-costs)
    for children in generations:
        survive(parents, costs, heap, children[:, None].copy(), children)
    assert sorted(parents[:, 0]) == sorted(costs) == sorted(np.ravel(triples))[: len(costs)]


def test_a_bit_is_one_with_the_sigmoid_of_its_clamped_velocity():
    coding = strings(20_000)
    velocities, speeds = coding.zero_velocities(), np.linspace(-6, 6, 96)
    velocities[:] = speeds
    coding.fly(velocities, coding.members.copy(), 0, (1.0, 2.0, 0.0, 4.0))
    np.testing.assert_allclose(velocities[7], speeds.clip(-4, 4), atol=1e-6)
    np.testing.assert_allclose(bits(coding.members).mean(axis=0), 1 / (1 + np.exp(-velocities[7])), atol=0.013)


@pytest.mark.parametrize("binary", [True, False])
def test_particles_are_pulled_by_independent_uniform_shares(binary):
    box = np.array([[-9.0] * 19, [9.0] * 19])
    coding = strings(5000) if binary else RealCoding(Problem(None, box), 5000, np.random.default_rng(0))
    coding.members[:] = 0
    velocities = coding.zero_velocities()
    coding.fly(velocities, np.full_like(coding.members, 2**32 - 1 if binary else 1), 0, (1.0, 1.0, 2.0, 4.0))
    assert velocities.mean() == pytest.approx(1.5, abs=0.01)
    assert velocities.var() == pytest.approx(5 / 12, abs=0.01)


def test_roulette_and_adaptive_crossover():
    fitness = fitness_of(np.array([-3.0, -1, 3, np.inf]), -3, -1)
    np.testing.assert_allclose(fitness, [1, 0.5, 0.25, 0])
    draws = roulette(fitness, 20_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(draws, minlength=4) / 20_000, fitness / 1.75, atol=0.01)
    np.testing.assert_allclose(mix_rates_of(fitness)[[0, 2, 3]], [0.35, 0.9, 0.9])
