"""The ways to prepare a table that compete. Dropping or reshaping columns has to beat leaving them alone."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.auto.copies import spare_copies
from covey.auto.spaces import TABLE_ROWS, Kind, View, derived_views, judged_rows
from covey.evaluation.choose_k import choose_k
from covey.segments.space import JUDGING_ROWS, Rows, Space
from covey.segments.texts import Topics
from covey.tables.columns.derived import find_derived, marks_rounds
from covey.tables.columns.preparation import ASKED, Preparation
from covey.tables.columns.relevance import Relevance, judge_columns
from covey.tables.encoders.date import DateEncoder
from covey.tables.frames import shuffled_rows

JUDGING_CELLS = 10_000_000
LIKE_SPREADS = 12.0
"""Numbers whose spreads are within this ratio may be in one unit, as coordinates are."""
MAX_BLOCKS_TESTED = 6
BLOCK_ROWS = 1500
UNLIKE_WEIGHTS = 0.97  # the cosine between two sets of squared weights


class Alternatives(NamedTuple):
    views: list[View]
    preparations: list[Preparation]
    """One for each view. A whitened or cosine view has the one that it is derived from."""
    features: list[np.ndarray]
    """The rows of each view, as its preparation gives them."""
    usual: int = 0
    """The view in which a continuum is divided."""
    is_tabular: bool = False
    """Whether the rows are records of several columns, and not points in a plane or vectors of many numbers."""
    may_stretch: bool = False


def without_derived(space: Space, table: pl.DataFrame) -> Space:
    """Leave out the columns that follow from others. Like those with no weight, they then make no row an outlier."""
    draft = space.preparation
    if not draft.weights.any():
        return space
    values = draft.read(table)
    counted = np.flatnonzero(draft.weights)
    values = values[shuffled_rows(values[:, counted], np.random.default_rng(0))[:JUDGING_ROWS]]
    names = [draft.names[place] for place in counted]
    places = {name: place for place, name in enumerate(table.columns)}
    lefts = np.array([places.get(name, 0) for name in names])
    sources = {} if draft.is_in_kilometres else find_derived(names, values[:, counted], draft.is_number[counted], lefts)
    is_free = ~draft.is_asked[counted]
    derived = {
        names[place]: Relevance(0.0, f"follows from {each}") for place, each in sources.items() if is_free[place]
    }
    for place, source in sources.items():
        derived |= _rounds(draft, values, counted[place], source)
    encoders = list(draft.encoders)
    for place, encoder in draft.numbers.items():
        if encoder.name in derived or not draft.weights[place]:
            encoders[place] = replace(encoder, fences=(-np.inf, np.inf))
    draft = replace(draft, encoders=tuple(encoders))
    if derived:
        draft = draft.reweighted(derived, values[~draft.are_extreme(values)])
    return replace(space, preparation=draft)


def _rounds(draft: Preparation, values: np.ndarray, label: int, source: str) -> dict[str, Relevance]:
    """A date whose bursts have names says when the rows were collected. Its gaps are the collector's, not theirs."""
    place = draft.names.index(source) if source in draft.names else label
    if not isinstance(draft.encoders[place], DateEncoder) or draft.is_asked[place] or draft.is_number[label]:
        return {}
    n_rounds = np.count_nonzero(np.isfinite(np.unique(values[:, label])))
    verdict = Relevance(0.0, f"says in which round of {draft.names[label]} a row was collected")
    return {source: verdict} if marks_rounds(values[:, place], int(n_rounds)) else {}


def alternatives_for(space: Space, rows: Rows) -> Alternatives:
    """The views of the first of these rows, which are in a random order."""
    draft = space.preparation
    rows = rows.take(np.flatnonzero(~spare_copies(rows.features[:JUDGING_ROWS])))
    if space.vocabulary is None and not draft.is_in_kilometres:
        return _table_views(draft, rows.values)
    is_tabular = isinstance(space.vocabulary, Topics)
    features = rows.features[: TABLE_ROWS if is_tabular else judged_rows(rows.features.shape[1])]
    views = [View("scaled" if is_tabular else "as given", features)]
    if space.metric == "cosine":
        views += [each for each in derived_views(features) if each.kind == "cosine"]
    return Alternatives(views, [draft] * len(views), [features] * len(views), is_tabular=is_tabular)


def _table_views(draft: Preparation, values: np.ndarray) -> Alternatives:
    counted = np.flatnonzero(draft.weights)
    n_rows = judged_rows(len(draft.owners)) if draft.is_number[counted].all() else TABLE_ROWS
    values = values[: min(JUDGING_ROWS, max(JUDGING_CELLS // len(draft.owners), n_rows))]
    fixed = set(compress(draft.names, draft.is_asked))
    is_weighted = bool(draft.weights[draft.is_asked].any())
    names = [draft.names[place] for place in counted]
    judgement = judge_columns(names, draft.scores(values)[:, counted], draft.is_number[counted])

    def with_weights(verdicts: dict[str, Relevance]) -> Preparation:
        return draft.reweighted({name: each for name, each in verdicts.items() if name not in fixed}, values)

    equal = with_weights(dict(zip(names, judgement.shares, strict=True)))
    by_relevance = dict(zip(names, judgement.relevances, strict=True))
    weighted = with_weights(by_relevance)
    found: list[tuple[Kind, Preparation]] = [("scaled", equal)]
    if _are_unlike(equal.weights, weighted.weights):
        found.append(("weighted", weighted))
    n_kept = np.count_nonzero(weighted.weights)
    usual = len(found) - 1 if n_kept >= max(len(counted) / 4, 2) else 0
    blocks = np.full(len(draft.names), -1)
    blocks[counted] = judgement.blocks
    if smooth := _smooth_blocks(weighted, blocks, values[:BLOCK_ROWS]):
        found.append(("weighted", with_weights(by_relevance | smooth)))
    if plain := _as_given(equal, values, may_keep_units=not is_weighted):
        found.append(("as given", plain))

    preparations = [each for _, each in found]
    features = [each.encode(values[:n_rows])[0] for each in preparations]
    views = [View(kind, each) for (kind, _), each in zip(found, features, strict=True)]
    # Whitening would undo the weights that the user gave.
    derived = derived_views(features[0]) if np.ptp(features[0], axis=0).any() and not is_weighted else []
    return Alternatives(
        views=views + derived,
        preparations=preparations + [equal] * len(derived),
        features=features + features[:1] * len(derived),
        usual=usual,
        is_tabular=n_rows == TABLE_ROWS,
        may_stretch=not is_weighted,
    )


def _are_unlike(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(first**2 @ second**2 < UNLIKE_WEIGHTS * np.linalg.norm(first**2) * np.linalg.norm(second**2))


def _as_given(equal: Preparation, values: np.ndarray, may_keep_units: bool) -> Preparation | None:
    """With no logarithms, and in proportion if the columns may share a unit. None if that changes little."""
    encoders = list(equal.encoders)
    used = {place: each for place, each in equal.numbers.items() if equal.weights[place]}
    for place, encoder in used.items():
        encoders[place] = encoder.without_logarithm(values[:, place])
    plain = replace(equal, encoders=tuple(encoders))
    spreads = np.array([plain.numbers[place].deviation for place in used])
    are_plain_numbers = len(used) == np.count_nonzero(equal.weights) and all(
        each.kind == "number" for each in used.values()
    )
    if may_keep_units and are_plain_numbers and 1.05 * spreads.min() < spreads.max() < LIKE_SPREADS * spreads.min():
        weights = zip(used.values(), (spreads / spreads.max()).tolist(), strict=True)
        verdicts = {each.name: Relevance(weight, "in proportion to the other columns") for each, weight in weights}
    elif any(each.knee for each in used.values()):
        reasons = {place: ASKED * bool(equal.is_asked[place]) for place in used}
        verdicts = {each.name: Relevance(float(equal.weights[place]), reasons[place]) for place, each in used.items()}
    else:
        return None
    return plain.reweighted(verdicts, values)


def _smooth_blocks(preparation: Preparation, blocks: np.ndarray, values: np.ndarray) -> dict[str, Relevance]:
    """Sets of columns that are related only to each other and show no clusters, while another set does.

    Height, arm span and shoe size go together without making groups, and would slice every real group in two.
    """
    counted = (preparation.weights > 0) & (blocks >= 0)
    sizes = np.bincount(blocks[counted], minlength=1)
    if not 2 <= np.count_nonzero(sizes) <= MAX_BLOCKS_TESTED or len(values) < 30:
        return {}
    features = preparation.encode(values)[0]
    owners = blocks[preparation.owners]
    smooth = [
        block
        for block in np.flatnonzero(sizes > 1)
        if not choose_k(features[:, owners == block], range(2, 10), random_state=0, n_jobs=1).clear
    ]
    rest = counted & ~np.isin(blocks, smooth)
    # A few columns that restate each other always fall into clumps, which is no reason to leave out many others.
    if not smooth or np.bincount(blocks[rest], minlength=1).max() < max(sizes[smooth].max() / 2, 1 + (rest.sum() < 3)):
        return {}
    verdict = Relevance(0.0, "unrelated to the columns that form groups")
    return {preparation.names[place]: verdict for place in np.flatnonzero(counted & ~rest)}
