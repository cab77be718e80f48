"""KModes and KPrototypes with their default search, against one start of each peer."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import polars as pl

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict, timed

SEEDS = range(5)
N_NUMBERS = 10  # the first columns of the online shoppers


def codes_of(table: pl.DataFrame) -> np.ndarray:
    return table.select(pl.all().rank("dense") - 1).to_numpy(order="c").astype(np.uint8)


def shoppers(settings: Settings) -> pl.DataFrame:
    return pl.read_csv(settings.data / "tables" / "online_shoppers_intention.csv", infer_schema_length=None)


def planted(n: int, m: int, k: int, n_levels: int = 8, noise: float = 0.6) -> np.ndarray:
    rng = np.random.default_rng(3)
    codes = rng.integers(n_levels, size=(k, m), dtype=np.uint8)[rng.integers(k, size=n)]
    return np.where(rng.random((n, m)) < noise, rng.integers(n_levels, size=(n, m), dtype=np.uint8), codes)


def cost(X: np.ndarray, centres: np.ndarray, n_numbers: int = 0, gamma: float = 1.0) -> float:
    """Huang's cost at the nearest prototypes, with NumPy. The numbers come first."""
    numbers, codes = X[:, :n_numbers], X[:, n_numbers:]
    costs = [
        np.square(numbers - centre[:n_numbers]).sum(axis=1) + gamma * (codes != centre[n_numbers:]).sum(axis=1)
        for centre in np.asarray(centres, float)
    ]
    return float(np.min(costs, axis=0).sum())


def over_seeds(fit: Callable[[int], np.ndarray], cost_of: Callable[[np.ndarray], float]) -> tuple[float, float]:
    """The median time and cost. Each peer compiles in a run that is not timed."""
    fit(0)
    runs = [best_time(partial(fit, seed), 0.05, 1) for seed in SEEDS]
    return median(seconds for seconds, _ in runs), median(cost_of(centres) for _, centres in runs)


def cell(seconds: float, peer_cost: float, own_cost: float) -> str:
    return f"{duration(seconds)}, {peer_cost / own_cost - 1:+.1%}"


def covey_modes(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    return covey.KModes(k, random_state=seed).fit(X).cluster_centers_


def faster_modes(X: np.ndarray, k: int, threads: int, seed: int) -> np.ndarray:
    options = {"n_init": 1, "print_log": False, "use_simd": True, "n_jobs": threads, "random_state": seed}
    model = peer("FasterKModes").FasterKModes(k, **options)
    model.fit(X)
    return model.C


def fudge_modes(X: np.ndarray, k: int, threads: int, seed: int) -> np.ndarray:
    model = peer("kluster_fudge").KModes(k, n_init=1, n_jobs=threads, random_state=seed)
    model.fit(X)
    return model.decoded_centroids


def mode_cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int]]:
    credit = pl.read_csv(settings.data / "tables" / "german_credit.csv", has_header=False)
    yield "German credit, text columns", codes_of(credit.select(pl.col(pl.String))), 4
    yield "online shoppers, categories", codes_of(shoppers(settings)[:, N_NUMBERS:]), 6
    yield "letters", datasets.mssc(settings.data, "letters").astype(np.uint8), 26
    yield "planted", planted(100_000, 30, 20), 20
    if not settings.quick:
        yield "planted", planted(1_000_000, 20, 10), 10


def modes(settings: Settings) -> None:
    ratios, no_worse = [], []

    def rows() -> Iterator[list[Any]]:
        for name, X, k in mode_cases(settings):
            cost_of = partial(cost, X)
            peers = [over_seeds(partial(fit, X, k, settings.threads), cost_of) for fit in (faster_modes, fudge_modes)]
            seconds, own = over_seeds(partial(covey_modes, X, k), cost_of)
            ratios.append(min(peers)[0] / seconds)
            no_worse.append(own <= min(theirs for _, theirs in peers))
            cells = [cell(*result, own) for result in peers]
            yield [datasets.describe(name, X), k, *cells, duration(seconds), f"{ratios[-1]:.1f}x"]

    columns = ["data", "k", "fasterkmodes", "kluster-fudge", "covey", "speed-up"]
    print_table("KModes: time, and each peer's cost against covey's", columns, rows())
    print_verdict("Least speed-up", f"{min(ratios):.1f}x", "2x at no more cost", min(ratios) >= 2 and all(no_worse))


def prototypes(settings: Settings, k: int = 6) -> None:
    table = shoppers(settings)
    numbers, codes = table[:, :N_NUMBERS].to_numpy().astype(float), codes_of(table[:, N_NUMBERS:])
    categorical = list(range(N_NUMBERS, table.width))
    ratios, no_worse = [], []

    def row(form: str, numbers: np.ndarray) -> list[Any]:
        X, gamma = np.ascontiguousarray(np.c_[numbers, codes]), 0.5 * float(numbers.std(axis=0).mean())
        cost_of = partial(cost, X, n_numbers=N_NUMBERS, gamma=gamma)

        def own_fit(seed: int) -> np.ndarray:
            return covey.KPrototypes(k, categorical=categorical, random_state=seed).fit(X).cluster_centers_

        def faster_fit(seed: int) -> np.ndarray:
            options = {"gamma": gamma, "print_log": False, "n_jobs": settings.threads, "random_state": seed}
            model = peer("FasterKModes").FasterKPrototypes(k, **options)
            model.fit(X, categorical)
            return np.c_[model.Cnum, model.Ccat]

        slow = peer("kmodes.kprototypes").KPrototypes(k, gamma=gamma, n_init=1, random_state=0)
        slow_seconds, _ = timed(partial(slow.fit, X, categorical=categorical))
        peers = [(slow_seconds, cost_of(slow.cluster_centroids_)), over_seeds(faster_fit, cost_of)]
        seconds, own = over_seeds(own_fit, cost_of)
        ratios.append([theirs / seconds for theirs, _ in peers])
        no_worse.append(own <= min(theirs for _, theirs in peers))
        speed_ups = ", ".join(f"{ratio:,.0f}x" for ratio in ratios[-1])
        return [form, *(cell(*result, own) for result in peers), duration(seconds), speed_ups]

    forms = {"standardised": (numbers - numbers.mean(axis=0)) / numbers.std(axis=0), "as given": numbers}
    columns = ["numbers", "kmodes", "fasterkmodes", "covey", "speed-ups"]
    title = f"KPrototypes on the online shoppers, k = {k}: time, and each peer's cost against covey's"
    print_table(title, columns, (row(*form) for form in list(forms.items())[: 1 if settings.quick else 2]))
    for name, least, goal in zip(("kmodes", "fasterkmodes"), np.min(ratios, axis=0), (200, 2), strict=True):
        print_verdict(f"Against {name}", f"{least:,.0f}x", f"{goal}x at no more cost", least >= goal and all(no_worse))


def run(settings: Settings) -> None:
    modes(settings)
    prototypes(settings)
