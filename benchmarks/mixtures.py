"""`GaussianMixture`: equal steps from equal starts against gmmx and scikit-learn, and the likelihood by default."""

import math
import multiprocessing
import warnings
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import covey
from benchmarks import datasets
from benchmarks.harness import Settings, best_time, duration, peer, print_table, print_verdict, timed

SCORED_ROWS = 2000
COMPILING_SECONDS = 5


def labelled(settings: Settings, name: str) -> tuple[np.ndarray, int]:
    table = np.loadtxt(settings.data / "labelled" / f"{name}.csv.gz", delimiter=",", skiprows=1)
    return np.ascontiguousarray(table[:, :-1]), int(table[:, -1].max())


def likelihood(X: np.ndarray, weights: Any, means: Any, covariances: Any) -> float:
    """The mean log density, in float64, with SciPy. Covariances are matrices or rows of variances."""
    parts = zip(*(np.asarray(array, np.float64) for array in (weights, means, covariances)), strict=True)
    return float(logsumexp([np.log(w) + multivariate_normal(m, c).logpdf(X) for w, m, c in parts], axis=0).mean())


def cases(settings: Settings) -> Iterator[tuple[str, np.ndarray, int, int]]:
    """A name, the rows, the number of components and the number of steps."""
    letters = datasets.mssc(settings.data, "letters")
    yield "iris", datasets.mssc(settings.data, "iris"), 3, 20
    yield "s4", labelled(settings, "s4")[0], 15, 20
    yield "letters", letters + np.random.default_rng(0).uniform(-0.5, 0.5, letters.shape), 26, 10
    yield "patches", datasets.patches(16, 16, 100), 4, 5
    if not settings.quick:
        yield "pixels", datasets.pixels(), 16, 5
        yield "patches", datasets.patches(8, 8, 10), 16, 5
        yield "patches", datasets.patches(16, 16, 12), 8, 3


def time_gmmx(X: np.ndarray, start: GaussianMixture, reg_covar: float, n_steps: int) -> float:
    """From NumPy arrays to NumPy arrays, as the others go. The first call compiles the loop."""
    gmmx = peer("gmmx")
    parts = (start.means_, start.covariances_, start.weights_)
    fitter = gmmx.EMFitter(n_steps, 0.0, reg_covar)

    def fit() -> tuple[Any, Any, Any]:
        model = gmmx.GaussianMixtureModelJax.from_squeezed(*parts, covariance_type=start.covariance_type)
        found = fitter.fit(X, model).gmm
        return found.weights_numpy, found.means_numpy, found.covariances.values_numpy

    fit()
    return best_time(fit, 0.2, 1)[0]


def load_gmmx() -> None:
    peer("gmmx")


class Gmmx:
    """gmmx can stall on wide covariances, so it runs in a process that can be ended."""

    def __init__(self) -> None:
        load_gmmx()  # says so here if it is missing
        self._start()

    def _start(self) -> None:
        self._pool = multiprocessing.get_context("spawn").Pool(1)
        self._pool.apply(load_gmmx)

    def seconds(self, *arguments: Any, limit: float) -> float:
        """Infinite if it is cut off."""
        try:
            return self._pool.apply_async(time_gmmx, arguments).get(limit)
        except multiprocessing.TimeoutError:
            self.close()
            self._start()
            return math.inf

    def close(self) -> None:
        self._pool.terminate()


def race(X: np.ndarray, k: int, kind: str, n_steps: int, threads: int, gmmx: Gmmx) -> tuple[list[float], float]:
    """The times of gmmx, scikit-learn and covey, and covey's likelihood less scikit-learn's."""
    X = (X - X.mean(axis=0)) / X.std()  # the peers' float32 fails far from the origin
    shared = {"covariance_type": kind, "reg_covar": 1e-4, "tol": 0, "max_iter": n_steps}
    start = GaussianMixture(k, **shared | {"max_iter": 0}, random_state=0).fit(X[:: len(X) // 20_000 + 1])
    given = {"weights_init": start.weights_, "means_init": start.means_, "precisions_init": start.precisions_}
    models = GaussianMixture(k, **shared, **given), covey.GaussianMixture(k, **shared, **given, n_jobs=threads)
    models[1].fit(X)
    times = [best_time(partial(model.fit, X), 0.2, 1)[0] for model in models]
    limit = COMPILING_SECONDS + 3 * times[0]  # its two runs would then be slower than scikit-learn's
    scored = X[:: len(X) // SCORED_ROWS + 1]
    theirs, ours = (likelihood(scored, model.weights_, model.means_, model.covariances_) for model in models)
    takes_it = X.dtype == np.float32  # gmmx refuses float64
    seconds = gmmx.seconds(X, start, shared["reg_covar"], n_steps, limit=limit) if takes_it else math.inf
    return [seconds, *times], ours - theirs


def steps(settings: Settings, dtype: type, gmmx: Gmmx) -> None:
    ratios = []

    def rows() -> Iterator[list[Any]]:
        for name, X, k, n_steps in cases(settings):
            for kind in ("full", "diag"):
                times, gain = race(X.astype(dtype), k, kind, n_steps, settings.threads, gmmx)
                ratios.append(min(times[:2]) / times[2])
                about = [f"{name}, {X.shape[0]:,} x {X.shape[1]}", k, kind, n_steps]
                cells = [duration(seconds) if seconds < math.inf else "no result" for seconds in times]
                yield [*about, *cells, f"{ratios[-1]:.1f}x", f"{gain:+.0e}"]

    columns = [
        "data",
        "k",
        "covariance",
        "steps",
        "gmmx",
        "scikit-learn",
        "covey",
        "speed-up",
        "likelihood, against scikit-learn",
    ]
    print_table(f"Equal steps from one start, {np.dtype(dtype)}", columns, rows())
    print_verdict("Least speed-up", f"{min(ratios):.1f}x", "3x", min(ratios) >= 3)


def defaults(settings: Settings) -> None:
    seeds, gains = range(2 if settings.quick else 5), []

    def rows() -> Iterator[list[Any]]:
        for name in ("a3", "d31", "s4"):
            X, k = labelled(settings, name)
            row, scores = [name, k], []
            for build in (
                GaussianMixture,
                partial(GaussianMixture, n_init=10),
                partial(covey.GaussianMixture, n_jobs=settings.threads),
            ):
                runs = [timed(partial(build(k, random_state=seed).fit, X)) for seed in seeds]
                scores.append([likelihood(X, model.weights_, model.means_, model.covariances_) for _, model in runs])
                row.append(f"{np.median(scores[-1]):.4f} in {duration(np.median([seconds for seconds, _ in runs]))}")
            gains.append(min(scores[2]) - max(scores[1]))
            yield [*row, f"{gains[-1]:+.4f}"]

    columns = ["data", "k", "scikit-learn", "with n_init=10", "covey", "covey's worst against their best"]
    print_table(f"Mean log likelihood by default, median of {len(seeds)} seeds", columns, rows())
    print_verdict("Least gain", f"{min(gains):+.4f}", "0", min(gains) >= 0)


def run(settings: Settings) -> None:
    with warnings.catch_warnings(action="ignore"), threadpool_limits(settings.threads):
        with closing(Gmmx()) as gmmx:
            steps(settings, np.float32, gmmx)
            steps(settings, np.float64, gmmx)
        defaults(settings)
