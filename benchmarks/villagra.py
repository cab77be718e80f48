"""The experiment of Villagra, Pandolfi and Leguizamón: a binary genetic algorithm against a binary swarm."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import kruskal

import covey
from benchmarks.harness import Settings, duration, print_table, print_verdict, timed

K = 6
PAIRS = {"large": ((250, 5000), (600, 500), 0.86), "small": ((25, 1000), (10, 1000), 0.80)}
"""The size and generations of the genetic algorithm and of the swarm, and the swarm's claimed saving."""


def instance(number: int) -> np.ndarray:
    return np.random.default_rng([2007, number]).uniform(1, 5, (50, 2))


def one_run(X: np.ndarray, search: Any, seed: int) -> tuple[float, float, int, int]:
    """The search's own cost, the cost after hard c-means, the evaluations to the best, and all evaluations."""
    model = covey.KMeans(K, search=search, tol=0, random_state=seed, n_jobs=1).fit(X)
    own_cost = model.history_[model.history_evaluations_ == model.history_evaluations_[-1]][0]
    return own_cost, model.inertia_, model.n_evaluations_to_best_, model.n_evaluations_


def differ(one: np.ndarray, other: np.ndarray) -> bool:
    """By the paper's test: Kruskal-Wallis at 95%."""
    one, other = one.round(9), other.round(9)
    return np.ptp(np.r_[one, other]) > 0 and kruskal(one, other).pvalue < 0.05


def compare_pair(name: str, n_instances: int, n_runs: int) -> int:
    """Print one of the paper's two tables and its claims, and return the evaluations made."""
    (size, generations), (n_particles, steps), claimed = PAIRS[name]
    searches = (
        covey.GeneticSearch(size, "binary", n_generations=generations),
        covey.SwarmSearch(n_particles, "binary", n_generations=steps),
    )
    results = []

    def rows() -> Iterator[list[Any]]:
        for number in range(1, n_instances + 1):
            X = instance(number)
            results.append([np.array([one_run(X, search, seed) for seed in range(n_runs)]).T for search in searches])
            cells = [[f"{c.min():.3f}", f"{c.max():.3f}", f"{to_best.mean():,.0f}"] for c, _, to_best, _ in results[-1]]
            yield [number, *cells[0], *cells[1]]

    columns = [f"{method} {figure}" for method in ("GA", "PSO") for figure in ("min", "max", "evaluations to the best")]
    title = f"Villagra: GA at {size} x {generations}, PSO at {n_particles} x {steps}, {n_runs} runs"
    print_table(title, ["instance", *columns], rows())
    genetic, swarm = np.array(results).transpose(1, 2, 0, 3)  # each: figure, instance, run
    for figure, stage in enumerate(("as found", "after hard c-means")):
        lower = [
            np.median(b) < np.median(a) for a, b in zip(genetic[figure], swarm[figure], strict=True) if differ(a, b)
        ]
        excess = (swarm[figure].mean(axis=1) / genetic[figure].mean(axis=1)).mean() - 1
        found = f"PSO {excess:+.2%}; they differ on {len(lower)} of {n_instances} instances, PSO lower on {sum(lower)}"
        print_verdict(f"Cost {stage}", found, "no difference", not lower)
    saving = 1 - swarm[2].mean() / genetic[2].mean()
    found = f"{saving:.0%} ({swarm[2].mean():,.0f} against {genetic[2].mean():,.0f})"
    print_verdict("Evaluations to the best that PSO saves", found, f"the paper's {claimed:.0%}", saving >= claimed)
    return int(genetic[3].sum() + swarm[3].sum())


def vary_vmax(n_instances: int, n_runs: int) -> None:
    """The paper gives no Vmax, and the swarm's figures depend on it."""

    def cell(pair: str, vmax: int) -> str:
        n_particles, steps = PAIRS[pair][1]
        search = covey.SwarmSearch(n_particles, "binary", max_velocity=vmax, n_generations=steps)
        runs = [one_run(instance(number + 1), search, seed) for number in range(n_instances) for seed in range(n_runs)]
        cost, _, to_best, _ = np.mean(runs, axis=0)
        return f"{cost:.2f}, {to_best:,.0f}"

    rows = ([vmax, *(cell(pair, vmax) for pair in PAIRS)] for vmax in (4, 6, 10))
    title = f"Villagra: the swarm's mean cost and evaluations to the best, {n_runs} runs"
    print_table(title, ["Vmax", *(f"{pair} swarm" for pair in PAIRS)], rows)


def run(settings: Settings) -> None:
    n_instances, n_runs = (2, 10) if settings.quick else (10, 30)
    seconds, evaluations = timed(lambda: sum(compare_pair(name, n_instances, n_runs) for name in PAIRS))
    found = f"{evaluations:,} evaluations in {duration(seconds)} on one thread"
    print_verdict("The whole experiment", found, "minutes", seconds < 600)
    vary_vmax(n_instances, 10)
