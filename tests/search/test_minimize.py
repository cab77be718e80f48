import pickle
import time

import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult, rosen
from sklearn.base import clone

import covey
from covey import GeneticSearch, HybridSearch, SwarmSearch

SEARCHES = [
    GeneticSearch(),
    GeneticSearch(25, "binary"),
    SwarmSearch(),
    SwarmSearch(11, "binary", n_bits=11),
    HybridSearch(),
    HybridSearch(7, error_step=1.0, refine=False),
]
each_search = pytest.mark.parametrize("search", SEARCHES, ids=repr)
BOX = [(-5, 5)] * 3


def bowl(x):
    return ((x - 1.5) ** 2).sum(axis=-1)


@each_search
def test_finds_a_bowl_and_reports_truthfully(search):
    seen = []
    result = covey.minimize(lambda x: seen.append(x) or bowl(x), BOX, search, max_evaluations=5003, random_state=0)
    assert isinstance(result, OptimizeResult)
    assert result.success
    assert result.fun == bowl(result.x) == bowl(np.array(seen)).min() < 0.1
    assert result.nfev == len(seen) <= 5003
    assert 0 <= result.nfev_to_best - (bowl(np.array(seen)).argmin() + 1) < 50
    assert np.abs(seen).max() <= 5
    assert result.history[-1].cost == result.fun


@each_search
def test_a_seed_repeats_whether_plain_or_vectorised(search):
    plain, vectorised = (
        covey.minimize(bowl, BOX, search, vectorized=flag, max_evaluations=900, random_state=3) for flag in (0, 1)
    )
    np.testing.assert_array_equal(plain.x, vectorised.x)


@each_search
def test_nan_never_wins(search):
    result = covey.minimize(
        lambda x: np.nan if x[0] > -4 else bowl(x), BOX, search, max_evaluations=900, random_state=0
    )
    assert result.x[0] <= -4
    assert result.fun == bowl(result.x)
    assert not covey.minimize(lambda x: np.nan, BOX, search, max_evaluations=200).success


@each_search
@pytest.mark.parametrize("cost", [0.0, -np.inf])
def test_a_flat_objective(search, cost):
    assert covey.minimize(lambda x: cost, BOX, search, max_evaluations=200).fun == cost


@each_search
def test_errors_pass_on(search):
    with pytest.raises(ZeroDivisionError):
        covey.minimize(lambda x: 1 / 0, BOX, search)


@each_search
def test_settings_are_plain_values(search):
    assert clone(search, safe=False) == pickle.loads(pickle.dumps(search)) == eval(repr(search)) == search


@each_search
def test_a_start_a_fixed_coordinate_and_a_careless_objective(search):
    def needle(x, depth):
        cost = depth * float((x == [5, 2, -5]).all())
        x[:] = np.nan
        return cost

    bounds = Bounds([-5, 2, -5], [5, 2, 5])
    result = covey.minimize(needle, bounds, search, args=(-7,), x0=[5, 2, -5], max_evaluations=1)
    assert (result.x.tolist(), result.fun, result.nfev) == ([5, 2, -5], -7, 1)


@pytest.mark.parametrize(("factor", "offset"), [(1, 0), (1e-12, 0), (1e9, -1e9)])
def test_the_default_solves_rastrigin_in_any_unit(factor, offset):
    def rastrigin(x):
        return offset + factor * ((x - 1) ** 2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)

    result = covey.minimize(rastrigin, [(-5.12, 5.12)] * 8, vectorized=True, random_state=0)
    np.testing.assert_allclose(result.x, 1, atol=1e-4)


def test_the_last_descent_follows_a_narrow_valley():
    assert covey.minimize(rosen, [(-2, 2)] * 6, HybridSearch(n_generations=50), random_state=0).fun < 1e-9


def test_generations_are_counted():
    result = covey.minimize(bowl, BOX, GeneticSearch(25, "binary", n_generations=40), vectorized=True)
    assert (result.nit, result.nfev) == (40, 25 * 41)


def test_a_time_limit_stops_within_a_generation():
    assert covey.minimize(lambda x: time.sleep(0.01) or bowl(x), BOX, time_limit=0.05).nfev < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bounds": [(0, 1), (3, 2)]}, "coordinate 1 are reversed"),
        ({"bounds": [(0, None)]}, "finite"),
        ({"bounds": [0, 1]}, "pair for each coordinate"),
        ({"bounds": []}, "pair for each coordinate"),
        ({"search": "annealing"}, "search must be"),
        ({"x0": [9, 0, 0]}, "within the bounds"),
        ({"x0": [0]}, "3 coordinates"),
        ({"max_evaluations": 0}, "max_evaluations"),
        ({"time_limit": -1}, "time_limit"),
        ({"fun": lambda x: x}, r"one number, but .* shape \(3,\)"),
        ({"fun": lambda x: x.sum(), "vectorized": True}, "each of its 50 rows"),
        ({"fun": lambda x: None}, "real numbers"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        covey.minimize(**{"fun": bowl, "bounds": BOX} | arguments)


@pytest.mark.parametrize(
    "setting",
    [{"population_size": 1}, {"encoding": "gray"}, {"n_bits": 33}, {"mutation_rate": 2}, {"n_generations": 0}],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        GeneticSearch(**setting)
