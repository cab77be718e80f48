"""`compare`: the data, the budget and the order of the runs."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from covey.comparison.entries import Limit, choose_cost, estimator_for, named_entries, run_entry
from covey.comparison.result import Comparison, Run
from covey.core import validation as check
from covey.core.rows import largest_magnitude
from covey.evaluation.choose_k import choose_k
from covey.jit.deadline import clock
from covey.methods import method_of
from covey.search.objective import minimize
from covey.segments.segmenter import Segmenter
from covey.tables.frames import as_frame

USUAL_METHODS = "memetic", "genetic", "swarm", "hybrid", "lloyd", "automata"
USUAL_SEARCHES = "genetic", "swarm", "hybrid"
MIN_SECONDS = 0.1
USUAL_EVALUATIONS = 10_000
MAX_RUNS = 10_000
_SHORTEST_SEARCH = Limit(1e-3, None)
_SHORTEST_FIT = Limit(None, 1)  # a time limit would fit a sample of many rows

Job = Callable[[Limit, int], Run]


def compare(
    X: Any,
    methods: Any = None,
    n_clusters: int | str | None = None,
    *,
    n_runs: int = 10,
    time_limit: float | None = None,
    max_evaluations: int | None = None,
    cost: Any = "auto",
    prepare: Any = "auto",
    bounds: Any = None,
    vectorized: bool = False,
    random_state: Any = 0,
    n_jobs: int | None = None,
    progress: Callable[[float, str], None] | None = None,
) -> Comparison:
    """Run methods or searches with the same seeds and the same budget, rank them, and test whether they differ.

    A method that has no search starts again until its budget is spent, and keeps the best by its own objective.

    Parameters
    ----------
    X : array-like, sparse matrix, data frame or callable
        The rows to cluster, or an objective to minimise within `bounds`.
    methods : list, dict of name to entry, or None, default=None
        Each entry is a method's name ("automata"), a search of k-means ("swarm"), both ("kmedians:swarm"), a search
        object, or any clustering estimator. None takes the searches and the automata.
    n_clusters : int, "auto" or None, default=None
        "auto" chooses one number for all entries. So does None, but it leaves estimators their own.
    n_runs : int, default=10
    time_limit : float or None, default=None
        Seconds for each run. With no limit given, clustering gets three times the slowest entry's shortest fit,
        and at least 0.1 s; an objective gets 10,000 evaluations.
    max_evaluations : int or None, default=None
        Evaluations for each run instead, which a seed repeats exactly. An evaluation is one scored solution: a bare set
        of centres in the published searches, a refined one in the practical ones, and a whole fit without a search.
    cost : "auto", "squares", "judge", "silhouette" or callable, default="auto"
        What ranks the runs: the sum of squared distances to the clusters' means, 1 minus the score from `AutoCluster`'s
        judge, 1 minus the mean silhouette, or a function of the labels. "auto" takes the entries' objective if they
        share one and have the same k, and otherwise the judge. Noise earns nothing under any.
    prepare : "auto", bool or Segmenter, default="auto"
        Whether to prepare a table as `Segmenter` does, which sets its outliers aside. "auto" prepares a data frame
        unless it holds only numbers, with none missing. A `Segmenter` brings its settings for the columns.
    bounds, vectorized
        For an objective, as in `minimize`.
    random_state : int, Generator, RandomState or None, default=0
    n_jobs : int or None, default=None
        Threads for each run. None means every usable core. Runs never overlap.
    progress : callable or None, default=None
        Called with the share that is done and the entry in hand.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import covey
    >>> rows = [[0, 0], [0, 1], [9, 0], [9, 1]]
    >>> covey.compare(rows, ["genetic", "swarm"], 2, max_evaluations=20).table["median"].to_list()
    [1.0, 1.0]
    """
    n_runs = check.check_integer("n_runs", n_runs, 1, MAX_RUNS)
    rng = check.random_generator(random_state)
    limit = _given_limit(time_limit, max_evaluations)
    if callable(X) != (bounds is not None):
        raise ValueError("An objective needs bounds, and rows to cluster take none.")
    entries = named_entries((USUAL_SEARCHES if callable(X) else USUAL_METHODS) if methods is None else methods)
    seeds = rng.integers(2**31, size=n_runs + 1).tolist()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the table counts the clusters
        if callable(X):
            minimise = partial(minimize, X, bounds, vectorized=vectorized)
            jobs: dict[str, Job] = {name: partial(_minimised, minimise, search) for name, search in entries.items()}
            cost_name = "the objective"
            limit = limit or Limit(None, USUAL_EVALUATIONS)
        else:
            jobs, cost_name = _clustering_jobs(X, entries, n_clusters, cost, prepare, random_state, n_jobs)
        warm_up = _SHORTEST_SEARCH if callable(X) else _SHORTEST_FIT
        for job in jobs.values():  # refuses bad settings at once, and loads the code before anything is timed
            job(warm_up, seeds[-1])
        if limit is None:
            slowest = max(job(warm_up, seeds[-1]).seconds for job in jobs.values())
            limit = Limit(float(f"{max(MIN_SECONDS, 3 * slowest):.1g}"), None)
        histories: dict[str, list[Run]] = {name: [] for name in jobs}
        for number, seed in enumerate(seeds[:-1]):  # by turns, so that a busy spell slows all alike
            for place, (name, job) in enumerate(jobs.items()):
                if progress is not None:
                    progress((number + place / len(jobs)) / n_runs, name)
                histories[name].append(job(limit, seed))
    if not any(run.cost < np.inf for runs in histories.values() for run in runs):
        raise ValueError("Every cost was NaN or infinite, so there is nothing to rank.")
    return Comparison(histories, cost_name, str(limit))


def _given_limit(time_limit: float | None, max_evaluations: int | None) -> Limit | None:
    if max_evaluations is None:
        return None if time_limit is None else Limit(check.check_number("time_limit", time_limit), None)
    if time_limit is not None:
        raise ValueError("Give a limit on time or on evaluations, not both.")
    return Limit(None, check.check_integer("The limit on evaluations", max_evaluations, 1))


def _minimised(minimise: Callable[..., Any], search: Any, limit: Limit, seed: int) -> Run:
    began = clock()
    found = minimise(search, time_limit=limit.seconds, max_evaluations=limit.evaluations, random_state=seed)
    seconds, evaluations, costs = np.array(found.history or [(0, 0, np.inf)]).T
    return Run(costs, seconds, evaluations, clock() - began, found.nfev, None)


def _needs_preparing(X: Any) -> bool:
    if not hasattr(X, "columns"):
        return False
    return any(not column.dtype.is_numeric() or column.has_nulls() or column.is_nan().any() for column in as_frame(X))


def _inputs(
    X: Any, k: int | None, prepare: Any, settings: dict[str, Any]
) -> tuple[Callable[[str], Any], Callable[[], int]]:
    """The rows as each kind of method takes them, and a function that chooses k."""
    if isinstance(prepare, str):
        check.check_choice("prepare, unless it is a bool or a Segmenter,", prepare, ("auto",))
        prepare = _needs_preparing(X)
    if not prepare:
        numbers = check.check_rows(BaseEstimator(), X, reset=True)
        largest_magnitude(numbers)
        return lambda takes: numbers if takes == "numbers" else X, lambda: choose_k(numbers, **settings).best_cut
    segmenter = clone(prepare) if isinstance(prepare, Segmenter) else Segmenter()
    table = as_frame(X)
    segmenter.set_params(n_clusters=k or segmenter.n_clusters, **settings).fit(table)
    space = segmenter.space_
    rows = space.rows_of(table)
    if np.count_nonzero(~rows.is_outlier) >= segmenter.n_clusters_:
        rows = rows.take(~rows.is_outlier)
    return partial(space.input_for, rows=rows), lambda: segmenter.n_clusters_


def _clustering_jobs(
    X: Any, entries: dict[str, Any], n_clusters: Any, cost: Any, prepare: Any, random_state: Any, n_jobs: int | None
) -> tuple[dict[str, Job], str]:
    automatic = n_clusters is None or n_clusters == "auto"
    k = None if automatic else check.check_integer("n_clusters, unless it is 'auto',", n_clusters, 1)
    for entry in entries.values():
        estimator_for(entry, k, n_jobs)  # a wrong name is refused before the table is prepared
    input_for, chosen_k = _inputs(X, k, prepare, {"random_state": random_state, "n_jobs": n_jobs})
    keep_own = [n_clusters is None and hasattr(entry, "fit_predict") for entry in entries.values()]
    if k is None and not all(keep_own):
        k = chosen_k()
    estimators = [
        estimator_for(entry, None if own else k, n_jobs) for entry, own in zip(entries.values(), keep_own, strict=True)
    ]
    chosen = choose_cost(cost, estimators, partial(input_for, "numbers"), n_jobs)
    jobs: dict[str, Job] = {
        name: partial(run_entry, estimator, input_for(method_of(estimator).takes), cost=chosen)
        for name, estimator in zip(entries, estimators, strict=True)
    }
    return jobs, chosen.name
