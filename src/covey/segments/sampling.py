"""The rows from which a Segmenter learns."""

from typing import NamedTuple

import numpy as np
import polars as pl

from covey.segments.space import Rows, Space

MAX_VALUES = 16_000_000
MIN_ROWS = 2000


class Sample(NamedTuple):
    """Rows of a table in a random order, so that any stretch of them is a fair sample too."""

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
    if np.count_nonzero(is_kept := ~rows.is_outlier) >= min_rows:
        order = order[is_kept]
        rows = rows.take(is_kept)
    return Sample(table[order], places[order], rows, n_drawn)
