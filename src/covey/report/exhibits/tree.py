"""The dendrogram of a tree method, and what other cuts of it would give."""

from typing import Any

import numpy as np

from covey.plot.trees import dendrogram
from covey.report.exhibit import Exhibit, Subject, Table
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.wording import show_number

_NEARBY = 4  # cuts listed on each side of the model's own
_MAX_LEAVES = 30
_HEIGHTS = {
    "ward": "how much spread the join adds",
    "single": "the gap between the two groups' closest rows",
    "complete": "the distance between the two groups' farthest rows",
    "average": "the mean distance between the two groups' rows",
    "weighted": "a mean of the distances between the two groups' parts",
    "centroid": "the distance between the two groups' means",
    "median": "the distance between the two groups' midpoints",
    "diana": "the greatest distance within the joined group",
    "bisecting": "the spread within the joined group",
}


def _other_cuts(model: Any) -> Table:
    own, heights = model.n_clusters_, model.distances_[::-1]
    rows = []
    for k in range(max(own - _NEARBY, 2), min(own + _NEARBY, model.n_leaves_) + 1):
        sizes = np.bincount(model.cut(k))
        count = f"{k} (chosen)" if k == own else str(k)
        rows.append([count, show_number(heights[k - 2]), f"{sizes.min():,}", f"{sizes.max():,}"])
    return Table(["groups", "height of the next join", "rows in the smallest", "rows in the largest"], rows)


def exhibits(subject: Subject) -> list[Exhibit]:
    model = subject.estimator
    if model.n_leaves_ < 2:
        return []
    height = _HEIGHTS[model.method_ if hasattr(model, "method_") else model.linkage]
    text = (
        f"The {model.n_leaves_:,} rows that were clustered join into ever larger groups from the bottom up. A join's "
        f"height is {height}, so a long upright line marks a group that stands well apart."
    )
    shown = model if subject.findings.is_raw else subject.segmenter
    figure = dendrogram(shown, n_leaves=max(min(_MAX_LEAVES, model.n_leaves_ // GROUP_ROWS), model.n_clusters_, 2))
    return [
        Exhibit("The tree of groups", text, figure),
        Exhibit("Other cuts of the tree", "Each cut splits one group of the cut before it.", table=_other_cuts(model)),
    ]
