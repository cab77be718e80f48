import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import covey
from covey.automata.driver import Rules, adapt
from covey.automata.kernels import Collective, assess, react
from covey.jit.random_numbers import new_stream
from covey.lloyd.memory import MemorySource


def collective(states, ratios):
    states = np.array(states, np.int32)
    return Collective(states, (states > 0).astype(np.uint8), np.array(ratios, float), np.zeros((2, 8)))


def step(automata, temperature=0.0):
    return react(automata, 1.0, 4.0, 2, temperature, new_stream(np.random.default_rng(0)))


def grid(side, spacing, size=30):
    groups = np.repeat(np.arange(side * side), size)
    noise = np.random.default_rng(0).normal(size=(len(groups), 2))
    return spacing * np.c_[groups // side, groups % side] + noise, groups


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("use_means", [True, False])
def test_ratios_equal_those_from_all_pairs(form, use_means):
    rng = np.random.default_rng(0)
    X, weights, inside = rng.normal(size=(50, 5)), rng.uniform(1, 3, 50), rng.random(50) < 0.3
    automata = collective(np.where(inside, 1, -1), np.zeros(50))
    assert assess(MemorySource(form(X), weights).rows, automata, use_means)
    distances = cdist(X, X, "sqeuclidean")
    rest, cluster = (
        distances[:, side] @ weights[side] / weights[side].sum() ** use_means for side in (~inside, inside)
    )
    assert automata.ratios == pytest.approx(rest / cluster)


def test_transitions_follow_the_papers_graph():
    automata = collective([-2, -1, 1, 2] * 2, [5] * 4 + [0.5] * 4)
    assert step(automata) == 2
    assert automata.states.tolist() == [-1, 1, 2, 2, -2, -2, -1, 1]
    assert automata.sides.tolist() == [0, 1, 1, 1, 0, 0, 0, 1]


def test_the_band_is_probabilistic():
    automata = collective([-1] * 20_000, [3] * 20_000)
    assert step(automata) / 20_000 == pytest.approx(3 / 4, abs=0.01)


def test_annealing_defies_some_automata():
    automata = collective([2] * 20_000, [4.2] * 20_000)
    assert step(automata, 0.1) / 20_000 == pytest.approx(np.exp(-1) / 8, abs=0.005)


def adapted(X, members, thresholds, use_means=True):
    rules = Rules(2, 80, thresholds, use_means, annealing=False)
    return adapt(MemorySource(X), members, rules, np.random.default_rng(0))[0]


def test_automata_separate_two_groups_from_a_random_division():
    rng = np.random.default_rng(0)
    groups = np.arange(200) < 100
    X = rng.normal(size=(200, 2)) + 10 * groups[:, None]
    assert adjusted_rand_score(groups, adapted(X, rng.random(200) < 0.5, (0.99, 1.01))) == 1


def test_derived_thresholds_repair_a_start():
    X, groups = grid(2, 12, 100)
    start = groups == 0
    start[[0, 1, 100, 200]] ^= True
    assert np.array_equal(adapted(X, start, None), groups == 0)


def test_sums_pull_outsiders_into_a_small_cluster_and_means_do_not():
    small = np.arange(420) < 20
    X = np.random.default_rng(0).normal(size=(420, 2)) + 6 * small[:, None]
    assert np.array_equal(adapted(X, small, (0.9, 1.1)), small)
    assert adapted(X, small, (0.9, 1.1), use_means=False).sum() > 60


@pytest.mark.parametrize("options", [{}, {"refine": False}, {"annealing": True}, {"linkage": "sums"}], ids=str)
def test_finds_every_one_of_many_touching_groups(options):
    X, groups = grid(5, 6)
    for seed in range(5):
        labels = covey.AutomataClustering(25, random_state=seed, **options).fit_predict(X)
        assert adjusted_rand_score(groups, labels) > 0.97


def test_one_cloud_does_not_separate():
    assert covey.AutomataClustering(None, random_state=0).fit(grid(1, 0, 500)[0]).n_clusters_ == 1


def test_a_seed_repeats_the_result_on_any_threads():
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    one, two = (covey.AutomataClustering(5, random_state=3, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    assert np.array_equal(one.cluster_centers_, two.cluster_centers_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thresholds": (2, 1)}, "out of order"),
        ({"thresholds": 2}, "a pair"),
        ({"thresholds": (np.nan, 1)}, "finite number"),
        ({"linkage": "ward"}, "linkage"),
        ({"memory_depth": 0}, "memory_depth"),
        ({"init": "forrel"}, "'forel'"),
        ({"n_clusters": None, "init": np.zeros((1, 2))}, "n_clusters"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        covey.AutomataClustering(**options).fit(grid(2, 9)[0])
