"""k-means cells, and probing the nearest of them: the inverted file of Sivic and Zisserman (2003).

Where the centres are many, they are filed in coarser cells in turn, so a row finds its own in logarithmic time.
"""

from typing import NamedTuple

import numpy as np

from covey.jit.threads import map_in_threads
from covey.neighbours.join import holders_of, join_all, join_groups, pair_work, spans_of
from covey.neighbours.join_kernels import Groups
from covey.neighbours.list_kernels import Lists, empty_lists
from covey.neighbours.point_kernels import Codes
from covey.neighbours.task import Task, all_rows

_ROWS_IN_A_CELL = 128
_MANY_ROWS = 125_000  # from here on the cells grow
_CENTRES_IN_A_CELL = 40
_MAX_UNFILED = 160  # centres
_VISIT_WORK = 50  # for a query and a cell, besides their pairs
_SAMPLE_PER_CENTRE = 32
_N_STEPS = 3
_PROBES_AT_ONCE = 2**17


class Centres(NamedTuple):
    codes: Codes
    cells: "Cells | None"  # coarser ones, whose members are these centres

    def nearest(self, queries: Codes, count: int, n_threads: int = 1) -> np.ndarray:
        """The `count` centres that are nearest to each query, or nearly so. NO_ROW ends a list that is short."""
        nearest = np.empty((len(queries.words), count), np.int32)
        n_coarse = coarse_probes(count)
        is_quick = len(self.codes.words) < n_coarse * (2 * _CENTRES_IN_A_CELL + _VISIT_WORK / pair_work(queries))

        def fill(block: slice) -> None:
            some = queries.part(block)
            lists = empty_lists(len(some.words), count)
            if self.cells is None or is_quick:
                join_all(some, self.codes, lists)
            else:
                self.cells.visit(some, self.cells.centres.nearest(some, n_coarse), self.codes, lists)
            nearest[block] = lists.rows

        map_in_threads(fill, blocks_of(len(nearest), max(count, 16), n_threads), n_threads)
        return nearest


class Cells(NamedTuple):
    centres: Centres
    members: np.ndarray
    starts: np.ndarray  # cell c holds `members[starts[c] : starts[c + 1]]`

    def visit(self, queries: Codes, probes: np.ndarray, targets: Codes, lists: Lists) -> None:
        """Each query meets the members of the cells in its line of `probes`. The first go first, to set its limit."""
        for some in probes[:, :1], probes[:, 1:]:
            visitors, starts = holders_of(some, len(self.starts) - 1)
            spans = spans_of(starts[:-1], starts[1:], self.starts[:-1], self.starts[1:])
            join_groups(queries, targets, Groups(visitors, self.members, spans), lists)


class CellIndex:
    """Cells over a task's points. Until `start` files the points in them, the codes are in the order of the input."""

    def __init__(self, task: Task, as_bytes: bool, rng: np.random.Generator) -> None:
        self.task = task
        self.order = all_rows(task.n)  # the point at each place
        self.codes = task.encode(task.points, self.order, as_bytes)
        self.centres = train_centres(task, self.codes, max(task.n // rows_in_a_cell(task.n), 1), rng)

    def file_points(self, homes: np.ndarray) -> None:
        """Put the codes in the order of their cells. A point that has no home cannot be listed, and may go anywhere."""
        cells = file_in_cells(self.centres, np.maximum(homes, 0))
        as_bytes = self.codes.are_bytes
        del self.codes
        self.order = cells.members
        self.codes = self.task.encode(self.task.points, self.order, as_bytes)
        self.cells = cells._replace(members=all_rows(self.task.n))

    def start(self, n_probes: int, length: int) -> tuple[np.ndarray, Codes, Lists]:
        """File the points, and make each query's first probes. Return the queries in order, their codes and lists."""
        task = self.task
        n_first = n_probes if n_probes <= 3 * coarse_probes(2) else 1  # these probes of all queries are held at once
        if task.is_own:
            probes = self.centres.nearest(self.codes, n_first, task.n_threads)
            self.file_points(probes[:, :1])
            picks, queries = self.order, self.codes
        else:
            self.file_points(self.centres.nearest(self.codes, 1, task.n_threads))
            queries = task.encode_queries(all_rows(task.n_queries), self.codes.are_bytes)
            probes = self.centres.nearest(queries, n_first, task.n_threads)
            picks = probes[:, 0].argsort(kind="stable").astype(np.int32)
            queries = task.encode_queries(picks, self.codes.are_bytes)
        lists = empty_lists(len(picks), length)
        if n_probes > n_first:
            self.probe(queries, lists, 0, n_probes)
            return picks, queries, lists

        def visit(block: slice) -> None:
            self.cells.visit(queries.part(block), probes[picks[block]], self.codes, lists.part(block))

        map_in_threads(visit, blocks_of(len(picks), n_first, task.n_threads), task.n_threads)
        return picks, queries, lists

    def probe(self, queries: Codes, lists: Lists, n_done: int, n_probes: int) -> None:
        """Visit each query's nearest `n_probes` cells, of which the first `n_done` have been visited."""

        def visit(block: slice) -> None:
            some = queries.part(block)
            self.cells.visit(some, self.centres.nearest(some, n_probes)[:, n_done:], self.codes, lists.part(block))

        n_threads = self.task.n_threads
        map_in_threads(visit, blocks_of(len(queries.words), n_probes, n_threads), n_threads)


def rows_in_a_cell(n: int) -> int:
    """Among many rows, a query's neighbours would be spread over more small cells than are quick to find."""
    return round(_ROWS_IN_A_CELL * max(n / _MANY_ROWS, 1) ** (1 / 3))


def visit_work(codes: Codes, n: int) -> float:
    """For a query to find and visit one cell. The cells that queries choose are larger than the average."""
    return 1.3 * rows_in_a_cell(n) * pair_work(codes) + _VISIT_WORK


def coarse_probes(count: int) -> int:
    """The coarser cells in which to look for `count` centres. It rises in steps, between which the order stays."""
    n_coarse = 3 if count == 1 else 6
    while 3 * n_coarse < count:
        n_coarse *= 4
    return n_coarse


def blocks_of(n_queries: int, n_probes: int, n_threads: int) -> list[slice]:
    """Blocks that are large, so that many queries visit a cell together, and that the threads share evenly."""
    count = -(-n_queries * n_probes // _PROBES_AT_ONCE)
    size = max(-(-n_queries // (-(-count // n_threads) * n_threads)), 64)
    return [slice(start, start + size) for start in range(0, n_queries, size)]


def file_in_cells(centres: Centres, homes: np.ndarray) -> Cells:
    """`homes` is a column of each member's centre. Centres that get none are never probed again."""
    members, starts = holders_of(homes, len(centres.codes.words))
    facts = centres.codes.facts.copy()
    facts["squared_norm"][starts[1:] == starts[:-1]] = np.nan
    return Cells(centres._replace(codes=centres.codes._replace(facts=facts)), members, starts)


def train_centres(task: Task, codes: Codes, count: int, rng: np.random.Generator) -> Centres:
    """A few of Lloyd's steps on a sample of the points, whose `codes` are in the order of the input."""
    coarse = train_centres(task, codes, count // _CENTRES_IN_A_CELL, rng) if count > _MAX_UNFILED else None
    rows = rng.choice(task.n, min(_SAMPLE_PER_CENTRE * count, task.n), replace=False).astype(np.int32)
    sample = codes.part(rows)

    def means_of(members: np.ndarray, starts: np.ndarray) -> Centres:
        means = task.encode(task.points, rows[members], codes.are_bytes, starts)
        return Centres(means, coarse and file_in_cells(coarse, coarse.nearest(means, 1)))

    centres = means_of(np.arange(count), np.arange(count + 1))
    for _ in range(_N_STEPS):
        centres = means_of(*holders_of(centres.nearest(sample, 1, task.n_threads), count))
    if centres.cells is None:
        return centres
    members = centres.cells.members  # in this order, near cells are near in memory
    return Centres(centres.codes.part(members), centres.cells._replace(members=all_rows(len(members))))
