"""How often AutomataClustering finds every true cluster, with and without its refinement."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import datasets, lebedev
from benchmarks.harness import Settings, duration, print_table, print_verdict, timed

COLUMNS = "automata", "automata, no refinement", "peeling with the automata idle", lebedev.RIVALS[1]


def cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each set's rows and true means. The first five carry the target."""
    yield "planted", *lebedev.planted(1000, 2, 20, np.random.default_rng(10))
    yield "planted", *lebedev.planted(1000, 8, 25, np.random.default_rng(11))
    for name in "s1", "a1", "d31", "s2", "s4", "a3", "unbalance":
        table = np.loadtxt(settings.data / "labelled" / f"{name}.csv.gz", delimiter=",", skiprows=1)
        X, labels = np.ascontiguousarray(table[:, :-1]), table[:, -1]
        yield name, X, np.array([X[labels == label].mean(axis=0) for label in np.unique(labels)])


def finds_all(centres: np.ndarray, means: np.ndarray) -> bool:
    """Whether the centroid index is 0: each true mean is the nearest to some centre, and the other way round."""
    distances = cdist(centres, means)
    return all(len(set(distances.argmin(axis))) == len(means) for axis in (0, 1))


def run(settings: Settings) -> None:
    n_runs, shares = 20 if settings.quick else 100, []

    def rows() -> Iterator[list[Any]]:
        for name, X, means in cases(settings):
            found, seconds = np.zeros((2, len(COLUMNS), n_runs))
            for column, seed in np.ndindex(found.shape):
                model = lebedev.METHODS[COLUMNS[column]](len(means), random_state=seed)
                seconds[column, seed] = timed(partial(model.fit, X))[0]
                found[column, seed] = finds_all(model.cluster_centers_, means)
            shares.append(found.mean(axis=1))
            cells = [f"{share:.0%}" for share in shares[-1]]
            yield [datasets.describe(name, X), len(means), *cells, duration(float(np.median(seconds[0])))]

    print_table(f"Share of {n_runs} runs that find every cluster", ["data", "k", *COLUMNS, "automata's time"], rows())
    for column, name in enumerate(COLUMNS[:2]):
        least = min(share[column] for share in shares[:5])
        print_verdict(f"Least on planted groups, s1, a1 and d31: {name}", f"{least:.0%}", "90%", least >= 0.9)
