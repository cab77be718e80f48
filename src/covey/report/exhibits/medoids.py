"""The row that stands for each segment of k-medoids."""

import numpy as np

from covey.report.exhibit import Exhibit, Subject

_MOST_SHOWN = 50


def exhibits(subject: Subject) -> list[Exhibit]:
    medoids = subject.estimator.medoid_indices_
    used = np.flatnonzero(np.isin(subject.segment_of(np.arange(len(medoids))), subject.segments[subject.segments >= 0]))
    segments = subject.segment_of(used)
    order = segments.argsort()[:_MOST_SHOWN]
    text = "Each segment is built round one real row, its medoid: the one with the least total distance to the others."
    if len(used) > _MOST_SHOWN:
        text += f" These are the first {_MOST_SHOWN} of {len(used):,}."
    names = [subject.name_of(segment) for segment in segments[order]]
    return [Exhibit("Medoid rows", text, table=subject.show(medoids[used[order]], {"segment": names}))]
