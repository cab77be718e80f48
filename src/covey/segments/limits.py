"""Limits on the segments' sizes: what each row counts for, and which numbers of segments can keep them."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from covey.constrained.cost import cost_of_rules
from covey.constrained.limits import RulesNotMet, Sizes, allowed_counts, check_sizes
from covey.methods import LIMITS, sets_limits
from covey.segments.choice import Choice
from covey.segments.clustering import MAX_SEGMENTS, estimator_parameters
from covey.segments.outcomes import _values
from covey.segments.space import Sample
from covey.tables.cells.spellings import Spelling
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.columns.preparation import fit_preparation
from covey.tables.columns.roles import NAMED, GivenRole, infer_roles
from covey.tables.frames import sample_places
from covey.tables.io.long_table import LongTable
from covey.tables.names import find_columns, match_columns, show_number

if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter

LOAD = GivenRole("ignored", "the load, which the segments share out")


class Balance(NamedTuple):
    """How the segments keep their limits."""

    column: str | None
    """The column whose total is a segment's load. None if its rows are counted."""
    least: float
    most: float
    loads: tuple[float, ...]
    """One for each of `segments_`. A column's total over fewer than five rows is NaN."""
    cost: float
    """The share by which the sum of squared distances exceeds that of k-means without limits."""

    def told_in(self, choice: Choice) -> Choice:
        known = [load for load in self.loads if not math.isnan(load)] or [self.least, self.most]
        span = " to ".join(dict.fromkeys(show_load(pick(known), self.column) for pick in (min, max)))
        held = f"{span} rows" if self.column is None else f"a total {self.column} of {span}"
        remark = f"Within the limits, the segments have {held} each. {cost_in_words(self.cost)}"
        return choice._replace(verdict=f"{choice.verdict} {remark}")


def show_load(load: float, column: str | None) -> str:
    return f"{load:,.0f}" if column is None else show_number(load, 4)


def cost_in_words(cost: float) -> str:
    if cost < 0.0005:
        return "Without the limits, they would be no more compact."
    share = f"{cost:.{int(cost < 0.1)}%} more than" if cost < 10 else "over ten times"
    return f"The rows' squared distances from their segments' means add up to {share} what they would without limits."


class Limits(NamedTuple):
    """What was asked for."""

    parameters: dict[str, Any]
    """The estimator's, with all of `LIMITS`."""
    n_rows: int
    column: str | None = None
    loads: np.ndarray | None = None

    def roles(self, weights: Mapping[str, float] | None) -> dict[str, GivenRole]:
        """The load plays no other part, unless it has a weight."""
        is_apart = self.column is not None and not any(match_columns([self.column], list(weights or ())))
        return {str(self.column): LOAD} if is_apart else {}

    def count_near(self, k: int, ks: list[int] | None) -> int:
        """The number of segments nearest to `k` that can keep the limits, among any `ks` that the user gave."""
        allowed = allowed_counts(self.parameters["size_min"], self.parameters["size_max"], self.loads, self.n_rows)
        if ks is None and allowed.start > MAX_SEGMENTS:
            raise ValueError(
                f"size_max calls for {allowed.start:,} segments, but at most {MAX_SEGMENTS} can be explained; "
                "for more, use `covey.ConstrainedKMeans`."
            )
        options = ks or range(1, MAX_SEGMENTS + 1)
        return min(options, key=lambda each: (max(allowed.start - each, each - allowed[-1], 0), abs(each - k)))

    def sizes(self, k: int) -> Sizes:
        """The loads and the limits for `k` segments, or an error if they do not fit."""
        sizes = check_sizes(
            k=k, loads=self.loads, n_rows=self.n_rows, **{name: self.parameters[name] for name in LIMITS}
        )
        if sizes.loads.max() > (most := sizes.limits.upper.max()):
            raise RulesNotMet(
                f"Row {sizes.loads.argmax() + 1:,} alone has {sizes.describe(sizes.loads.max())} in {self.column!r}, "
                f"but each of {k} segments has room for {sizes.describe(most)}. Widen the limits, or use fewer."
            )
        return sizes

    def balance(self, labels: np.ndarray, k: int, sample: Sample, n_jobs: int | None) -> Balance:
        """`labels` are those of all rows, in the segments' numbering."""
        counts = np.bincount(labels)
        loads = np.bincount(labels, self.loads).astype(float)
        loads[(counts < GROUP_ROWS) & (self.column is not None)] = np.nan
        least, most = self.sizes(k).bounds[0].tolist()
        cost = cost_of_rules(sample.rows.features, labels[sample.places], n_jobs)
        return Balance(self.column, least, most, tuple(loads[counts > 0].tolist()), cost)


def read_limits(model: "Segmenter", table: pl.DataFrame | LongTable, spellings: Mapping[str, Spelling]) -> Limits:
    """A load with no limit is shared out equally."""
    settings = {name: getattr(model, name) for name in LIMITS}
    settings |= estimator_parameters("constrained", model.method_params) or {}
    if any(np.ndim(settings[name]) for name in LIMITS):
        raise ValueError("All segments have the same limits. For limits of their own, use `covey.ConstrainedKMeans`.")
    if model.balance_by is None:
        return Limits(settings, table.height)
    if not isinstance(model.balance_by, str):
        raise ValueError(f"balance_by must be the name of one column, not {model.balance_by!r}.")
    if not sets_limits(settings):
        settings["balanced"] = True
    (column,) = find_columns([model.balance_by], table.columns)
    return Limits(settings, table.height, column, read_loads(table, column, spellings))


def read_loads(table: pl.DataFrame | LongTable, column: str, spellings: Mapping[str, Spelling]) -> np.ndarray:
    """Each row's number in a column. An empty cell counts as zero."""
    cells = table.select([column])[sample_places(table, np.random.default_rng(0))]
    preparation = fit_preparation(cells, infer_roles(cells, {column: GivenRole("number", NAMED)}), spellings=spellings)
    loads = np.zeros(table.height)
    if preparation.numbers and preparation.numbers[0].kind != "date":
        encoder = replace(preparation.numbers[0], missing_codes=())  # A load of 999 is no code for a gap.
        loads = np.concatenate([each[:, 0] for each in _values(replace(preparation, encoders=(encoder,)), table)])
    is_known = np.isfinite(loads)
    loads[~is_known] = 0
    if loads.min() < 0:
        raise ValueError(
            f"A load must be zero or more, but {column!r} is {loads.min():,.12g} in row {loads.argmin() + 1:,}."
        )
    if not loads.any():
        raise ValueError(f"Column {column!r} has no number above zero, so it is no load to share out.")
    if n_unknown := np.count_nonzero(~is_known):
        warnings.warn(f"{column!r} has no number in {n_unknown:,} of the rows, whose load counts as 0.", stacklevel=6)
    return loads
