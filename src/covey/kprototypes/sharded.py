"""K-prototypes on any back end: the search on a sample, exact steps over all rows, and labels.

A block in memory is a `MixedTable`. Any other is a matrix of its numbers and codes, as `Coding.pack` writes it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from covey.backends.interface import Backend, Block
from covey.centres.driver import without_interim_fit
from covey.centres.plan import Fit, Plan
from covey.core.mixed_columns import MixedTable, encode, sorted_levels, split_columns
from covey.kprototypes.kernels import Tallies
from covey.kprototypes.model import PrototypeModel
from covey.kprototypes.source import MixedRun, MixedSource
from covey.lloyd.loop import lloyd
from covey.lloyd.sharded import sample_size
from covey.search.budget import Improvement

_GAP = 1e300  # stands for a missing number, as a back end takes NaN for a fault


class Coding(NamedTuple):
    """How a fit reads its columns."""

    names: list[Any] | None
    is_categorical: np.ndarray
    categories: list[list[Any]]

    def levels_in(self, frame: Any) -> list[list[Any]]:
        return encode(split_columns(frame, self.names), self.is_categorical)[1]

    def with_levels(self, of_parts: list[list[list[Any]]]) -> "Coding":
        return self._replace(categories=[sorted_levels(chain(*each)) for each in zip(*of_parts, strict=True)])

    def pack(self, frame: Any) -> np.ndarray:
        table = encode(split_columns(frame, self.names), self.is_categorical, self.categories)[0]
        columns = [*(np.nan_to_num(column, nan=_GAP) for column in table.numbers), *table.codes]
        return np.column_stack(columns).astype(np.float64, copy=False)

    def unpack(self, rows: np.ndarray | MixedTable) -> MixedTable:
        if isinstance(rows, MixedTable):
            return rows
        n_numbers = rows.shape[1] - len(self.categories)
        numbers = [np.where(column == _GAP, np.nan, column) for column in rows.T[:n_numbers]]
        codes = list(rows.T[n_numbers:].astype(np.int32, order="C"))
        return MixedTable(numbers, codes, [len(levels) + 1 for levels in self.categories])


class Measure(NamedTuple):
    """What blocks are measured against."""

    coding: Coding
    gamma: float
    centres: np.ndarray

    def source(self, block: Block) -> MixedSource:
        return MixedSource(self.coding.unpack(block.X), block.weights, self.gamma, len(self.centres), block.n_threads)


def block_labels(block: Block, measure: Measure) -> np.ndarray:
    return MixedRun(measure.source(block), measure.centres).labels


def block_costs(block: Block, measure: Measure) -> np.ndarray:
    source = measure.source(block)
    return np.column_stack([MixedRun(source, centre[None]).distances for centre in measure.centres])


def block_score(block: Block, measure: Measure) -> float:
    return -MixedRun(measure.source(block), measure.centres).measure()


@dataclass
class Totals:
    tallies: Tallies
    cost: float

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(Tallies._make(map(np.add, self.tallies, other.tallies)), self.cost + other.cost)


def _block_totals(block: Block, measure: Measure) -> Totals:
    run = MixedRun(measure.source(block), measure.centres)
    return Totals(run.tallies(), run.measure())


class ShardedRun(MixedRun):
    """Its steps and its cost are over all rows. An empty cluster is refilled from the sample."""

    def __init__(self, rows: Backend, sample: MixedSource, measure: Measure) -> None:
        super().__init__(sample, measure.centres)
        self._backend = rows
        self._measure = measure
        self._known: Totals | None = None

    def _totals(self) -> Totals:
        if self._known is None or not np.array_equal(self.centres, self._measure.centres):
            self._measure = self._measure._replace(centres=self.centres.copy())
            self._known = self._backend.map_reduce(_block_totals, self._measure)
        return self._known

    def _update(self, move: bool) -> tuple[int, int, float]:
        self._label()
        self._tallied[:] = self._labels  # so that the sample adds nothing
        for own, total in zip(self._tallies, self._totals().tallies, strict=True):
            own[:] = total
        self._tallies.n_rows[self.sizes == 0] = 0  # their rows have no weight
        return 1, *super()._update(move)[1:]

    def measure(self) -> float:
        return self._totals().cost


def fit_prototypes_on(
    rows: Backend, coding: Coding, plan: Plan, fit: Callable[[MixedTable, np.ndarray, Plan], tuple[Fit, float]]
) -> Fit:
    """`fit` clusters a weighted sample, and also gives gamma. From given centres, every step is over all rows."""
    rows = rows.persist(0)
    sample = rows.sample(sample_size(rows, plan.k, is_ample=True), plan.rng, plan.k)
    table = coding.unpack(sample.X)
    with without_interim_fit():
        first, gamma = fit(table, sample.weights, plan.within(PrototypeModel.coreset_share))
    source = MixedSource(table, sample.weights, gamma, plan.k, plan.n_threads)
    start = first.centres if plan.search is not None or plan.given_centres is None else plan.given_centres
    run = ShardedRun(rows, source, Measure(coding, gamma, source.filled(start)))
    n_iter = lloyd(run, plan.max_iter, plan.tol * source.spread, plan.out_of_time)
    cost = run.measure()
    labels = rows.map_blocks(block_labels, Measure(coding, gamma, run.centres), dtype=np.int32)
    history = [Improvement(plan.budget().seconds, first.n_evaluations, cost)]
    centres = run.centres.copy()
    centres[:, np.flatnonzero(~run.tallies().known.any(axis=0))] = np.nan
    return Fit(centres, labels, cost, n_iter, history, first.n_evaluations, int(np.count_nonzero(run.sizes == 0)))
