"""The space in which a table is clustered, its prepared columns or the words of its texts, and a sample in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covey.auto.copies import spare_copies
from covey.segments.documents import joined_texts
from covey.segments.texts import Texts, Topics, alone, beside, plan_texts
from covey.tables.cells.spellings import Spelling
from covey.tables.columns.preparation import Preparation, fit_preparation
from covey.tables.columns.roles import GivenRole, infer_roles
from covey.tables.frames import shuffled_rows

UNUSED_TEXT = "left out, unless you name it as text or give it a weight"
WIDE_STEP = 0.4
THIRDS = (-0.43, 0.43)  # of a normal distribution
MAX_VALUES = 16_000_000
MIN_ROWS = 2000
JUDGING_ROWS = 10_000


class Rows(NamedTuple):
    """Rows of a table, in their own units and in the space."""

    values: np.ndarray
    features: np.ndarray
    is_outlier: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Rows":
        return Rows(self.values[rows], self.features[rows], self.is_outlier[rows])


@dataclass(frozen=True)
class Space:
    preparation: Preparation
    vocabulary: Texts | None = None
    """Set if texts count. Their features come last; unless they are `Topics`, no other column counts."""
    valleys: tuple[tuple[float, ...], ...] = ()
    """For a method that takes categories: for each column, the standard scores between its humps, if it has any."""

    @property
    def metric(self) -> str:
        return "euclidean" if self.vocabulary is None or isinstance(self.vocabulary, Topics) else "cosine"

    @property
    def n_features(self) -> int:
        return len(self.preparation.owners) + (0 if self.vocabulary is None else self.vocabulary.axes.shape[1])

    def place(self, table: pl.DataFrame, values: np.ndarray) -> Rows:
        """`values` are what the preparation read from these rows of `table`."""
        if self.vocabulary is None:
            return Rows(values, *self.preparation.encode(values))
        rows = Rows(values, *self.vocabulary.encode(table))
        if not isinstance(self.vocabulary, Topics):
            return rows
        features, is_outlier = self.preparation.encode(values)
        return Rows(values, np.hstack([features, rows.features]), is_outlier)

    def rows_of(self, table: pl.DataFrame) -> Rows:
        return self.place(table, self.preparation.read(table))

    def shuffled(self, table: pl.DataFrame, values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows in a random order that depends on the cells that count, and not on the rows' places."""
        keys = values[:, self.preparation.weights > 0]
        if self.vocabulary is not None:
            keys = np.c_[keys, joined_texts(table, self.vocabulary.columns).str.to_lowercase().rank("dense")]
        return shuffled_rows(keys, rng)

    def input_for(self, takes: str, rows: Rows) -> Any:
        """The rows as a method takes them: features, or a frame of the columns that count."""
        if takes == "numbers":
            return rows.features
        if self.vocabulary is not None:
            raise ValueError("Texts can be grouped only by a method that takes numbers, such as kmeans.")
        scores = self.preparation.scores(rows.values)
        columns = []
        for place in np.flatnonzero(self.preparation.weights).tolist():
            column = scores[:, place]
            number = self.preparation.numbers.get(place)
            if number and takes == "mixed":
                columns.append(pl.Series(str(place), column * self.preparation.weights[place], nan_to_null=True))
                continue
            codes = _as_codes(column, number.step, self.valleys[place] if self.valleys else ()) if number else column
            columns.append(pl.Series(str(place), codes, nan_to_null=True).cast(pl.Int16).cast(pl.String))
        return pl.DataFrame(columns)


def _as_codes(scores: np.ndarray, step: float, valleys: tuple[float, ...]) -> np.ndarray:
    """The humps, or low, medium and high; or the values themselves if they lie in a few wide steps, as ratings do."""
    bands = np.floor(scores / step) + 100 if step > WIDE_STEP else np.digitize(scores, valleys or THIRDS)
    return np.where(np.isnan(scores), np.nan, bands)


def fit_space(
    sample: pl.DataFrame,
    given: Mapping[str, GivenRole],
    weights: Mapping[str, float] | None,
    seed: int,
    spellings: Mapping[str, Spelling],
    embed: Any = None,
    may_add_texts: bool = False,
) -> Space:
    columns = infer_roles(sample, given)
    plan = plan_texts(sample, columns, given, weights, embed, may_add_texts)
    columns = [each._replace(treatment=UNUSED_TEXT) if each.role == "free text" else each for each in columns]
    if plan.is_alone:
        return Space(*alone(fit_preparation(sample, columns, spellings=spellings), sample, plan, seed))
    preparation = fit_preparation(sample, columns, plan.other_weights, spellings=spellings)
    if not len(preparation.owners):
        roles = ", ".join(f"{column.name!r}: {column.role}" for column in columns[:6])
        raise ValueError(
            f"The table has no usable column ({roles}{', ...' * (len(columns) > 6)}); "
            "name one with `numeric`, `categorical` or `text`."
        )
    return Space(*beside(preparation, sample, plan, seed)) if plan.names else Space(preparation)


class Sample(NamedTuple):
    """Rows of a table in a random order, but for spare copies. Its first rows are a fair sample too."""

    table: pl.DataFrame
    places: np.ndarray
    rows: Rows
    n_drawn: int
    """How many rows there were before the extreme ones were left out."""


def draw_sample(
    space: Space, table: pl.DataFrame, places: np.ndarray, min_rows: int, rng: np.random.Generator
) -> Sample:
    """`table` holds the rows at these `places`. Extreme ones are left out, if `min_rows` remain."""
    values = space.preparation.read(table)
    order = space.shuffled(table, values, rng)[: max(MAX_VALUES // max(space.n_features, 1), MIN_ROWS)]
    rows = space.place(table[order], values[order])
    n_drawn = len(order)
    if np.count_nonzero(is_kept := ~rows.is_outlier | space.preparation.are_skipping(rows.values)) >= min_rows:
        order = order[is_kept]
        rows = rows.take(is_kept)
    if (is_spare := spare_copies(rows.features[:JUDGING_ROWS])).any():
        last = np.r_[np.argsort(is_spare, kind="stable"), len(is_spare) : len(order)]
        order = order[last]
        rows = rows.take(last)
    return Sample(table[order], places[order], rows, n_drawn)
