"""Free text as directions of meaning: a sentence encoder's vectors, on their main axes."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.preprocessing import normalize

from covey.core.pca import principal_axes
from covey.segments.documents import joined_texts
from covey.segments.sentences import MAX_TOKENS, SentenceEncoder
from covey.tables.columns.aggregates import GROUP_ROWS

N_MEANING_AXES = 128
_MAX_CHARACTERS = 16 * MAX_TOKENS


@dataclass(frozen=True)
class Meanings:
    columns: tuple[str, ...]
    encoder: SentenceEncoder
    centre: np.ndarray
    """The mean vector, which is what all the texts have in common."""
    axes: np.ndarray

    def encode(self, table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's direction, of length 1, and which rows have no text and so no direction."""
        texts = _texts(table, self.columns)
        is_blank = (texts == "").to_numpy()
        features = np.zeros((table.height, self.axes.shape[1]))
        features[~is_blank] = (self.encoder.embed(texts.filter(~is_blank).to_list()) - self.centre) @ self.axes
        return normalize(features), is_blank


def _texts(table: pl.DataFrame, columns: tuple[str, ...]) -> pl.Series:
    return joined_texts(table, columns).str.replace_all(r"\s+", " ").str.strip_chars().str.head(_MAX_CHARACTERS)


def fit_meanings(sample: pl.DataFrame, columns: tuple[str, ...], encoder: SentenceEncoder) -> Meanings:
    texts = _texts(sample, columns).sort()  # The axes would differ a little with the order of the rows.
    texts = texts.filter(texts != "")
    if (n_distinct := texts.n_unique()) < 2:
        raise ValueError(f"Column {columns[0]!r} has too few different texts to be grouped.")
    vectors = encoder.embed(texts.to_list()).astype(float)
    centre = vectors.mean(axis=0)
    vectors -= centre
    n_axes = max(n_distinct // GROUP_ROWS, 2)  # With more, an axis would come close to one text's own vector.
    axes = principal_axes(vectors, min(n_axes, N_MEANING_AXES, n_distinct - 1, vectors.shape[1]))
    return Meanings(columns, encoder, centre, np.ascontiguousarray(axes.T, np.float32))
