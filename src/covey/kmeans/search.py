"""A k-means search over rows in memory or on a card: on a summary first if they are many, then on all of them."""

import math
from collections.abc import Iterator

import numpy as np

from covey.centres.plan import Fit, Interrupted, Plan
from covey.centres.time_limit import affordable_work
from covey.kmeans.model import KMeansModel, PackedModel
from covey.kmeans.summary import rows_to_seed_from, summarise, summary_size
from covey.kmeans.well_separated import fit_evident
from covey.lloyd.memory import MemorySource
from covey.lloyd.packed import can_pack
from covey.lloyd.protocol import Resident
from covey.lloyd.seeding import seeding_work
from covey.search.budget import Budget
from covey.search.memetic import MemeticSearch
from covey.search.model import Search, Solution

_PROMOTED = 3  # solutions for the summary that are refined on all rows
_SUMMARY_SHARE, _SUMMARY_EFFORT = 0.6, 3  # a summary's search gets the lesser of these
_QUICK_PASS = 20_000  # packed rows need no summary below this work
_CLEAR_STEPS, _CLEAR_SHARE = 4, 0.15  # a promoted solution that settles this soon leaves little to find
_WORTH_THREADS = 1e7  # a smaller budget is spent in calls so short that handing them over costs more than it saves
_UNPACKED_WORK = 2e6  # some solutions' worth of calls from Python, for few rows that a search cannot take packed


def _packs(source: Resident, plan: Plan, search: Search) -> bool:
    return isinstance(search, MemeticSearch) and can_pack(source, plan.k)


def _default_work(source: Resident, plan: Plan, search: Search) -> float:
    never_packed = source.spherical or not isinstance(search, MemeticSearch)
    return source.default_work(plan.k) + never_packed * _UNPACKED_WORK


def _with_threads_for(budget: Budget, source: Resident) -> Resident:
    return source if budget.work_limit > _WORTH_THREADS else source.with_threads(1)


def _models(source: Resident, plan: Plan, search: Search, budget: Budget) -> Iterator[KMeansModel | PackedModel]:
    """The quickest model, and then the exact one for a caller who finds that float32 was too blunt."""
    if _packs(source, plan, search):
        yield PackedModel(source, plan.k, plan.max_iter, plan.tol)
        budget.history.clear()
        budget.work_limit += plan.effort * _UNPACKED_WORK
    nursery, work = rows_to_seed_from(source, plan.k, plan.rng)
    budget.spend(work)
    yield KMeansModel(source, plan.k, plan.max_iter, plan.tol, budget.out_of_time, nursery)


def _is_quick(source: Resident, plan: Plan, search: Search) -> bool:
    return source.pass_work(plan.k) < _QUICK_PASS and _packs(source, plan, search)


def _may_look_first(source: Resident, plan: Plan, search: Search, budget: Budget) -> bool:
    """Whoever asks for more than the default effort gets a search. So do few rows, as it is over as soon."""
    is_usual = plan.effort <= 1 and budget.work_limit < math.inf and not getattr(search, "counts_generations", False)
    return is_usual and isinstance(source, MemorySource) and not _is_quick(source, plan, search)


def _summary_size(source: Resident, plan: Plan, search: Search) -> int:
    sees_rows = getattr(search, "counts_generations", False)  # as a published run does
    return 0 if sees_rows or _is_quick(source, plan, search) else summary_size(source, plan.k, affordable_work(plan))


def first_solution_work(source: MemorySource, plan: Plan, n_rows: int) -> float:
    """See `Workload`. A summary is sized to the time limit, and then only its cells are seeded."""
    if plan.search is None:
        return seeding_work(source, plan.k) * n_rows / source.shape[0]
    if n_rows == source.shape[0]:
        n_rows = _summary_size(source, plan, plan.search) or n_rows
    n_seeds = 2 * plan.k + 6
    return (seeding_work(source, n_seeds) + 3 * source.pass_work(n_seeds)) * n_rows / source.shape[0]


def _search_summary(source: Resident, plan: Plan, search: Search, budget: Budget) -> list[np.ndarray]:
    """The best few sets of centres for a summary of the rows, or none if the rows are too few to need one."""
    if not (size := _summary_size(source, plan, search)):
        return []
    summary, work = summarise(source, size, plan.rng)
    budget.spend(work)
    if summary.shape[0] < plan.k:
        return []
    part = budget.part(_SUMMARY_SHARE)
    part.work_limit = min(part.work_limit, _SUMMARY_EFFORT * _default_work(summary, plan, search))
    for model in _models(_with_threads_for(part, summary), plan, search, part):
        solutions = search.run(model, part, plan.rng, [])
        if solutions[0].cost:
            break
    budget.absorb(part)
    return [model.centres_of(solution) for solution in solutions[:_PROMOTED]]


def _refined(
    model: KMeansModel | PackedModel, given: list[np.ndarray], promoted: list[np.ndarray], budget: Budget
) -> list[Solution]:
    """The given centres, the best promoted ones, and as many of the others as the budget allows."""
    starts: list[Solution] = []
    for centres in given + promoted:
        if len(starts) > len(given) and budget.share_spent + starts[-1].work / budget.work_limit > 1:
            break
        starts.append(model.refine(centres))
        budget.spend(starts[-1].work, 1, starts[-1].cost)
        if len(starts) == len(given) + 1 and starts[-1].n_iter <= _CLEAR_STEPS:
            budget.work_limit *= _CLEAR_SHARE
    return starts


def search_rows(source: Resident, plan: Plan, search: Search, given: list[np.ndarray]) -> Fit:
    """Search from the `given` sets of centres, if any, as well as from its own."""
    budget = plan.budget(_default_work(source, plan, search), source.true_cost)
    source = _with_threads_for(budget, source)
    if not given and _may_look_first(source, plan, search, budget):
        assert isinstance(source, MemorySource)
        if (fit := fit_evident(source, plan, budget)) is not None:
            return fit
    promoted = _search_summary(source, plan, search, budget)
    for model in _models(source, plan, search, budget):
        try:
            best = search.run(model, budget, plan.rng, _refined(model, given, promoted, budget))[0]
        except KeyboardInterrupt:
            if model.best is None:
                raise
            budget.record(model.best.cost)
            raise Interrupted(model.fit_of(model.best, budget)) from None
        if best.cost:
            break
    return model.fit_of(best, budget)
