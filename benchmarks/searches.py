"""The population searches: their speed in the published form, and their quality in the practical one."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution

import covey
from benchmarks import datasets, villagra
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict, timed

N_GENES, N_BITS = 2 * villagra.K, 8
SMALL = 5000


def numpy_costs(X: np.ndarray, points: np.ndarray) -> np.ndarray:
    """One matrix product and a minimum over the leading axis: several times quicker than broadcast differences."""
    centres = points.reshape(len(points), villagra.K, 2).transpose(1, 0, 2).reshape(-1, 2)
    terms = np.column_stack([centres, np.einsum("ij,ij->i", centres, centres)])
    scores = terms @ np.vstack([-2 * X.T, np.ones(len(X))])
    return scores.reshape(villagra.K, len(points), -1).min(axis=0).sum(axis=1) + np.square(X).sum()


def bit_costs(X: np.ndarray, bits: np.ndarray) -> np.ndarray:
    levels = np.packbits(bits.astype(bool), axis=1).reshape(len(bits), -1, 2)
    return numpy_costs(X, X.min(axis=0) + levels * (np.ptp(X, axis=0) / 255))


def pyswarms_run(X: np.ndarray, size: int, generations: int, binary: bool) -> float:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # it writes a log wherever it runs
        pyswarms = peer("pyswarms")
        if binary:
            options = {"c1": 2, "c2": 2, "w": 1, "k": size, "p": 1}
            swarm = pyswarms.discrete.BinaryPSO(size, N_GENES * N_BITS, options, velocity_clamp=(-4, 4))
            swarm.top = peer("pyswarms.backend.topology").Star()  # the same neighbourhood, without a k-d tree
        else:
            bounds = np.tile(X.min(axis=0), villagra.K), np.tile(X.max(axis=0), villagra.K)
            options = {"c1": 1.4962, "c2": 1.4962, "w": 0.7298}
            swarm = pyswarms.single.GlobalBestPSO(size, N_GENES, options, bounds, bh_strategy="nearest")
        return swarm.optimize(partial(bit_costs if binary else numpy_costs, X), generations, verbose=False)[0]


def pymoo_run(X: np.ndarray, size: int, generations: int) -> float:
    class Centres(peer("pymoo.core.problem").Problem):
        def _evaluate(self, bits: np.ndarray, out: dict[str, Any], *_: Any, **__: Any) -> None:
            out["F"] = bit_costs(X, bits)

    algorithm = peer("pymoo.algorithms.soo.nonconvex.ga").GA(
        size,
        sampling=peer("pymoo.operators.sampling.rnd").BinaryRandomSampling(),
        crossover=peer("pymoo.operators.crossover.pntx").TwoPointCrossover(prob=0.65),
        mutation=peer("pymoo.operators.mutation.bitflip").BitflipMutation(prob_var=0.05),
        eliminate_duplicates=False,
    )
    problem = Centres(n_var=N_GENES * N_BITS, n_obj=1, xl=0, xu=1, vtype=bool)
    return peer("pymoo.optimize").minimize(problem, algorithm, ("n_gen", generations), seed=0).F.item()


def throughput() -> None:
    X, generations, ratios = villagra.instance(1), 500, []

    def rows() -> Iterator[list[Any]]:
        for size in (250, 600):
            length = {"n_generations": generations - 1, "refine": False}
            cases: list[tuple[str, Any, str, Callable[..., float]]] = [
                ("binary GA", covey.GeneticSearch(size, "binary", **length), "pymoo", pymoo_run),
                (
                    "binary PSO",
                    covey.SwarmSearch(size, "binary", **length),
                    "pyswarms",
                    partial(pyswarms_run, binary=True),
                ),
                ("real PSO", covey.SwarmSearch(size, **length), "pyswarms", partial(pyswarms_run, binary=False)),
            ]
            for name, search, peer_name, peer_run in cases:
                peer_run(X, size, 2)
                peer_seconds, peer_cost = best_time(partial(peer_run, X, size, generations), 0.5, 1)
                seconds, (cost, *_) = best_time(partial(villagra.one_run, X, search, 0), 0.3)
                if name.startswith("binary"):
                    ratios.append(peer_seconds / seconds)
                rates = [f"{size * generations / time:,.0f}" for time in (peer_seconds, seconds)]
                yield [
                    name,
                    size,
                    peer_name,
                    *rates,
                    f"{peer_seconds / seconds:.0f}x",
                    f"{peer_cost:.2f}",
                    f"{cost:.2f}",
                ]

    columns = ["search", "population", "peer", "its rate", "covey's rate", "speed-up", "its cost", "covey's cost"]
    print_table(f"Evaluations a second on Villagra's problem, {generations} generations", columns, rows())
    print_verdict("Least speed-up of the published forms", f"{min(ratios):.0f}x", "30x", min(ratios) >= 30)


def practical_gap(settings: Settings, search: str) -> None:
    pairs = [pair for pair in datasets.mssc_pairs(settings.data) if len(pair.X) < SMALL][:: 8 if settings.quick else 1]
    fits = (covey.KMeans(pair.k, search=search, time_limit=1, random_state=0, n_jobs=1).fit(pair.X) for pair in pairs)
    gaps = [max(0, datasets.cost(p.X, fit.cluster_centers_) / p.record - 1) for p, fit in zip(pairs, fits, strict=True)]
    what = f'Mean gap of search="{search}" in 1 s of one thread, on {len(pairs)} pairs under {SMALL:,} rows'
    print_verdict(what, f"{np.mean(gaps):.4%}, at worst {max(gaps):.3%}", "0.1%", np.mean(gaps) <= 0.001)


OBJECTIVES: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "Rastrigin": (lambda x: (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1), 5.12),
    "Rosenbrock": (lambda x: (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1), 5),
    "Griewank": (lambda x: 1 + (x**2).sum(axis=1) / 4000 - np.cos(x / np.arange(1, 11) ** 0.5).prod(axis=1), 600),
    "Schwefel": (lambda x: (418.9828872724338 - x * np.sin(np.sqrt(np.abs(x)))).sum(axis=1), 500),
}


def evolution(objective: Callable[[np.ndarray], np.ndarray], bounds: Any, random_state: int) -> Any:
    options = {"maxiter": 332, "tol": 0, "vectorized": True, "updating": "deferred", "seed": random_state}
    return differential_evolution(lambda x: objective(x.reshape(len(bounds), -1).T), bounds, **options)


def objectives() -> None:
    searches = ("hybrid", "genetic", "swarm")
    methods = [evolution, *(partial(covey.minimize, search=search, vectorized=True) for search in searches)]

    def cell(method: Callable[..., Any], objective: Any, reach: float) -> str:
        bounds = [(-reach, 0.9 * reach)] * 10  # no optimum lies at the middle
        runs = [timed(partial(method, objective, bounds, random_state=seed)) for seed in range(7)]
        seconds, cost = np.median([(seconds, result.fun) for seconds, result in runs], axis=0)
        return f"{abs(round(cost, 6)):.2g}, {duration(seconds)}"

    rows = ([name, *(cell(method, *case) for method in methods)] for name, case in OBJECTIVES.items())
    title = "minimize in 10 dimensions, about 50,000 evaluations: median cost (the least is 0) and time over 7 seeds"
    print_table(title, ["objective", "SciPy's differential evolution", *searches], rows)


def medians(settings: Settings) -> None:
    def rows() -> Iterator[list[Any]]:
        for name, k in (("u1060", 50), ("page_blocks", 20), ("letters", 26), ("skin", 25)):
            X = datasets.mssc(settings.data, name)
            models = covey.KMedians(k, search="lloyd", n_init=10, random_state=0), covey.KMedians(k, random_state=0)
            (plain_seconds, plain), (seconds, best) = (best_time(partial(model.fit, X), 0.2) for model in models)
            excess = best.transform(X).min(axis=1).sum() / plain.transform(X).min(axis=1).sum() - 1
            yield [datasets.describe(name, X), k, duration(plain_seconds), duration(seconds), f"{excess:+.1%}"]

    print_table("KMedians against ten plain restarts", ["data", "k", "restarts", "default", "its cost"], rows())


def run(settings: Settings) -> None:
    throughput()
    objectives()
    medians(settings)
    for search in ("genetic", "swarm"):
        practical_gap(settings, search)
