"""The row that stands for each segment of k-medoids."""

import numpy as np

from covey.report.exhibit import Exhibit, Subject, Table

_MOST_SHOWN = 50


def exhibits(subject: Subject) -> list[Exhibit]:
    medoids = subject.estimator.medoid_indices_
    used = np.flatnonzero(np.isin(subject.segment_of(np.arange(len(medoids))), subject.segments[subject.segments >= 0]))
    segments = subject.segment_of(used)
    order = segments.argsort()[:_MOST_SHOWN]
    text = "Each segment is built round one real row, its medoid: the one with the least total distance to the others."
    if len(used) > _MOST_SHOWN:
        text += f" These are the first {_MOST_SHOWN} of {len(used):,}."
    lines = [[subject.name_of(segments[place]), subject.row_number(medoids[used[place]])] for place in order]
    return [Exhibit("Medoid rows", text, table=Table(["segment", "row"], lines))]
