"""What is particular to a method in the report. A row of `covey.methods.METHODS` names one of these functions."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.base import clone

from covey.plot.evidence import CLOSE_CALL, certainty
from covey.plot.findings import Findings, findings_of, names_of_columns
from covey.plot.som import component_planes, hit_map, u_matrix
from covey.plot.trees import dendrogram, draw_tree
from covey.segments.segmenter import NOISE_NAME
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.frames import as_frame, as_numbers
from covey.tables.names import show_number

_MOST_SHOWN = 50
_PLANES_SHOWN = 8
_JOINS = {"plane": "", "cylinder": " Its top edge joins the bottom.", "torus": " Each edge joins the opposite one."}
_ROWS_MEASURED = 5000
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
    "genie": "the least gap between any two groups at that stage",
}
_PAIRS_SHOWN = 10
_VALUES_AT_ONCE = 2**22


class Table(NamedTuple):
    """A few rows of cells. Each is shown as plain text, so format numbers first; None is a missing cell."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


class Exhibit(NamedTuple):
    """A section of the page. Its title and text are plain text; users' text in a figure goes through `literal`."""

    title: str
    text: str
    figure: Figure | None = None
    table: Table | None = None


@dataclass(frozen=True)
class Subject:
    """A fitted method and the rows that it saw. A "row" below is a place in `features` and in its `labels_`."""

    findings: Findings

    @classmethod
    def of(cls, model: Any, X: Any) -> Self:
        """From a Segmenter or a bare estimator, and the rows that it was fitted on."""
        return cls(findings_of(model, X))

    @cached_property
    def segmenter(self) -> Any:
        """A loaded one knows nothing of its rows, so it is fitted again. None if that gives other segments."""
        model = self.findings.model
        if hasattr(model, "fitted_rows_"):
            return model
        with warnings.catch_warnings(action="ignore"):
            again = clone(model).fit(self.findings.data)
        is_same = again.centres_.shape == model.centres_.shape and np.allclose(again.centres_, model.centres_)
        again.numbering_ = model.numbering_
        return again if is_same else None

    @cached_property
    def estimator(self) -> Any:
        if not self.findings.is_raw:
            return self.segmenter and self.segmenter.estimator_
        estimator = copy.copy(self.findings.model)
        if self.findings.method.takes == "numbers":
            vars(estimator).pop("feature_names_in_", None)  # It would warn that `features` has none.
        return estimator

    @property
    def fitted_rows(self) -> np.ndarray:
        """Each row's place in the input. Segmenter fits on a sample, and leaves extreme rows out."""
        return np.arange(len(self.findings.labels)) if self.findings.is_raw else self.segmenter.fitted_rows_

    @cached_property
    def features(self) -> Any:
        """The rows as the estimator saw them: a matrix, or a frame for a method that takes categories."""
        data = self.findings.data
        takes = self.findings.method.takes
        if not self.findings.is_raw:
            space = self.findings.model.space_
            sample = as_frame(data[self.fitted_rows])
            return space.input_for(takes, space.rows_of(sample))
        return as_numbers(data) if takes == "numbers" and isinstance(data, pl.DataFrame) else data

    @property
    def feature_names(self) -> list[str]:
        """A name for each column of `features`, such as "spend", "plan: basic" or "text axis 3"."""
        findings = self.findings
        if findings.is_raw:
            return names_of_columns(findings.data)
        if findings.method.takes == "numbers":
            return findings.feature_names
        return [findings.preparation.names[place] for place in np.flatnonzero(findings.preparation.weights)]

    @property
    def segments(self) -> np.ndarray:
        """Each row's segment, or -1."""
        return self.findings.labels[self.fitted_rows]

    def segment_of(self, labels: Any) -> np.ndarray:
        """The segments for some of the estimator's own labels; -1 for noise, and for a label past the last segment."""
        labels = np.asarray(labels, np.intp)
        if self.findings.is_raw:
            return labels
        numbering = self.findings.model.numbering_
        return np.append(numbering, -1)[np.clip(labels, -1, len(numbering))]

    def name_of(self, segment: int) -> str:
        """A segment's number and name, such as "2. High spend, few visits"."""
        names = [f"{segment}. {each.name}" for each in self.findings.segments if each.number == segment]
        return NOISE_NAME if segment < 0 else names[0] if names else f"Segment {segment}"

    def row_number(self, row: int) -> str:
        """A row's number in the input, from 1. The page may point at a row, but never shows its cells."""
        return f"{self.fitted_rows[row] + 1:,}"


def condensed_exhibits(subject: Subject) -> list[Exhibit]:
    estimator = subject.estimator
    text = "From the top down, rows must lie ever closer to stay together, so groups shed rows and split. " + (
        "The coloured branches are the segments. A long branch is a distinct group, and a short one may be chance."
        if estimator.n_clusters_
        else "Here the rows never split into two groups that are large enough."
    )
    figure = draw_tree(estimator.condensed_tree_, subject.segment_of(np.arange(estimator.n_clusters_)))
    return [Exhibit("How the dense groups part", text, figure)]


def medoids_exhibits(subject: Subject) -> list[Exhibit]:
    medoids = subject.estimator.medoid_indices_
    used = np.flatnonzero(np.isin(subject.segment_of(np.arange(len(medoids))), subject.segments[subject.segments >= 0]))
    segments = subject.segment_of(used)
    order = segments.argsort()[:_MOST_SHOWN]
    text = "Each segment is built round one real row, its medoid: the one with the least total distance to the others."
    if len(used) > _MOST_SHOWN:
        text += f" These are the first {_MOST_SHOWN} of {len(used):,}."
    lines = [[subject.name_of(segments[place]), subject.row_number(medoids[used[place]])] for place in order]
    return [Exhibit("Medoid rows", text, table=Table(["segment", "row"], lines))]


def som_exhibits(subject: Subject) -> list[Exhibit]:
    som = subject.estimator
    names = subject.feature_names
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


def _other_cuts(model: Any) -> Table:
    own = model.n_clusters_
    heights = model.distances_[::-1]
    rows = []
    for k in range(max(own - _NEARBY, 2), min(own + _NEARBY, model.n_leaves_) + 1):
        sizes = np.bincount(model.cut(k))
        count = f"{k} (chosen)" if k == own else str(k)
        rows.append([count, show_number(heights[k - 2]), f"{sizes.min():,}", f"{sizes.max():,}"])
    return Table(["groups", "height of the next join", "rows in the smallest", "rows in the largest"], rows)


def tree_exhibits(subject: Subject) -> list[Exhibit]:
    model = subject.estimator
    if model.n_leaves_ < 2:
        return []
    height = _HEIGHTS[model.method_ if hasattr(model, "method_") else getattr(model, "linkage", "genie")]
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


def _best_two(subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """Each row's two likeliest labels and their memberships, the greater first."""
    is_on_disk = getattr(subject.findings.data, "is_on_disk", False) and subject.findings.is_raw
    features = subject.findings.features if is_on_disk else subject.features
    predict = subject.estimator.predict_proba
    step = _VALUES_AT_ONCE // predict(features[:1]).size + 1
    labels = []
    shares = []
    for start in range(0, features.shape[0], step):
        memberships = predict(features[start : start + step])
        labels.append(np.argsort(-memberships, axis=1, kind="stable")[:, :2].copy())
        shares.append(np.take_along_axis(memberships, labels[-1], axis=1))
    return np.concatenate(labels), np.concatenate(shares)


def uncertain_exhibits(subject: Subject) -> list[Exhibit]:
    labels, shares = _best_two(subject)
    if labels.shape[1] < 2:
        return []
    segments = subject.segment_of(labels)
    closeness = shares[:, 1] / shares[:, 0]
    close = np.flatnonzero(closeness >= CLOSE_CALL)
    typical = np.median(shares[:, 0])
    text = f"This method gives each row a membership of every segment. A typical row's greatest is {typical:.0%}."
    if not len(close):
        return [Exhibit("Uncertain rows", f"{text} No row is a close call between two segments.", certainty(shares))]

    pairs, counts = np.unique(np.sort(segments[close]), axis=0, return_counts=True)
    text += f" Close calls make up {len(close):,} of the {len(shares):,} rows that were looked at."
    commonest = np.argsort(-counts, kind="stable")[:_PAIRS_SHOWN]
    lines = [[*map(subject.name_of, pairs[place]), f"{counts[place]:,}"] for place in commonest]
    return [Exhibit("Uncertain rows", text, certainty(shares), Table(["between", "and", "rows"], lines))]
