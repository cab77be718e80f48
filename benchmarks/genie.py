"""Genie against genieclust: the same partition of rows without ties, and the time from rows to labels."""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.harness import Settings, best_time, peer
from benchmarks.trees import race

_K = 20


def _genieclust(threads: int, X: np.ndarray) -> tuple[float, Callable[[np.ndarray], bool]]:
    """With the faster of its kd-tree, which takes up to 20 features, and its Prim."""
    peer("quitefastmst").omp_set_num_threads(threads)
    algorithms = ["auto"] + ["brute"] * (4 < X.shape[1] <= 20)

    def fit(algorithm: str) -> np.ndarray:  # a new model, as it keeps its spanning tree for the next fit
        return peer("genieclust").Genie(_K, quitefastmst_params={"algorithm": algorithm}).fit_predict(X)

    seconds, theirs = min((best_time(partial(fit, name), 0.5) for name in algorithms), key=lambda run: run[0])
    return seconds, lambda ours: adjusted_rand_score(ours, theirs) == 1


def run(settings: Settings) -> None:
    large = {2: 500_000, 4: 200_000, 16: 20_000, 128: 10_000}
    shapes = [(n, d) for d in large for n in (2000, large[d] // (4 if settings.quick else 1))]
    contest, build = partial(_genieclust, settings.threads), covey.Genie(_K, n_jobs=settings.threads).fit_predict
    race("Genie against genieclust", contest, build, shapes, lambda d: 1 if d < 16 else 2)
