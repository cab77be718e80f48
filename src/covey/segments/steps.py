"""The steps from a Segmenter's settings and its table to clusters: prepare, plan and divide."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from covey.core import validation as check
from covey.evaluation.choose_k import check_k_range
from covey.jit.blas import one_blas_thread
from covey.jit.threads import thread_count
from covey.methods import METHODS, build_estimator, find_method
from covey.segments.choice import Plan, plan_segments, with_valleys
from covey.segments.clustering import MAX_SEGMENTS, adopt_winner, estimator_parameters, run_method
from covey.segments.labelling import Division, divide
from covey.segments.outcomes import outcome_roles
from covey.segments.places import asks_for_places, on_places
from covey.segments.space import Sample, Space, draw_sample, fit_space
from covey.segments.views import without_derived
from covey.tables.cells.spellings import Spelling
from covey.tables.columns.roles import given_roles
from covey.tables.frames import sample_places
from covey.tables.io.long_table import LongTable

if TYPE_CHECKING:
    from covey.segments.limits import Limits
    from covey.segments.segmenter import Segmenter

Table = pl.DataFrame | LongTable


class Steps:
    def __init__(self, model: "Segmenter", table: Table, spellings: Mapping[str, Spelling], seed: int) -> None:
        """Bad settings are refused here, before any work."""
        if table.height == 1:
            raise ValueError("The table has one row (n_samples=1), which cannot be divided.")
        self._model = model
        self._table = table
        self._spellings = spellings
        self._seed = seed
        self._ks = _checked_counts(model)
        self._method = find_method(model._method)
        self.is_auto = self._method is METHODS["auto"]
        self.has_given_k = self._ks is not None and len(self._ks) == 1
        self.n_threads = thread_count(model.n_jobs)
        self.limits: Limits | None = None
        if model._has_limits:
            from covey.segments.limits import read_limits  # A fit without limits loads none of their code.

            self.limits = read_limits(model, table, spellings)

    def prepare(self, rng: np.random.Generator) -> tuple[Space, Sample]:
        model = self._model
        places = sample_places(self._table, rng)
        drawn = self._table[places]
        roles = {name: getattr(model, name) for name in ("ignore", "categorical", "numeric", "text")}
        is_on_places = asks_for_places(model.method_params)
        may_add = self._method.takes == "numbers" and not is_on_places
        given = given_roles(drawn.columns, **roles) | outcome_roles(model.outcomes, drawn.columns, model.weights)
        given |= self.limits.roles(model.weights) if self.limits else {}
        space = fit_space(drawn, given, model.weights, 0, self._spellings, model.embed, may_add)
        space = without_derived(on_places(space, drawn) if is_on_places else space, drawn)
        # The seed has no part in the choice, so that two people get the same answer from one table.
        sample = draw_sample(space, drawn, places, max(self._ks or [2]), np.random.default_rng(0))
        if self._ks and self._ks[0] > len(sample.places):
            raise ValueError(f"There are more segments ({self._ks[0]}) than rows (n_samples={len(sample.places)}).")
        return space, sample

    def plan(self, first: Space, sample: Sample) -> tuple[Plan, Sample]:
        """The plan may have another space, and so the sample other features."""
        plan = plan_segments(first, sample.rows, self._ks, self._method, self.n_threads)
        if self.limits and (k := self.limits.count_near(plan.k, self._ks)) != plan.k:
            plan = plan_segments(first, sample.rows, [k], self._method, self.n_threads)
        if plan.space.preparation is not first.preparation:
            sample = sample._replace(rows=plan.space.place(sample.table, sample.rows.values))
        if self._method.takes == "categories":
            plan = plan._replace(space=with_valleys(plan.space, sample.rows, self._seed, self._model.n_jobs))
        return plan, sample

    def divide(self, plan: Plan, sample: Sample, table: Table) -> Division:
        model = self._model
        if self.limits:
            from covey.segments.territories import divide_within

            return divide_within(self.limits, plan, sample, table, self._seed, model.n_jobs)
        method = "kmeans" if self.is_auto else model._method
        has_count = self._ks is not None
        with one_blas_thread():
            clustering = adopt_winner(plan, sample.rows, self.n_threads) or run_method(
                method, model.method_params, plan.space, sample.rows, plan.k, has_count, self._seed, model.n_jobs
            )
        return divide(clustering, plan.space, sample, table, self.n_threads)


def _checked_counts(model: "Segmenter") -> list[int] | None:
    """The numbers of segments to try."""
    if isinstance(model.n_clusters, str):
        check.check_choice("n_clusters, unless it is an integer,", model.n_clusters, ("auto",))
        ks = check_k_range(model.k_range)
    else:
        ks = [check.check_integer("n_clusters", model.n_clusters, 1)]
    if ks and ks[-1] > MAX_SEGMENTS:
        raise ValueError(f"At most {MAX_SEGMENTS} segments can be explained; for more, use `covey.KMeans`.")
    build_estimator(model._method, ks[0] if ks else None, estimator_parameters(model._method, model.method_params))
    if (model.method_params or {}).get("metric") == "precomputed":
        raise ValueError("Segmenter measures a table's rows itself. It takes no precomputed distances.")
    return ks
