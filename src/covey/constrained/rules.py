"""Turning rows, links, known labels and limits into a task, and refusing rules that contradict each other."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components

from covey.constrained.descent import Task
from covey.constrained.items import make_items, make_links, merged, pinned_loads
from covey.constrained.limits import RulesNotMet, Sizes
from covey.constrained.records import FREE

_MAX_NAMED = 8
_MAX_CLIQUES_SOUGHT = 20
_LEAST_MASS = 1e-100  # of the heaviest row: one of weight zero still prefers its nearest centre


class Rules(NamedTuple):
    """What the user asked for, checked one by one."""

    sizes: Sizes
    must_link: np.ndarray = np.empty((0, 2), np.intp)
    cannot_link: np.ndarray = np.empty((0, 2), np.intp)
    known: np.ndarray | None = None


def check_pairs(name: str, pairs: Any, n_rows: int) -> np.ndarray:
    wanted = f"{name} must hold pairs of row numbers, in the shape (n_pairs, 2)"
    if isinstance(pairs, set | frozenset):
        pairs = sorted(pairs)
    elif isinstance(pairs, Iterator):
        pairs = list(pairs)
    try:
        pairs = np.asarray(() if pairs is None else pairs)
    except ValueError:
        raise ValueError(f"{wanted}, but its entries differ in length.") from None
    if pairs.size == 0:
        return np.empty((0, 2), np.intp)
    if pairs.ndim != 2 or pairs.shape[1] != 2 or not _are_whole(pairs):
        raise ValueError(f"{wanted}, got {pairs.dtype} values in the shape {pairs.shape}.")
    if pairs.min() < 0 or pairs.max() >= n_rows:
        at = ((pairs < 0) | (pairs >= n_rows)).any(axis=1).argmax()
        raise ValueError(f"{name}[{at}] is {pairs[at].tolist()}, but the rows are numbered from 0 to {n_rows - 1}.")
    return pairs.astype(np.intp)


def check_known(y: Any, n_rows: int, k: int) -> np.ndarray | None:
    if y is None:
        return None
    known = np.asarray(y)
    wanted = f"y must hold a cluster's number from 0 to {k - 1} for each row, or -1 where that is unknown"
    if known.shape != (n_rows,) or known.dtype.kind not in "fiub":
        raise ValueError(f"{wanted}. It has {known.dtype} values in the shape {known.shape}, for {n_rows} rows.")
    if not (is_sound := np.isin(known, np.arange(-1, k))).all():
        raise ValueError(f"{wanted}. Row {is_sound.argmin()} has {known[is_sound.argmin()]}.")
    return known.astype(np.int32) if (known >= 0).any() else None


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "iu" or (values.dtype.kind == "f" and bool((values == np.floor(values)).all()))


def name_rows(rows: Iterable[int]) -> str:
    names = [str(row) for row in rows]
    if len(names) > _MAX_NAMED:
        names[_MAX_NAMED - 1 :] = [f"{len(names) - _MAX_NAMED + 1:,} more"]
    return f"row {names[0]}" if len(names) == 1 else f"rows {', '.join(names[:-1])} and {names[-1]}"


def _graph(pairs: np.ndarray, n_vertices: int) -> sp.csr_array:
    starts = np.zeros(n_vertices + 1, np.int32)
    np.cumsum(np.bincount(pairs[:, 0], minlength=n_vertices), out=starts[1:])
    targets = pairs[pairs[:, 0].argsort(), 1].astype(np.int32)
    return sp.csr_array((np.ones(len(pairs)), targets, starts), (n_vertices, n_vertices))


def _path(pairs: np.ndarray, n_vertices: int, start: int, end: int) -> list[int]:
    parents = breadth_first_order(_graph(pairs, n_vertices), end, directed=False)[1]
    path = [start]
    while path[-1] != end:
        path.append(int(parents[path[-1]]))
    return path


def _odd_ring(pairs: np.ndarray, n_vertices: int) -> list[int]:
    """In two copies of the graph whose links all cross over, a vertex reaches its copy only by an odd ring."""
    crossing = np.concatenate([pairs + np.array([0, n_vertices]), pairs + np.array([n_vertices, 0])])
    parts = connected_components(_graph(crossing, 2 * n_vertices), directed=False)[1].reshape(2, -1)
    ring: list[int] = []
    for start in np.flatnonzero(parts[0] == parts[1])[:1]:
        for vertex in _path(crossing, 2 * n_vertices, start, start + n_vertices):
            if vertex % n_vertices in ring:  # the way to the ring is no part of it
                return ring[ring.index(vertex % n_vertices) :]
            ring.append(vertex % n_vertices)
    return ring


def _grow_clique(graph: sp.csr_array, clique: list[int]) -> list[int]:
    def neighbours(vertex: int) -> set[int]:
        return set(graph.indices[graph.indptr[vertex] : graph.indptr[vertex + 1]].tolist())

    common = neighbours(clique[0]) & neighbours(clique[1])
    while common:
        clique.append(max(sorted(common), key=lambda vertex: len(neighbours(vertex) & common)))
        common &= neighbours(clique[-1])
    return clique


def _group_rows(rules: Rules, n_rows: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group and each group's pin. Rows with one known label are a group, as are those that links join."""
    together = rules.must_link
    known = np.full(n_rows, FREE) if rules.known is None else rules.known
    labelled = np.flatnonzero(known != FREE)
    leaders = np.zeros(k, np.intp)
    leaders[known[labelled]] = labelled
    together = np.concatenate([together, np.column_stack([labelled, leaders[known[labelled]]])])
    n_groups, groups = connected_components(_graph(together, n_rows), directed=False)
    pins = np.full(n_groups, FREE, np.int32)
    pins[groups[labelled]] = known[labelled]

    def chain(first: int, last: int) -> str:
        path = _path(together, n_rows, first, last)
        return f", through {name_rows(path[1:-1])}" if len(path) > 2 else ""

    for row in labelled[pins[groups[labelled]] != known[labelled]][:1]:
        other = leaders[pins[groups[row]]]
        raise RulesNotMet(
            f"must_link joins {name_rows([row, other])}{chain(row, other)}, "
            f"but y gives them the labels {known[row]} and {known[other]}."
        )
    for row, other in rules.cannot_link[np.equal(*groups[rules.cannot_link].T)][:1]:
        cause = f"y gives both the label {known[row]}"
        if known[row] != known[other] or known[row] == FREE:
            cause = f"must_link{'' if pins[groups[row]] == FREE else ' with y'} joins them{chain(row, other)}"
        raise RulesNotMet(f"cannot_link parts {name_rows([row, other])}, but {cause}.")
    if n_groups < k:
        raise RulesNotMet(f"must_link and y leave only {n_groups} separate groups of rows, fewer than n_clusters={k}.")
    return groups, pins


class Problem(NamedTuple):
    """A task, and how its items stand for the rows."""

    task: Task
    rules: Rules
    groups: np.ndarray | None  # each row's item, unless they are the same

    def for_rows(self, values: np.ndarray) -> np.ndarray:
        return values if self.groups is None else values[self.groups]

    def rows_of(self, item: int) -> list[int]:
        return [item] if self.groups is None else np.flatnonzero(self.groups == item).tolist()

    def _contradiction(self, labels: np.ndarray) -> str | None:
        """A proof that the links cannot hold, if there is a short one: an odd ring, or a clique at a broken link."""
        k = len(self.task.limits.lower)
        n = len(labels)
        pairs = self.task.links.ends.reshape(-1, 2) if self.task.links else np.empty((0, 2), np.intp)
        broken = pairs[np.equal(*labels[pairs].T)][:_MAX_CLIQUES_SOUGHT].tolist()
        if k == 2 and broken and (ring := _odd_ring(pairs, n)):
            rows = name_rows(sorted(self.rows_of(item)[0] for item in ring))
            return (
                f"cannot_link forms a ring of {len(ring)}, {rows}{self._with_groups}, which two clusters cannot split."
            )
        graph = _graph(np.concatenate([pairs, pairs[:, ::-1]]), n)
        for clique in (_grow_clique(graph, pair) for pair in broken):
            if len(clique) > k:
                rows = name_rows(sorted(self.rows_of(item)[0] for item in clique))
                return (
                    f"cannot_link parts {rows}{self._with_groups} from each other, "
                    f"which takes {len(clique)} clusters, but n_clusters={k}."
                )
        return None

    @property
    def _with_groups(self) -> str:
        return "" if self.groups is None else " (or rows that must stay with them)"

    def failure(self, labels: np.ndarray) -> RulesNotMet:
        """The error for a search that ended with these labels of the items, which break a rule."""
        if contradiction := self._contradiction(labels):
            return RulesNotMet(contradiction)
        sizes = self.rules.sizes
        labels = self.for_rows(labels)
        broken = self.rules.cannot_link[np.equal(*labels[self.rules.cannot_link].T)]
        totals = np.bincount(labels, sizes.loads, len(sizes.limits.lower))
        nearest = np.clip(totals, *sizes.limits)
        worst = np.abs(totals - nearest).argmax()
        fault = f"{sizes.describe(totals[worst])} in a cluster whose limit is {sizes.describe(nearest[worst])}"
        advice = "Widen the limits"
        if len(broken):
            fault = f"{name_rows(broken[0])} together, against cannot_link"
            advice = f"Drop some links{', widen the limits' * bool(sizes.loads.any())}"
        return RulesNotMet(
            f"No labels were found that keep every rule; there may be none. The last attempt left {fault}. "
            f"{advice}, or change the number of clusters."
        )


def pose(X: np.ndarray, weights: np.ndarray | None, rules: Rules) -> Problem:
    n = len(X)
    limits = rules.sizes.limits
    masses = np.ones(n) if weights is None else np.maximum(weights / weights.max(), _LEAST_MASS)
    items = make_items(X, masses, rules.sizes.loads, np.full(n, FREE, np.int32))
    apart = rules.cannot_link
    for row, _ in apart[np.equal(*apart.T)][:1]:
        raise RulesNotMet(f"cannot_link parts row {row} from itself.")
    groups = None
    if len(rules.must_link) or rules.known is not None:
        groups, pins = _group_rows(rules, n, len(limits.lower))
        items = merged(items, groups, pins)
        apart = groups[apart]
    is_hard = len(apart) or items.loads.max(where=items.pins == FREE, initial=0) > 1
    problem = Problem(Task(items, limits, make_links(apart, len(items.pins)) if is_hard else None), rules, groups)
    if is_hard or groups is not None:
        _check_groups_fit(problem)
    return problem


def _check_groups_fit(problem: Problem) -> None:
    items, limits, _ = problem.task
    sizes = problem.rules.sizes
    room = np.where(items.pins == FREE, limits.upper.max(), limits.upper[items.pins])
    for item in np.flatnonzero(items.loads > room)[:1]:
        rows = problem.rows_of(item)
        cause = "must_link joins" if items.pins[item] == FREE else f"cluster {items.pins[item]}, by y, holds"
        subject = f"Row {rows[0]} alone has" if len(rows) == 1 else f"{cause} {name_rows(rows)}, which make"
        raise RulesNotMet(
            f"{subject} {sizes.describe(items.loads[item])}, but the limit is {sizes.describe(room[item])}."
        )
    pinned = pinned_loads(items, len(limits.lower))
    if (lacking := np.maximum(limits.lower - pinned, 0).sum()) > (spare := items.loads.sum() - pinned.sum()):
        raise RulesNotMet(
            f"With the labels in y, the clusters lack {sizes.describe(lacking)} to reach their least size, "
            f"but y leaves only {sizes.describe(spare)} free."
        )
