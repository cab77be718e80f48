"""A Gaussian mixture on the shared driver: its start, the search among EM runs, and the choice of k by BIC."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from covey.centres.driver import Solver, Workload, drive, starting_centres
from covey.centres.plan import Plan
from covey.centres.rows import weighted_rows
from covey.core.rows import largest_magnitude
from covey.jit.deadline import attempt
from covey.kmeans.driver import fit_kmeans
from covey.lloyd.memory import MemorySource
from covey.mixture.em import FLOAT32_RANGE, EMRun, SingularCovariance, posterior_of, work_per_row
from covey.mixture.kernels import Mixture
from covey.mixture.model import AUTO_REG_COVAR, MixtureData, MixtureModel, MixtureSolution, column_scales
from covey.mixture.parameters import GivenStart, check_size, n_parameters
from covey.search.memetic import MemeticSearch
from covey.search.model import Solution

_SEARCH_RUNS = 4
_MAX_SEARCH_WORK = 2e8
_FIRST_PASSES = 40  # for a start and some steps from it
_ROUGH_TOLERANCE = 1e-3  # enough to tell EM runs apart, in a third of the steps
_TYPICAL_K = 10  # to estimate work with, before the number of components is chosen
_MAX_CHOSEN_K = 200
_PATIENCE = 5  # values of k without a lower BIC
_ROWS_FOR_BIC = 20_000
_SHARE_FOR_BIC = 0.7  # of a time limit


@dataclass(frozen=True)
class MixtureSettings:
    """What a `Plan` does not say. The plan's `init` is `init_params`, and its `max_evaluations` counts the EM runs."""

    covariance_type: str
    reg_covar: float | str
    chooses_k: bool = False
    ks: list[int] | None = None  # to choose from
    given: GivenStart = field(default_factory=GivenStart)
    last_likelihood: float = -math.inf  # the mean log likelihood that a warm start continues from


class MixtureFit(NamedTuple):
    run: EMRun
    labels: Any
    bics: dict[int, float]  # of each number of components that was tried
    data: MixtureData  # with the `reg_covar` that was used


def fit_mixture(X: np.ndarray, weights: np.ndarray | None, plan: Plan, settings: MixtureSettings) -> MixtureFit:
    data = _checked_data(X, weights, plan.k, settings)

    def fit(may_sample: bool) -> MixtureFit:
        solver = MixtureSolver(data, plan, settings, may_sample)

        def result(best: Solution) -> MixtureFit:
            run = cast(MixtureSolution, best).run
            posterior = posterior_of(X, run.mixture, data.covariance_type, plan.n_threads, with_responsibilities=False)
            return MixtureFit(run=run, labels=posterior.labels, bics=solver.bics, data=solver.data)

        return drive(solver, result)

    if plan.time_limit is not None and settings.given.means is None:
        with suppress(SingularCovariance):  # with reg_covar=0, all rows may serve where a sample does not
            return fit(may_sample=True)
    return fit(may_sample=False)


def _checked_data(X: np.ndarray, weights: np.ndarray | None, k: int, settings: MixtureSettings) -> MixtureData:
    """The rows in a precision that holds their squares."""
    magnitude = largest_magnitude(X)
    X, weights = weighted_rows(X, weights, k, "n_components")
    check_size(k, X.shape[1], settings.covariance_type)
    if magnitude > 1e140:
        raise ValueError(f"Input X contains {magnitude:.3g} in magnitude. Covariances overflow above 1e140.")
    scales = column_scales(X)
    if scales.min() < 1e-140:
        raise ValueError(f"Column {scales.argmin()} of X varies by under 1e-140, so its variance vanishes. Rescale it.")
    is_relative = isinstance(settings.reg_covar, str)
    reg_covar = AUTO_REG_COVAR * scales**2 if is_relative else np.full(len(scales), settings.reg_covar)
    min_scale, max_value = FLOAT32_RANGE
    if scales.min() < min_scale or magnitude > max_value or 0 < reg_covar.min() < AUTO_REG_COVAR * min_scale**2:
        X = X.astype(np.float64, copy=False)
    n_rows = max(float(weights.sum()), len(X))
    return MixtureData(X, weights / weights.max(), n_rows, settings.covariance_type, scales=scales, reg_covar=reg_covar)


def _subset(data: MixtureData, rows: np.ndarray, weights: np.ndarray) -> MixtureData:
    return replace(data, X=data.X[rows], weights=weights, n_rows=data.n_rows * len(rows) / len(data.X))


class MixtureSolver(Solver):
    def __init__(self, data: MixtureData, plan: Plan, settings: MixtureSettings, may_sample: bool = False) -> None:
        super().__init__(plan)
        self.data = data
        self.bics: dict[int, float] = {}
        self._settings = settings
        self._may_sample = may_sample

    def workload(self) -> Workload:
        k = (self._settings.ks or [_TYPICAL_K])[-1] if self._settings.chooses_k else self.plan.k
        per_row = work_per_row(self.data.X, k, self.data.covariance_type)
        first = _FIRST_PASSES * per_row if self._may_sample else 0.0
        step = 2 * per_row * len(self.data.X)
        return Workload(weights=self.data.weights, one_pass=step, first_solution=lambda size: size * first)

    def subset(self, rows: np.ndarray, weights: np.ndarray, plan: Plan) -> "MixtureSolver":
        data = _subset(self.data, rows, weights / weights.max())
        return MixtureSolver(data, replace(plan, init=self.plan.init), self._settings)

    def _should_stop(self, n_iter: int) -> bool:
        if self.plan.progress is not None:
            share = max(self.budget.share_spent, n_iter / self.plan.max_iter * (self.best is None))
            self.plan.progress(min(share, 1), self.budget.best_cost)
        return self.out_of_time()

    def solve(self) -> list[Solution]:
        """Choose k if asked, and find the best EM run. Start again whenever `reg_covar="firm"` has to rise."""
        while True:
            if self._settings.chooses_k:
                self.bics = _bic_of_each_k(self.data, self.plan.within(_SHARE_FOR_BIC), self._settings)
                self.plan = replace(self.plan, k=min(self.bics, key=self.bics.__getitem__))
            model = MixtureModel(self.data, self.plan, self.keep_best, self._should_stop)
            best = model.converge(self._best_run(model))
            if (firmer := self._firmer_reg_covar(model, best)) is None:
                return [best]
            self.data = replace(self.data, reg_covar=firmer)
            self.forget()
            self.budget = self.plan.budget()

    def _firmer_reg_covar(self, model: MixtureModel, solution: MixtureSolution) -> np.ndarray | None:
        return model.firmer_reg_covar(solution.run.mixture) if self._settings.reg_covar == "firm" else None

    def _best_run(self, model: MixtureModel) -> MixtureSolution:
        """Make a first EM run, and then the others of a search or of plain restarts."""
        plan = self.plan
        search = None if plan.k == 1 or plan.max_iter == 0 else plan.search
        if search is not None and plan.max_evaluations is None and plan.time_limit is None:
            model.tol = max(plan.tol, _ROUGH_TOLERANCE)

        def run_from_start() -> MixtureSolution:
            solution = model.run_from(_start(model, self._settings), self._settings.last_likelihood)
            self.evaluated(solution)
            return solution

        first = run_from_start()
        if self._firmer_reg_covar(model, first) is not None:
            return first
        if search is not None:
            self.limit_work(min(_SEARCH_RUNS * first.work, _MAX_SEARCH_WORK))
            with suppress(SingularCovariance):  # with reg_covar=0, one failed run must not cost the good ones
                search.run(model, self.budget, plan.rng, [first])
        elif plan.max_evaluations and self._settings.given.means is None:
            while not self.budget.exhausted:
                attempt(run_from_start, self.out_of_time)
        # Unless `n_init` asked for more runs, another must beat the first by one component's AIC penalty.
        penalty = n_parameters(1, self.data.X.shape[1], self.data.covariance_type) / self.data.n_rows
        best = cast(MixtureSolution, self.best)
        return best if best.cost < first.cost - penalty * (plan.max_evaluations is None) else first

    def finish(self, solutions: list[Solution], searched: Any) -> Solution:
        """Continue a sample's EM run on all rows, if there is time."""
        self.bics = searched.bics
        self.data = replace(self.data, reg_covar=searched.data.reg_covar)
        if searched is self or self.out_of_time():
            return solutions[0]
        model = MixtureModel(self.data, replace(self.plan, k=searched.plan.k), self.keep_best, self._should_stop)
        return model.run_from(cast(MixtureSolution, solutions[0]).run.mixture)


def _start(model: MixtureModel, settings: MixtureSettings) -> Mixture:
    """The start that `init_params` names, with the parts that the user gave."""
    weights, means, factors = settings.given
    if weights is not None and means is not None and factors is not None:
        start = Mixture(weights=weights, means=means, covariances=np.empty_like(factors), factors=factors)
    else:
        start = _named_start(model) if means is None else model.from_centres(means)._replace(means=means)
    if weights is not None:
        start = start._replace(weights=weights)
    if factors is not None:
        start = start._replace(factors=factors)
        if model.plan.max_iter == 0:  # a step never reads the covariances
            start.covariances[:] = factors**-2 if factors.shape[1] == 1 else np.linalg.inv(factors.mT @ factors)
    return start


def _named_start(model: MixtureModel) -> Mixture:
    plan = model.plan
    X = model.data.X
    if plan.init == "random" or plan.k == 1:
        labels = plan.rng.permutation(len(X)) % plan.k
        rough = model.steps.from_labels(labels, X[:1])
        return model.steps.from_labels(labels, rough.means)  # now about the means, and so exact
    if plan.init == "kmeans":
        effort = min(plan.k / 12, 1)  # a few centres are soon found
        kmeans = Plan(k=plan.k, rng=plan.rng, search=MemeticSearch(), effort=effort, n_threads=plan.n_threads)
        if fit := attempt(partial(fit_kmeans, X, model.data.weights, kmeans), plan.within(0.5).out_of_time):
            return model.steps.from_labels(fit.labels, fit.centres)
    source = MemorySource(X, model.data.weights, n_threads=plan.n_threads)
    plan = plan if plan.has_default_init else replace(plan, init="random")
    seeds = starting_centres(
        plan, lambda name: source.seeds(plan.k, plan.rng)[0], partial(source.draw, plan.k, plan.rng)
    )
    return model.from_centres(seeds)._replace(means=seeds.astype(np.float64))


def _bic_of_each_k(data: MixtureData, plan: Plan, settings: MixtureSettings) -> dict[int, float]:
    """The BIC (Schwarz, 1978). With no `ks`, k grows until the BIC stops falling, and then bisects around the best."""
    if len(data.X) > _ROWS_FOR_BIC:
        rows = plan.rng.choice(len(data.X), _ROWS_FOR_BIC, replace=False)
        data = _subset(data, rows, data.weights[rows])
    n, d = data.X.shape
    bics: dict[int, float] = {}

    def bic(k: int) -> float:
        check_size(k, d, data.covariance_type)
        model = MixtureModel(data, replace(plan, k=k), lambda solution: None, lambda n_iter: plan.out_of_time())
        penalty = n_parameters(k, d, data.covariance_type) * math.log(data.n_rows)
        return 2 * data.n_rows * model.run_from(_named_start(model)).cost + penalty

    def best_after(ks: list[int]) -> int:
        """Try these too, and return the best k so far."""
        for k in (k for k in ks if k not in bics):
            if not bics:
                bics[k] = bic(k)
            elif not plan.out_of_time() and (value := attempt(partial(bic, k), plan.out_of_time)) is not None:
                bics[k] = value
        return min(bics, key=bics.__getitem__)

    if settings.ks is not None:
        best_after([k for k in settings.ks if k <= n])
        return bics
    k = 1
    while k <= min(_MAX_CHOSEN_K, max(n // 4, 1)):
        if best_after([k]) not in sorted({*bics, k})[-_PATIENCE:]:
            break
        k += 1 + k // 5
    while True:
        tried = sorted(bics)
        best = best_after([])
        neighbours = tried[max(tried.index(best) - 1, 0) : tried.index(best) + 2]
        between = [(best + other) // 2 for other in neighbours if abs(other - best) > 1]
        if not between or plan.out_of_time():
            return dict(sorted(bics.items()))
        best_after(between)
