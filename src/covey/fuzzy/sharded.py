"""Fuzzy c-means on any back end: the search on a coreset, exact steps over all rows, and memberships."""

import numpy as np

from covey.backends.interface import Backend, Block
from covey.centres.driver import without_interim_fit
from covey.centres.plan import Fit, Plan
from covey.core.row_kernels import Rows
from covey.core.rows import rewrap_rows
from covey.fuzzy.model import FuzzyModel, fit_fuzzy
from covey.fuzzy.passes import FuzzyRun, open_run
from covey.lloyd.memory import MemorySource
from covey.lloyd.sharded import ShardedSource


def block_labels(block: Block, centres: np.ndarray, m: float) -> np.ndarray:
    return open_run(block.X, None, centres, m, block.n_threads).assign().labels


def block_memberships(block: Block, centres: np.ndarray, m: float) -> np.ndarray:
    return open_run(block.X, None, centres, m, block.n_threads).assign(with_memberships=True).memberships


def block_cost(block: Block, centres: np.ndarray, m: float) -> float:
    return open_run(block.X, block.weights, centres, m, block.n_threads).true_cost()


def _weights_of(block: Block) -> np.ndarray:
    return np.ones(len(block.X)) if block.weights is None else block.weights


def _block_crispness(block: Block, centres: np.ndarray, m: float) -> np.ndarray:
    """The weighted sum of the squared memberships, and the weight."""
    squares = open_run(block.X, None, centres, m, block.n_threads).assign().squared_memberships
    weights = _weights_of(block)
    return np.array([np.einsum("i,i->", squares, weights), weights.sum()])


def _block_sums(block: Block, like: Rows, weight_unit: float, centres: np.ndarray, m: float) -> np.ndarray:
    return FuzzyRun(rewrap_rows(like, block.X, _weights_of(block) / weight_unit), centres, m, block.n_threads).sums()


class ShardedRun(FuzzyRun):
    """Its steps and costs are over all rows, in the units of the coreset, whose rows `assign` describes."""

    def __init__(self, rows: Backend, coreset: MemorySource, centres: np.ndarray, m: float) -> None:
        super().__init__(coreset.rows, centres, m, coreset.n_threads)
        self._is_one_call = False
        self._backend = rows
        self._units = rewrap_rows(coreset.rows, coreset.X[:1].copy(), np.ones(1)), coreset.weight_unit

    def measure(self) -> float:
        self._sums[:] = self._backend.map_reduce(_block_sums, *self._units, self.centres, self._m)
        return float(self.costs.sum())


class ShardedModel(FuzzyModel):
    def __init__(self, rows: Backend, coreset: MemorySource, m: float, plan: Plan) -> None:
        super().__init__(coreset, m, plan)
        self.may_accelerate = True
        self.budget = plan.budget()
        self._backend = rows

    def open(self, centres: np.ndarray) -> FuzzyRun:
        return ShardedRun(self._backend, self._whole_source, centres, self.m)


def fit_fuzzy_on(rows: Backend, plan: Plan, m: float | None) -> Fit:
    """With given centres and no search, every step is over all rows, as in memory."""
    source = ShardedSource(rows, spherical=False)
    sample = source.coreset(plan.k, plan.rng)
    with without_interim_fit():
        first = fit_fuzzy(sample.X, sample.weights, plan.within(FuzzyModel.coreset_share), m)
    start = first.centres if plan.search is not None or plan.given_centres is None else plan.given_centres
    coreset = MemorySource(sample.X, sample.weights, n_threads=plan.n_threads, far_points=start)
    model = ShardedModel(source.backend, coreset, first.details.m, plan)
    model.budget.spend(evaluations=first.n_evaluations)
    best = model.evaluated(model.refine(start))
    squares, weight = source.backend.map_reduce(_block_crispness, best.centres, model.m)
    labels = rows.map_blocks(block_labels, best.centres, model.m, dtype=np.int32)
    fit = model.fit_of(best, labels, first.n_empty).converted(coreset.true_cost)
    return fit._replace(details=first.details._replace(partition_coefficient=float(squares / weight)))
