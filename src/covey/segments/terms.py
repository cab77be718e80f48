"""The words that set a segment's texts apart, among those that may be shown."""

import numpy as np
import polars as pl

from covey.segments.documents import joined_texts, words_in
from covey.segments.personal_words import personal_words
from covey.segments.traits import MIN_STRENGTH, MOST, Trait
from covey.tables.columns import lexicon
from covey.tables.columns.aggregates import GROUP_ROWS, MIN_ROWS_TO_DESCRIBE
from covey.tables.columns.roles import Column
from covey.tables.names import listed

N_TERMS = 8
MIN_SHARE = 0.04
OPENING = "mentions "
MAX_ALTERNATIVES = 4
MIN_ADDED_SHARE = 0.07
"""Of a segment's texts, by each further word of a name. Any rare words would make up a majority in the end."""
Mentions = dict[str, np.ndarray]
"""For each term, the strongest first, whether each row has it."""
_FILLERS = """don doesn didn isn wasn aren weren won wouldn couldn shouldn haven hasn ve ll im ive dont didnt doesnt
just really actually absolutely definitely pretty quite did does doing got getting going like lot lots thing things
far st nd rd th"""
"""Beside the stop words: halves of contractions and of ordinals, and words that fit any topic."""


def top_terms(
    table: pl.DataFrame, texts: tuple[str, ...], columns: tuple[Column, ...], groups: np.ndarray, n_groups: int
) -> list[Mentions]:
    """For each group, the terms of the columns `texts` that are common in it and rare outside it."""
    words = words_in(table, texts).unique(maintain_order=True)
    words = words.filter(pl.col("word").is_in(_showable(table, texts, columns, words).implode()))
    counts = words.with_columns(group=groups[words["row"].to_numpy()]).group_by("group", "word").len()
    sizes = pl.Series("group", groups).value_counts(name="size")
    inside = pl.col("len") / pl.col("size")
    outside = (pl.col("len").sum().over("word") - pl.col("len") + 1) / (table.height - pl.col("size") + 2)
    scored = counts.join(sizes, on="group").with_columns(score=inside * (inside / outside).log())
    scored = scored.filter(pl.col("len") >= MIN_ROWS_TO_DESCRIBE, pl.col("score") > 0, inside >= MIN_SHARE)
    best = scored.sort("score", "word", descending=[True, False]).group_by("group").agg(pl.col("word").head(N_TERMS))
    terms = dict(best.iter_rows())
    used = words.filter(pl.col("word").is_in([term for own in terms.values() for term in own]))
    mentions = {}
    for (term,), rows in used.group_by("word"):
        mentions[term] = np.zeros(table.height, bool)
        mentions[term][rows["row"].to_numpy()] = True
    return [{term: mentions[term] for term in terms.get(group, ())} for group in range(n_groups)]


def _showable(
    table: pl.DataFrame, texts: tuple[str, ...], columns: tuple[Column, ...], words: pl.DataFrame
) -> pl.Series:
    """No name, and no word from an identifier. A word that is a whole cell must be everyday, and in other texts too."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    hidden = set(ENGLISH_STOP_WORDS).union(_FILLERS.split(), *personal_words(joined_texts(table, texts)))
    in_longer = words.filter(pl.len().over("row") > 1).filter(pl.len().over("word") >= GROUP_ROWS)["word"]
    common = set(in_longer.unique())
    for column in columns:
        if column.role == "identifier":
            hidden.update(words_in(table, (column.name,))["word"].unique())
        elif column.role == "free text":
            alone = words_in(table, (column.name,)).filter(pl.len().over("row") == 1)["word"].unique()
            hidden.update(word for word in alone if not (word in common and lexicon.is_everyday(word)))
    distinct = words["word"].unique()
    return distinct.filter(~distinct.is_in(list(hidden)))


def term_traits(mentions: Mentions, is_inside: np.ndarray) -> list[Trait]:
    """The terms that most of a segment's texts have; failing that, a few of which most have one."""

    def trait(terms: list[str]) -> Trait:
        holds = np.any([mentions[term] for term in terms], axis=0)
        strength = holds[is_inside].mean() - holds[~is_inside].sum() / max(np.count_nonzero(~is_inside), 1)
        return Trait(OPENING + listed([f"“{term}”" for term in terms], "or"), "", float(strength), holds)

    def share(terms: list[str]) -> float:
        return float(trait(terms).holds[is_inside].mean()) if terms else 0.0

    terms = without_forms(list(mentions))
    traits = [trait([term]) for term in terms if share([term]) >= MOST]
    if not traits:
        some: list[str] = []
        for term in terms:
            is_short = len(some) < MAX_ALTERNATIVES and share(some) < MOST
            some += [term] * (is_short and share([*some, term]) >= share(some) + MIN_ADDED_SHARE)
        traits = [trait(some)] if share(some) > 0.5 else []
    return [each for each in traits if each.strength >= MIN_STRENGTH]


def without_forms(terms: list[str]) -> list[str]:
    """Of "work", "works" and "working", the first to come."""
    kept: list[str] = []
    for term in terms:
        stems = (max(min(len(term), len(other)) - 1, 4) for other in kept)
        if not any(term[:stem] == other[:stem] for other, stem in zip(kept, stems, strict=True)):
            kept.append(term)
    return kept
