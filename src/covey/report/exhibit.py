"""What a method adds to the report, and what it is given to work from."""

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

from covey.plot.findings import Findings, findings_of, names_of_columns
from covey.segments.segmenter import NOISE_NAME
from covey.tables.frames import as_frame, as_numbers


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
        data, takes = self.findings.data, self.findings.method.takes
        if not self.findings.is_raw:
            space, sample = self.findings.model.space_, as_frame(data[self.fitted_rows])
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
