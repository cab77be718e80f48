"""Choosing the space and the number of segments, and whether they are natural groups or a useful cut."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from covey.auto.candidates import FAMILIES, MAX_K
from covey.auto.contest import MIN_ACCURACY, MIN_ROWS, Candidate, Contest, Rated
from covey.auto.labelling import rounding
from covey.auto.spaces import DERIVED_KINDS
from covey.evaluation.choose_k import choose_k
from covey.evaluation.choosing import KChoice
from covey.lloyd.nearest import nearest_labels
from covey.methods import METHODS, Method
from covey.segments.cuts import SMALL_SHARE, USEFUL_COUNTS, hides_finer_cuts, useful_cut
from covey.segments.space import Rows, Space
from covey.segments.views import Alternatives, alternatives_for
from covey.tables.columns.aggregates import GROUP_ROWS, safe_mean

USUAL_MAX_SEGMENTS = 12
MAX_TOPICS = 20
HUMP_COUNTS = range(2, 7)
CHOOSING_ROWS = 5000
EVIDENCE_ROWS = 2000
FEW_ROWS_A_SEGMENT = 30
SHRINKAGE = 0.5
MIN_LEAD = 0.1
"""An uncertain answer must score this much more than k-means to be worth explaining."""
MIN_UNCERTAIN = 0.4
_MIXTURES = "tied Gaussian mixture", "Gaussian mixture"


class Choice(NamedTuple):
    k: int
    is_clear: bool
    """Whether the segments are natural groups."""
    verdict: str
    """What was chosen and why, in plain sentences."""
    evidence: KChoice | None
    """How well k-means divides the chosen space, for each k."""
    candidates: tuple[Candidate, ...] = ()
    """The answer, the runners-up and any failures."""

    def with_sample(self, n_sampled: int, n_rows: int) -> "Choice":
        """The same, with a verdict that says what comes from a sample, if anything does."""
        remark = (
            f" Sizes and outliers count all {n_rows:,} rows. The number of segments and their names, profiles, rules "
            f"and stability come from a random sample of {n_sampled:,}."
        )
        return self._replace(verdict=self.verdict + remark * (n_sampled < n_rows))


class Plan(NamedTuple):
    """How to cluster the sample."""

    space: Space
    k: int
    contest: Contest | None = None
    """None if the rows are too few or too alike."""
    winner: Rated | None = None
    """The candidate whose clusters are the segments. None if the method has still to find them."""
    view: int = 0
    evidence: KChoice | None = None


def plan_segments(space: Space, rows: Rows, ks: Sequence[int] | None, method: Method, n_threads: int) -> Plan:
    """Choose among `ks`, or any number. The `rows` are in a random order.

    Once k is known, nothing depends on whether it was given or chosen.
    """
    if len(rows.features) < MIN_ROWS or not np.ptp(rows.features[:CHOOSING_ROWS], axis=0).any():
        is_varied = len(np.unique(rows.features[:MIN_ROWS], axis=0)) > 2
        return Plan(space, ks[0] if ks else 1 + is_varied)
    alternatives = alternatives_for(space, rows)
    contest = Contest(alternatives.views, n_threads)
    k = ks[0] if ks and len(ks) == 1 else _count(space, alternatives, contest, ks, method, n_threads)
    winner = _winner(alternatives, contest, k, n_threads)
    view = winner.entry.view if winner else alternatives.usual
    preparation = alternatives.preparations[view]
    features = alternatives.features[view]
    is_plain = winner is None or (winner.entry.method == "k-means" and contest.views[view].kind not in DERIVED_KINDS)
    is_named = method is not METHODS["auto"]
    if is_named and winner and winner.entry.family in _MIXTURES and alternatives.may_stretch and not method.has_noise:
        preparation = replace(preparation, mixing=rounding(features, winner.entry.labels, SHRINKAGE))
        features = features @ preparation.mixing
    if is_plain or is_named:
        winner = None
    evidence = _evidence(features[:EVIDENCE_ROWS], ks, k, space.metric, n_threads)
    return Plan(replace(space, preparation=preparation), k, contest, winner, view, evidence)


def _count(
    space: Space, alternatives: Alternatives, contest: Contest, ks: Sequence[int] | None, method: Method, n_threads: int
) -> int:
    """The judge's k if it can be trusted and used, and otherwise that of a useful cut."""
    allowed = ks or range((MAX_K if space.vocabulary is None else MAX_TOPICS) + 1)
    families = ("k-means", *_MIXTURES) if method.has_centres else FAMILIES
    best = contest.best_among(allowed, families) if contest.has_groups else None
    features = alternatives.features[alternatives.usual]
    useful = [k for k in ks or () if k > 1] or USEFUL_COUNTS
    if best is None:
        return useful_cut(features, useful, n_threads)
    k = best.entry.k
    if not alternatives.is_tabular:
        return k
    if ks is None and k == 2 and hides_finer_cuts(features, best.entry.labels):
        return useful_cut(features, useful, n_threads)
    return k if best.accuracy >= MIN_ACCURACY or k == 2 else useful_cut(features, useful, n_threads)


def _winner(alternatives: Alternatives, contest: Contest, k: int, n_threads: int) -> Rated | None:
    """None if k-means in the usual view is about as good, as it is steady and the easiest to explain."""
    best = contest.best_with(k) if k > 1 and contest.has_groups else None
    if best is None or best.accuracy >= MIN_ACCURACY or not alternatives.is_tabular:
        return best
    plain = (each for each in contest.rated_with(k) if each.entry.family == "k-means")
    usual = max((each.accuracy for each in plain if each.entry.view == alternatives.usual), default=0.0)
    has_splinters = np.bincount(best.entry.labels).min() < SMALL_SHARE * len(best.entry.labels)
    return best if best.accuracy >= max(usual + MIN_LEAD, MIN_UNCERTAIN) and not has_splinters else None


def _evidence(features: np.ndarray, ks: Sequence[int] | None, k: int, metric: str, n_threads: int) -> KChoice | None:
    tried = ks or sorted({*range(2, min(USUAL_MAX_SEGMENTS, max(len(features) // 5, 3)) + 1), k})
    if len(features) <= tried[0]:
        return None
    evidence = choose_k(features, tried, metric=metric, random_state=0, n_jobs=n_threads)
    return replace(evidence, centres=[_safe_centres(features, centres) for centres in evidence.centres])


def _safe_centres(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The centre of a cluster of one row is that row, and the evidence is saved with the model."""
    labels = nearest_labels(features, centres, 1)
    sizes = np.bincount(labels, minlength=len(centres))
    centres = centres.copy()
    for label in np.flatnonzero(sizes < GROUP_ROWS):
        centres[label] = safe_mean(centres[label, None], features)
    return centres


def with_valleys(space: Space, rows: Rows, seed: int, n_jobs: int | None) -> Space:
    """Find where to cut each number into categories, so that no cut goes through one of its humps."""
    preparation = space.preparation
    valleys = []
    sample = preparation.scores(rows.values[:CHOOSING_ROWS])
    for scores, weight in zip(sample.T, preparation.weights * preparation.is_number, strict=True):
        scores = scores[np.isfinite(scores), None]
        centres = np.empty(0)
        if weight and len(np.unique(scores)) >= FEW_ROWS_A_SEGMENT:
            evidence = choose_k(scores, HUMP_COUNTS, random_state=seed, n_jobs=n_jobs)
            centres = np.sort(evidence.centres_for(evidence.k)[:, 0]) if evidence.clear else centres
        valleys.append(tuple(((centres[1:] + centres[:-1]) / 2).tolist()))
    return replace(space, valleys=tuple(valleys))
