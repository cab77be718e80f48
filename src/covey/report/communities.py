"""The page about a graph's clusters. It is given no vertex's name."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

import covey
from covey.graph.parts import components, contracted
from covey.report.page import template

_MOST_SHOWN = 60


class Community(NamedTuple):
    number: int
    size: int
    inside: float
    """The share of its vertices' weight that leads to each other."""
    by_chance: float
    closest: int | None
    """The other cluster to which most of its weight leads."""
    to_closest: float


def render(model: Any, graph: sp.csr_array, n_edges: int, title: str) -> str:
    """For a `Leiden` and the graph that it was fitted on."""
    between = contracted(graph / (graph.max() or 1), model.labels_)
    degrees = between.sum(axis=1)
    sizes = np.bincount(model.labels_)
    total = degrees.sum() or 1
    shown = []
    for number, size in enumerate(sizes[:_MOST_SHOWN].tolist()):
        shares = between[[number]].toarray()[0] / (degrees[number] or 1)
        inside = shares[number]
        shares[number] = 0
        closest = int(shares.argmax()) if shares.any() else None
        shown.append(Community(number, size, inside, degrees[number] / total, closest, shares.max()))
    return template("communities.html").render(
        title=title,
        version=covey.__version__,
        model=model,
        clusters=shown,
        n_vertices=len(model.labels_),
        n_edges=n_edges,
        n_parts=components(graph)[0],
        inside=between.diagonal().sum() / total,
        by_chance=np.square(degrees / total).sum(),
    )
