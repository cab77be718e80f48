"""What a method adds to the report, and what it is given to work from."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from covey.plot.findings import Findings, findings_of, names_of_columns
from covey.segments.explanation import shown_cells
from covey.segments.segmenter import NOISE_NAME
from covey.tables.frames import as_frame, as_numbers

MOST_COLUMNS_SHOWN = 8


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
    def estimator(self) -> Any:
        if not self.findings.is_raw:
            return self.findings.model.estimator_
        estimator = copy.copy(self.findings.model)
        if self.findings.method.takes == "numbers":
            vars(estimator).pop("feature_names_in_", None)  # It would warn that `features` has none.
        return estimator

    @property
    def fitted_rows(self) -> np.ndarray:
        """Each row's place in the input, ascending. Segmenter fits on a sample, and leaves extreme rows out."""
        return np.arange(len(self.findings.labels)) if self.findings.is_raw else self.findings.model.fitted_rows_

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

    def show(self, rows: Iterable[int], leading: Mapping[str, Iterable[object]] | None = None) -> Table:
        """Rows as they are in the input: your `leading` columns, the input's row number from 1, then a few cells.

        The cells are numbers, dates and common categories, never an identifier or a free text.
        """
        cells = shown_rows(self.findings, self.fitted_rows[np.fromiter(rows, np.intp)])
        lines = zip(*(leading or {}).values(), cells.rows, strict=True)
        return Table([*(leading or {}), *cells.headings], [[*first, *rest] for *first, rest in lines])


def shown_rows(findings: Findings, places: np.ndarray) -> Table:
    """Rows of the input by number, with their cells in the columns that count most and may be shown."""
    preparation, cells = findings.preparation, shown_cells(findings.preparation, findings.read(places))
    columns = [column for column in preparation.columns if column.name in cells]
    counted = [column for column in columns if column.weight] or columns
    heaviest = sorted(counted, key=lambda column: -column.weight)[:MOST_COLUMNS_SHOWN]
    names = [column.name for column in columns if column in heaviest]
    numbers = [f"{place + 1:,}" for place in places]
    return Table(["row", *names], list(zip(numbers, *(cells[name] for name in names), strict=True)))
