"""The rows that lie between segments, for any method with `predict_proba`."""

import numpy as np

from covey.plot.memberships import CLOSE_CALL, certainty
from covey.report.exhibit import Exhibit, Subject, Table

_PAIRS_SHOWN = 10
_VALUES_AT_ONCE = 2**22


def _best_two(subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """Each row's two likeliest labels and their memberships, the greater first."""
    features, predict = subject.features, subject.estimator.predict_proba
    step, labels, shares = _VALUES_AT_ONCE // predict(features[:1]).size + 1, [], []
    for start in range(0, features.shape[0], step):
        memberships = predict(features[start : start + step])
        labels.append(np.argsort(-memberships, axis=1, kind="stable")[:, :2].copy())
        shares.append(np.take_along_axis(memberships, labels[-1], axis=1))
    return np.concatenate(labels), np.concatenate(shares)


def exhibits(subject: Subject) -> list[Exhibit]:
    labels, shares = _best_two(subject)
    if labels.shape[1] < 2:
        return []
    segments, closeness = subject.segment_of(labels), shares[:, 1] / shares[:, 0]
    close = np.flatnonzero(closeness >= CLOSE_CALL)
    typical = np.median(shares[:, 0])
    text = f"This method gives each row a membership of every segment. A typical row's greatest is {typical:.0%}."
    if not len(close):
        return [Exhibit("Uncertain rows", f"{text} No row is a close call between two segments.", certainty(shares))]

    pairs, counts = np.unique(np.sort(segments[close]), axis=0, return_counts=True)
    text += f" Close calls make up {len(close):,} of the {len(shares):,} rows that it was fitted on."
    commonest = np.argsort(-counts, kind="stable")[:_PAIRS_SHOWN]
    lines = [[*map(subject.name_of, pairs[place]), f"{counts[place]:,}"] for place in commonest]
    return [Exhibit("Uncertain rows", text, certainty(shares), Table(["between", "and", "rows"], lines))]
