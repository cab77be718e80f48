"""Which of a table's texts count, and how: alone or beside the other columns, by their words or by their meaning."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import betaincc

from covey.core.pca import principal_axes
from covey.core.validation import check_number
from covey.segments.documents import N_AXES, Vocabulary, fit_vocabulary, joined_texts, words_in
from covey.segments.meanings import Meanings, fit_meanings
from covey.segments.sentences import SentenceEncoder, open_encoder
from covey.tables.columns.preparation import ASKED, Preparation
from covey.tables.columns.relevance import FALSE_LINK_RATE, Relevance
from covey.tables.columns.roles import ENCODED_ROLES, Column, GivenRole
from covey.tables.names import find_columns

MIN_DOCUMENT_WORDS = 8
MAX_COLUMNS_BESIDE_DOCUMENTS = 3
MIN_JUDGED_TEXTS = 100
N_TOPICS = 12
"""The axes that a text keeps beside other columns. The many weaker ones would only blur every distance."""
MIN_LINK = 0.25
"""The least multiple correlation of a column with a text's topics, for the text to count unasked."""


@dataclass(frozen=True)
class Topics:
    """Texts beside other columns: their few main axes, of which the first is as wide as a column of their weight."""

    texts: Vocabulary | Meanings
    centre: np.ndarray
    axes: np.ndarray

    @property
    def columns(self) -> tuple[str, ...]:
        return self.texts.columns

    def encode(self, table: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """A row without a text is in the middle, and is no outlier for that."""
        directions, is_blank = self.texts.encode(table)
        return (directions - self.centre) @ self.axes * ~is_blank[:, None], np.zeros(table.height, bool)


Texts = Vocabulary | Meanings | Topics


def with_encoder(texts: Any, name: str | PathLike[str]) -> Any:
    """The same `Texts`, with their sentence encoder taken from this folder or this name on the hub."""
    if isinstance(texts, Topics):
        return replace(texts, texts=with_encoder(texts.texts, name))
    if not isinstance(texts, Meanings):
        raise ValueError("The model was fitted without `embed`, and needs no sentence encoder.")
    return replace(texts, encoder=texts.encoder.moved_to(fspath(name)))


class TextPlan(NamedTuple):
    names: tuple[str, ...]
    """The columns that may count, which are read as one text."""
    is_alone: bool
    weight: float | None
    """Beside other columns: the user's, or None if the text counts only if it varies with one of them."""
    other_weights: dict[str, float]
    encoder: SentenceEncoder | None

    def fit(self, sample: pl.DataFrame, seed: int) -> Vocabulary | Meanings:
        if self.encoder is None:
            return fit_vocabulary(sample, self.names, seed)
        return fit_meanings(sample, self.names, self.encoder)

    def described(self, preparation: Preparation, weight: float, remark: str = "") -> Preparation:
        treatment = f"words weighted by TF-IDF, on up to {N_AXES} main axes" if self.is_alone else "topics of its words"
        treatment = treatment if self.encoder is None else "meanings from a sentence encoder"
        treatment = (treatment if weight else "left out") + f"; {remark}" * bool(remark)
        columns = (
            each._replace(weight=weight, treatment=treatment) if each.name in self.names else each
            for each in preparation.columns
        )
        return replace(preparation, columns=tuple(columns))


def plan_texts(
    sample: pl.DataFrame,
    columns: list[Column],
    given: Mapping[str, GivenRole],
    weights: Mapping[str, float] | None,
    embed: Any,
    may_add: bool,
) -> TextPlan:
    """A text with a weight counts beside the other columns, and one that is only named counts alone.

    If none is named, texts count alone where there is little else. `may_add` lets long ones be tried beside the rest.
    """
    texts = tuple(column.name for column in columns if column.role == "free text")
    others = dict(zip(find_columns(weights or {}, sample.columns), (weights or {}).values(), strict=True))
    own = {name: others.pop(name) for name in texts if name in others}
    own = {name: check_number(f"The weight of column {name!r}", each, allow_zero=True) for name, each in own.items()}
    texts = tuple(name for name in texts if own.get(name, 1))
    asked = tuple(name for name in texts if name in given or name in own)
    has_others = any(column.role in ENCODED_ROLES for column in columns)
    if embed is not None and not isinstance(embed, str | PathLike):
        raise ValueError(f"embed must be a sentence encoder's name on the hub, or its folder, not {embed!r}.")
    if embed is not None and not texts:
        raise ValueError("The table has no free text for `embed` to read; name a column with `text`.")
    encoder = None if embed is None else open_encoder(fspath(embed))
    if has_others and any(own.values()):
        return TextPlan(asked, False, max(own.values()), others, encoder)
    if asked or encoder or not has_others or _are_documents(sample, columns, given, texts):
        return TextPlan(asked or texts, bool(texts), None, others, encoder)
    return TextPlan(tuple(name for name in texts if may_add and _is_long(sample, name)), False, None, others, None)


def _lengths(sample: pl.DataFrame, names: tuple[str, ...]) -> np.ndarray:
    return np.bincount(words_in(sample, names)["row"].to_numpy(), minlength=sample.height)


def _are_documents(
    sample: pl.DataFrame, columns: list[Column], given: Mapping[str, GivenRole], texts: tuple[str, ...]
) -> bool:
    n_others = sum(column.role in ENCODED_ROLES for column in columns)
    if not texts or n_others > MAX_COLUMNS_BESIDE_DOCUMENTS or any(each.role != "ignored" for each in given.values()):
        return False
    return bool(np.quantile(_lengths(sample, texts), 0.25) >= MIN_DOCUMENT_WORDS)


def _is_long(sample: pl.DataFrame, name: str) -> bool:
    """Whether most rows have a sentence or more. Remarks on a few rows, and a product's title, are not worth it."""
    return sample[name].n_unique() >= MIN_JUDGED_TEXTS and np.median(_lengths(sample, (name,))) >= MIN_DOCUMENT_WORDS


def alone(preparation: Preparation, sample: pl.DataFrame, plan: TextPlan, seed: int) -> tuple[Preparation, Texts]:
    """The other columns then only describe the segments."""
    aside = dict.fromkeys(preparation.names, Relevance(0.0, "the rows are grouped by their texts"))
    return plan.described(preparation.reweighted(aside, preparation.read(sample)), 1.0), plan.fit(sample, seed)


def beside(
    preparation: Preparation, sample: pl.DataFrame, plan: TextPlan, seed: int
) -> tuple[Preparation, Topics | None]:
    """The texts' topics, if they count."""
    sample = sample[joined_texts(sample, plan.names).arg_sort()]
    try:
        topics = _fit_topics(plan.fit(sample, seed), sample)
    except ValueError:
        if plan.weight is not None:
            raise
        return plan.described(preparation, 0.0, "its texts have too few words in common"), None
    values = preparation.read(sample)
    links = _links(topics.encode(sample)[0], preparation, values)
    links[np.isin(preparation.sources, list(plan.other_weights)) & (preparation.weights == 0)] = 0
    if plan.weight is None and not links.any():
        return plan.described(preparation, 0.0, "unrelated to every other column, unless you give it a weight"), None
    weight = plan.weight or 1.0
    remark = ASKED if plan.weight else f"varies with {preparation.names[links.argmax()]}"
    places = (getattr(each, "spread", 0) for each in compress(preparation.encoders, preparation.weights))
    unit = max(places) if preparation.is_in_kilometres else 1
    return plan.described(preparation, weight, remark), replace(topics, axes=topics.axes * weight * unit)


def _fit_topics(texts: Vocabulary | Meanings, sample: pl.DataFrame) -> Topics:
    directions, is_blank = texts.encode(sample)
    centre = directions[~is_blank].mean(axis=0)
    offsets = directions[~is_blank] - centre
    axes = principal_axes(offsets, min(N_TOPICS, *offsets.shape)).T
    return Topics(texts, centre, axes / max((offsets @ axes[:, 0]).std(), 1e-6))


def _links(topics: np.ndarray, preparation: Preparation, values: np.ndarray) -> np.ndarray:
    """For each column, its features' greatest multiple correlation with the topics, if it is sizeable and no chance.

    Rows with the same text count once.
    """
    topics, rows = np.unique(topics.round(6), axis=0, return_index=True)
    n, width = topics.shape
    links = np.zeros(len(preparation.encoders))
    if n <= 2 * width + 2:
        return links
    basis = np.linalg.qr(topics - topics.mean(axis=0)).Q
    for place, encoder in enumerate(preparation.encoders):
        features = np.nan_to_num(encoder.encode(values[rows, place]))
        features -= features.mean(axis=0)
        shares = np.square(basis.T @ features).sum(axis=0) / np.maximum(np.square(features).sum(axis=0), 1e-12)
        share = min(shares.max(initial=0), 1)
        if betaincc(width / 2, (n - width - 1) / 2, share) * len(shares) * len(links) < FALSE_LINK_RATE:
            links[place] = np.sqrt(max(share - (1 - share) * width / (n - width - 1), 0))
    return links * (links >= MIN_LINK)
