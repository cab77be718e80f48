"""HDBSCAN: how its segments part from each other."""

import numpy as np

from covey.plot.density import draw_tree
from covey.report.exhibit import Exhibit, Subject


def exhibits(subject: Subject) -> list[Exhibit]:
    estimator = subject.estimator
    text = "From the top down, rows must lie ever closer to stay together, so groups shed rows and split. " + (
        "The coloured branches are the segments. A long branch is a distinct group, and a short one may be chance."
        if estimator.n_clusters_
        else "Here the rows never split into two groups that are large enough."
    )
    figure = draw_tree(estimator.condensed_tree_, subject.segment_of(np.arange(estimator.n_clusters_)))
    return [Exhibit("How the dense groups part", text, figure)]
