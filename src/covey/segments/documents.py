"""Free text as directions: TF-IDF, reduced to its main axes (latent semantic analysis, Deerwester et al. 1990)."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from covey.segments.personal_words import WORD, personal_words
from covey.tables.cells.markup import without_markup
from covey.tables.columns.people import STREET
from covey.tables.names import find_columns

MAX_TERMS = 20_000
N_AXES = 64
_ADDRESS = rf"\S*@\S+|(https?://|www\.)\S+|{STREET}"


@dataclass(frozen=True)
class Vocabulary:
    """Terms are kept as digests, so the fitted state quotes no text. No person's name is among them."""

    columns: tuple[str, ...]
    digests: np.ndarray
    """Sorted, one for each term."""
    idf: np.ndarray
    axes: np.ndarray

    def encode(self, table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's direction, of length 1, and which rows have no known word and so no direction."""
        weights = self.tf_idf(words_in(table, self.columns), table.height)
        return normalize((weights @ self.axes).astype(float)), np.diff(weights.indptr) == 0

    def tf_idf(self, words: pl.DataFrame, n_rows: int) -> sp.csr_array:
        distinct = words["word"].unique()
        terms = pl.DataFrame({"word": distinct, "term": self.places(distinct)}).filter(pl.col("term") >= 0)
        pairs = words.join(terms, on="word", maintain_order="left")
        places = pairs["row"].to_numpy(), pairs["term"].to_numpy()
        counts = sp.csr_array((np.ones(pairs.height, np.float32), places), (n_rows, len(self.digests)))
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        return normalize(counts)

    def places(self, words: pl.Series) -> np.ndarray:
        """Each word's place among the terms, or -1."""
        digests = _digests(words)
        places = np.minimum(np.searchsorted(self.digests, digests), len(self.digests) - 1)
        return np.where(self.digests[places] == digests, places, -1)


def _digests(words: pl.Series) -> np.ndarray:
    return np.frombuffer(b"".join(blake2b(word.encode(), digest_size=8).digest() for word in words), "<i8")


def joined_texts(table: pl.DataFrame, columns: tuple[str, ...]) -> pl.Series:
    """Each row's text from these columns, without addresses and markup."""
    texts = pl.DataFrame([table[name].cast(pl.String) for name in find_columns(columns, table.columns)])
    joined = texts.select(text=pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series()
    return without_markup(joined).str.normalize("NFKC").str.replace_all(_ADDRESS, " ")


def words_in(table: pl.DataFrame, columns: tuple[str, ...]) -> pl.DataFrame:
    """A `row` and a `word` for every word in these columns."""
    words = joined_texts(table, columns).str.to_lowercase().str.extract_all(WORD).to_frame("word")
    return words.with_row_index("row").explode("word").drop_nulls()


def fit_vocabulary(sample: pl.DataFrame, columns: tuple[str, ...], seed: int) -> Vocabulary:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    texts = joined_texts(sample, columns)
    sample = sample[texts.str.to_lowercase().arg_sort()]  # The axes would differ a little with the order of the rows.
    words = words_in(sample, columns).filter(~pl.col("word").is_in([*ENGLISH_STOP_WORDS, *personal_words(texts)[0]]))
    counts = words.unique()["word"].value_counts().filter(pl.col("count") >= 2)
    counts = counts.sort("count", "word", descending=[True, False]).head(MAX_TERMS)
    if counts.height < 2:
        raise ValueError(f"The texts in column {columns[0]!r} have too few words in common to be grouped.")
    digests = _digests(counts["word"])
    order = np.argsort(digests)
    idf = np.log((1 + sample.height) / counts["count"].to_numpy()[order]).astype(np.float32)
    weights = Vocabulary(columns, digests[order], idf, np.empty(0)).tf_idf(words, sample.height)
    _, _, axes = randomized_svd(weights, min(N_AXES, *weights.shape), n_iter=4, random_state=seed)
    return Vocabulary(columns, digests[order], idf, np.ascontiguousarray(axes.T))
