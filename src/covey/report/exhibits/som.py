"""The map itself: its ridges, where the rows fall, and how each feature varies over it."""

import numpy as np

from covey.plot.som import component_planes, hit_map, u_matrix
from covey.report.exhibit import Exhibit, Subject

_PLANES_SHOWN = 8
_JOINS = {"plane": "", "cylinder": " Its top edge joins the bottom.", "torus": " Each edge joins the opposite one."}
_ROWS_MEASURED = 5000


def exhibits(subject: Subject) -> list[Exhibit]:
    som, names = subject.estimator, subject.feature_names
    segments = None if som.n_clusters is None else subject.segment_of(som.unit_labels_)
    measured = np.random.default_rng(0).permutation(len(subject.features))[:_ROWS_MEASURED]
    disorder = som.topographic_error(subject.features[measured])
    ridges = (
        f"The rows are laid on a map of {som.shape_[0]} by {som.shape_[1]} cells, on which neighbours are alike."
        f"{_JOINS[som.grid_.topology]} Pale valleys are groups, and dark ridges are the gaps between them."
        f" For {1 - disorder:.0%} of the rows, the two cells that fit best are side by side."
    )
    n_used = np.count_nonzero(som.hits_)
    hits = f"Each row falls in the cell that is most like it. {n_used:,} of the {len(som.hits_):,} cells hold rows."
    units = som.codebook_[:, : len(names)].astype(np.float64)
    spreads = (units / (np.abs(units).max() or 1)).std(axis=0)
    shown = np.sort(np.argsort(-spreads, kind="stable")[:_PLANES_SHOWN])
    planes = (
        f"The same map for each {'of the features that vary most over it' if len(shown) < len(names) else 'feature'}:"
        " orange is high and blue is low. Features with the same pattern go together."
        + " The scales are those of the prepared columns, not their own units."
        * (not subject.findings.is_raw)
    )
    return [
        Exhibit("The map", ridges, u_matrix(som, segments)),
        Exhibit("Where the rows fall", hits, hit_map(som, clusters=segments)),
        Exhibit("The map, feature by feature", planes, component_planes(som, shown, names, segments)),
    ]
