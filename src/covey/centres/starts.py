"""The starting centres that an `init` can name, and the fit of methods that build their centres once."""

import sys
from collections.abc import Callable

import numpy as np

from covey.centres.plan import Fit
from covey.constructive.driver import CONSTRUCTIONS
from covey.core.rows import Matrix, active_rows, check_enough, unit_rows
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemorySource
from covey.lloyd.nearest import nearest_labels
from covey.lloyd.protocol import Source
from covey.search.budget import Budget

SEEDINGS = ("k-means++", "random", *CONSTRUCTIONS)


def named_start(source: Source, k: int, name: str, rng: np.random.Generator) -> np.ndarray:
    if name == "random":
        return source.draw(k, rng)
    if name == "k-means++":
        return source.seeds(k, rng)[0]
    assert isinstance(source, MemorySource)
    centres = CONSTRUCTIONS[name](source, k, rng)
    return unit_rows(centres) if source.spherical else centres


def fit_once(
    X: Matrix,
    weights: np.ndarray | None,
    k: int | None,
    n_threads: int,
    build: Callable[[MemorySource], tuple[np.ndarray, int]],
    far_points: np.ndarray | None = None,
) -> Fit:
    """`build` returns centres and a count of iterations. Each row then goes to its nearest centre."""
    budget, (rows, weights, *_) = Budget(), active_rows(X, weights, spherical=False)
    check_enough(rows.shape[0], k or 1, spherical=False)
    source = MemorySource(rows, weights, n_threads=n_threads, far_points=far_points)
    centres, n_iter = build(source)
    run = source.open(centres, keep_bounds=False)
    lloyd(run, 0, 0.0)  # takes no step, but moves a centre that has no rows
    cost = source.true_cost(run.measure())
    budget.spend(evaluations=1, cost=min(cost, sys.float_info.max))
    labels = run.labels if rows is X else nearest_labels(X, run.centres, n_threads)
    return Fit(run.centres, labels, cost, n_iter, budget.history, 1, int((run.sizes == 0).sum()))
