"""Neighbours among sparse rows, from all pairs through an inverted index."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from covey.core.row_kernels import FLOAT32_ERROR
from covey.core.rows import Matrix, row_range
from covey.jit.machine import aligned_zeros, round_up
from covey.jit.threads import map_ranges
from covey.neighbours.exact import is_proven, list_length
from covey.neighbours.list_kernels import Lists, empty_lists
from covey.neighbours.point_kernels import MAX_NORM, NO_LABEL, SparsePoints
from covey.neighbours.sparse_kernels import STRIP, Block, Compressed, Queries, join_block
from covey.neighbours.task import Found, Task, all_rows

_BLOCK_ROWS = 2048
_COMMON_SHARE = 0.04  # of the rows: for a column that more of them use, a dense line is quicker than postings
_MAX_COMMON = 192
_BLURRED = 2.0**-6


class SparseIndex:
    """The task's points in float32, and in units that keep a typical one's square in range."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.width = 1 + int(max(task.points.columns.max(initial=0), task.queries.columns.max(initial=0)))
        self.points, self.squared_norms = self._rounded(task.points)
        counts = np.bincount(task.points.columns, minlength=self.width)
        common = np.argsort(-counts, kind="stable")[:_MAX_COMMON]
        self.is_common = np.zeros(self.width, bool)
        self.is_common[common] = counts[common] > _COMMON_SHARE * task.n
        shares = counts / task.n
        self.pair_work = 0.1 + 0.02 * shares[self.is_common].sum() + np.square(shares[~self.is_common]).sum()

    def _rounded(self, points: SparsePoints) -> tuple[Matrix, np.ndarray]:
        """Rows that are too large for float32 get a squared norm of NaN."""
        n = len(points.starts) - 1
        factors = np.broadcast_to(points.factors, n).repeat(np.diff(points.starts))
        values = np.clip(self.task.in_frame(points.values * factors), -MAX_NORM, MAX_NORM).astype(np.float32)
        rows = sp.csr_array((values, points.columns, points.starts), (n, self.width))
        squared_norms = rows.astype(np.float64).power(2).sum(axis=1)
        return rows, np.where(squared_norms < MAX_NORM**2 / 2, squared_norms, np.nan).astype(np.float32)

    def lists_of(self, picks: np.ndarray, length: int, labels: np.ndarray) -> tuple[Lists, np.ndarray]:
        """The lists of some queries, and their squared norms. A point skips the others that share its label."""
        task = self.task
        rows, squared_norms = (self.points, self.squared_norms) if task.is_own else self._rounded(task.queries)
        rows = rows[picks] * np.float32(-2)
        own_labels = labels[picks] if task.is_own else np.full(len(picks), NO_LABEL, np.int32)
        parts = _compressed(rows[:, self.is_common]), _compressed(rows[:, ~self.is_common])
        queries = Queries(*parts, squared_norms[picks], own_labels)
        lists = empty_lists(len(picks), length)

        def join(block: Block, start: int, stop: int) -> None:
            join_block(queries, start, stop, block, aligned_zeros(1, _BLOCK_ROWS, np.float32)[0], lists)

        for first in range(0, task.n, _BLOCK_ROWS):
            work = _BLOCK_ROWS * self.pair_work + 4 * rows.nnz / len(picks)
            map_ranges(partial(join, self._block(first, labels)), len(picks), work, task.n_threads)
        return lists, queries.squared_norms

    def _block(self, first: int, labels: np.ndarray) -> Block:
        stop = min(first + _BLOCK_ROWS, self.task.n)
        rows = row_range(self.points, first, stop)
        height = round_up(stop - first, STRIP)
        common = rows[:, self.is_common].tocoo()
        lines = aligned_zeros(height // STRIP * common.shape[1], STRIP, np.float32)
        lines = lines.reshape(height // STRIP, common.shape[1], STRIP)
        lines[common.row // STRIP, common.col, common.row % STRIP] = common.data
        squared_norms = np.full(height, np.nan, np.float32)
        squared_norms[: stop - first] = self.squared_norms[first:stop]
        return Block(lines, _compressed(rows[:, ~self.is_common].tocsc()), squared_norms, labels[first:stop], first)


def _compressed(matrix: Matrix) -> Compressed:
    return Compressed(matrix.data.astype(np.float32), matrix.indices.astype(np.uint32), matrix.indptr.astype(np.uint64))


def sparse_search(task: Task, is_exact: bool) -> tuple[Found, np.ndarray]:
    """The neighbours, and the queries for which rounding leaves them in doubt.

    Unless the search `is_exact`, a near tie for the last place is no cause for doubt.
    """
    picks = all_rows(task.n_queries)
    lists, squared_norms = SparseIndex(task).lists_of(picks, list_length(task.k), all_rows(task.n))
    found = task.measure(picks, lists.rows)
    if not is_exact:
        return found, np.flatnonzero(task.clarity(squared_norms, found) <= _BLURRED)
    errors = FLOAT32_ERROR, (np.diff(task.queries.starts).max() + 12) * FLOAT32_ERROR
    return found, np.flatnonzero(~is_proven(squared_norms, task.in_frame(found.lengths[:, -1]), lists.limits, errors))
