"""How many segments, and the adjustments to the space that a first look at the clusters allows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

from covey.evaluation.choose_k import choose_k
from covey.evaluation.choosing import KChoice
from covey.evaluation.partition import Partition
from covey.kmeans.estimator import KMeans
from covey.segments.matching import stability
from covey.segments.space import Rows, Space
from covey.tables.columns.aggregates import GROUP_ROWS, safe_mean
from covey.tables.columns.covariance import Symmetric, inverse, of_covariance
from covey.tables.columns.preparation import Preparation
from covey.tables.columns.relevance import Relevance, has_valley

USUAL_MAX_SEGMENTS = 12
USUAL_MAX_TOPICS = 20
USEFUL_COUNTS = range(3, 9)
HUMP_COUNTS = range(2, 7)
SMALL_SHARE = 0.03
SMALL_SIZE = 8
MAX_BLOCKS_TESTED = 6
CHOOSING_ROWS = 5000
FEW_ROWS_A_SEGMENT = 30
SHRINKAGE = 0.5
DISTINCT = 0.5
"""The silhouette from which Kaufman and Rousseeuw call a structure reasonable."""
MAX_EXTRA = 5
FEW_ROWS = 1000
MIN_ELBOW = 1.55
VALLEY_SCORE = 3.0
MIN_SUPPORT = 0.2
COPY_SUPPORT = 0.9


class Choice(NamedTuple):
    k: int
    is_clear: bool
    """Whether gaps separate the clusters; otherwise they divide a continuum."""
    verdict: str
    """Why this k, in plain sentences."""
    evidence: KChoice | None

    def with_sample(self, n_sampled: int, n_rows: int) -> "Choice":
        """The same, with a verdict that says what comes from a sample, if anything does."""
        remark = (
            f" Sizes and outliers count all {n_rows:,} rows. The number of segments and their names, profiles, rules "
            f"and stability come from a random sample of {n_sampled:,}."
        )
        return self._replace(verdict=self.verdict + remark * (n_sampled < n_rows))


def _labels(features: np.ndarray, centres: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
    return KMeans(len(centres), init=centres, **settings).fit(features).labels_


def choose_segments(
    space: Space, rows: Rows, ks: Sequence[int] | None, may_adjust: bool, seed: int, n_jobs: int | None
) -> tuple[Space, Choice]:
    """Choose among `ks` or a usual range. The `rows` are in a random order.

    With `may_adjust`, the space that is returned is refined by the clusters.
    """
    rng = np.random.default_rng(seed)
    n = len(rows.features)
    if n <= (ks[0] if ks else 2):
        return space, Choice(ks[0] if ks else 1, False, "The rows are too few to show groups.", None)
    rows = rows.take(slice(CHOOSING_ROWS))
    usual = range(2, min(USUAL_MAX_SEGMENTS if space.vocabulary is None else USUAL_MAX_TOPICS, max(n // 5, 3)) + 1)
    settings: dict[str, Any] = {"metric": space.metric, "random_state": seed, "n_jobs": n_jobs}
    preparation = space.preparation
    features = rows.features
    may_adjust = may_adjust and space.vocabulary is None and not preparation.is_in_kilometres

    if may_adjust and (smooth := _smooth_blocks(preparation, features, usual, settings)):
        preparation = preparation.reweighted(smooth, rows.values)
        features = preparation.encode(rows.values)[0]
    tried = usual if ks is None else ks
    evidence = choose_k(features, tried, **settings)
    if are_unrelated := _are_unrelated_categories(preparation):
        evidence = replace(evidence, k=1, clear=False)
    if may_adjust and evidence.clear and not preparation.is_in_kilometres:
        mixing = _rounding(
            features,
            _labels(features, evidence.centres_for(finest_clear_cut(evidence, features, preparation)), settings),
        )
        rounded = choose_k(features @ mixing, tried, **settings)
        if rounded.clear:
            preparation = replace(preparation, mixing=mixing)
            features = features @ mixing
            evidence = rounded

    k = (
        finest_clear_cut(evidence, features, preparation)
        if evidence.clear
        else _useful_cut(features, evidence, ks is None, settings, rng)
    )
    if not evidence.clear and not are_unrelated and _has_gaps(evidence, k):
        evidence = replace(evidence, k=k, best_cut=k, clear=True)
    evidence = replace(evidence, centres=[_safe_centres(features, centres) for centres in evidence.centres])
    choice = Choice(k, evidence.clear, _verdict(k, evidence, was_given=len(tried) == 1 and ks is not None), evidence)
    return replace(space, preparation=preparation), choice


def _safe_centres(features: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The centre of a cluster of one row is that row, and the evidence is saved with the model."""
    labels = nearest_centres(features, centres)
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


def _are_unrelated_categories(preparation: Preparation) -> bool:
    """Their rows pile up on every combination of levels, with gaps between that mean nothing."""
    blocks = preparation.blocks[preparation.weights > 0]
    return not preparation.weights[preparation.is_number].any() and len(set(blocks)) == len(blocks) > 1


def _smooth_blocks(
    preparation: Preparation, features: np.ndarray, ks: Sequence[int], settings: dict[str, Any]
) -> dict[str, Relevance]:
    """Sets of columns that are related only to each other and show no clusters, while another set does.

    Height, arm span and shoe size go together without making groups, and would slice every real group in two.
    """
    counted = preparation.weights > 0
    sizes = np.bincount(preparation.blocks[counted])
    if not 2 <= np.count_nonzero(sizes) <= MAX_BLOCKS_TESTED:
        return {}
    owners = preparation.blocks[preparation.owners]
    smooth = [
        block
        for block in np.flatnonzero(sizes)
        if sizes[block] > 1 and not choose_k(features[:, owners == block], ks, **settings).clear
    ]
    rest = counted & ~np.isin(preparation.blocks, smooth)
    # Categories always fall into clumps, so two or three of them are no reason to leave out the numbers.
    if not rest[preparation.is_number].any() and rest.sum() < 4:
        return {}
    verdict = Relevance(0.0, "unrelated to the columns that form groups")
    return {preparation.names[place]: verdict for place in np.flatnonzero(counted & ~rest)}


def _rounding(features: np.ndarray, labels: np.ndarray) -> Symmetric:
    """Shrink the directions in which rows vary within their clusters, as k-means expects round ones."""
    partition = Partition(labels)
    residuals = features - partition.means(features)[partition.labels]

    def shrink(spreads: np.ndarray) -> np.ndarray:
        if spreads.mean() < 1e-12:
            return np.ones(len(spreads))
        return 1 / np.sqrt(np.maximum(spreads, 0) / spreads.mean() + SHRINKAGE)

    return of_covariance(residuals, shrink)


def _useful_cut(
    features: np.ndarray, evidence: KChoice, prefer_few: bool, settings: dict[str, Any], rng: np.random.Generator
) -> int:
    """The cut of a continuum that recurs on other rows, is easy to tell apart, and says the most."""
    candidates = evidence.candidates
    if prefer_few and len(features) >= USEFUL_COUNTS[0] * SMALL_SIZE:
        candidates = [each for each in candidates if each["k"] in USEFUL_COUNTS or _is_nearly_clear(each)] or candidates
    candidates = candidates[: len(USEFUL_COUNTS)]
    if len(candidates) < 2:
        return candidates[0]["k"] if candidates else 1

    def merit(candidate: dict[str, Any]) -> float:
        k = candidate["k"]
        labels = _labels(features, evidence.centres_for(k), settings)
        n_rows = min(len(labels) // 2, 1000)
        if len(np.unique(features[: 20 * k], axis=0)) < 2 * k or n_rows < 2 * k:
            steadiness = 0.0
        else:
            again = KMeans(k, **settings)
            steadiness = stability(labels, lambda rows: again.fit(features[rows]).labels_, n_rows, 4, rng).mean()
        n_small = np.count_nonzero(np.bincount(labels) < max(SMALL_SHARE * len(labels), SMALL_SIZE))
        sharpness = 0.25 * np.log(max(candidate["elbow"], 1))
        return float(
            0.5 * steadiness + candidate["silhouette"] + 0.5 * candidate["explained"] + sharpness - 0.1 * n_small
        )

    return int(max(candidates, key=merit)["k"])


def _has_gaps(evidence: KChoice, k: int) -> bool:
    """Whether this cut is clear, though the one that scores best is not. The verdict is on the cut that is used."""
    return any(each["k"] == k and each["clear"] and each["silhouette"] > DISTINCT for each in evidence.candidates)


def _is_nearly_clear(candidate: dict[str, Any]) -> bool:
    return candidate["elbow"] > 2 and (candidate["k"] > 2 or (candidate["valley"] or 0) > 1.5)


def _verdict(k: int, evidence: KChoice, was_given: bool) -> str:
    if k == 1:
        return "You asked for one segment." if was_given else "The rows are too few or too alike to divide."
    asked = f"You asked for {k} segments. " if was_given else ""
    if not evidence.clear:
        return (
            f"{asked}The table shows no clear gaps, so these {k} segments divide a continuum: "
            "they are a useful cut, not natural groups."
            + " With so few rows, real gaps could go unseen."
            * (evidence.n_rows < FEW_ROWS_A_SEGMENT * k)
        )
    if was_given:
        return f"You asked for {k} segments, so no other number was tried. The table has natural groups."
    others = [str(candidate["k"]) for candidate in evidence.candidates if candidate["k"] != k][:2]
    runners_up = f" The next best numbers were {' and '.join(others)}." if len(others) == 2 else ""
    return f"The table has natural groups, and {k} segments fit them best.{runners_up}"


def finest_clear_cut(evidence: KChoice, features: np.ndarray, preparation: Preparation) -> int:
    """The largest k, from the best cut up, whose every further split is real."""
    if not preparation.weights[preparation.is_number].any():
        return evidence.best_cut
    plain = features if preparation.mixing is None else features @ inverse(preparation.mixing)
    # A few rows cannot show a deep valley, so a sharp elbow counts for half of one.
    is_few = evidence.n_rows < FEW_ROWS
    elbows = [each["k"] for each in evidence.candidates[:3] if is_few and each["elbow"] > MIN_ELBOW]
    coarse = evidence.centres_for(evidence.best_cut)
    for k in evidence.ks[(evidence.ks > evidence.best_cut) & (evidence.ks <= evidence.best_cut + MAX_EXTRA)][::-1]:
        centres = evidence.centres_for(k)
        labels = nearest_centres(features, centres)
        families = nearest_centres(centres, coarse)
        siblings = cdist(centres, centres) * (families[:, None] == families)
        pairs = zip(*minimum_spanning_tree(csr_array(siblings)).nonzero(), strict=True)
        groups = [(np.flatnonzero(labels == a), np.flatnonzero(labels == b)) for a, b in pairs]
        depth = VALLEY_SCORE / 2 if k in elbows else VALLEY_SCORE
        is_apart = all(_are_apart(features[a], features[b], depth) for a, b in groups)
        if is_apart and all(_is_supported(plain[a], plain[b], preparation) for a, b in groups):
            return int(k)
    return evidence.best_cut


def nearest_centres(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return (np.square(centres).sum(axis=1) - 2 * rows @ centres.T).argmin(axis=1)


def _are_apart(first: np.ndarray, second: np.ndarray, depth: float) -> bool:
    """Whether the rows thin out along the line between the two means."""
    if min(len(first), len(second)) < 2:
        return False
    axis = first.mean(axis=0) - second.mean(axis=0)
    along = [first @ axis, second @ axis]
    spread = max(np.concatenate([each - each.mean() for each in along]).std(), axis @ axis / 10)
    return has_valley(np.concatenate(along) / (2 * spread), depth)


def _is_supported(first: np.ndarray, second: np.ndarray, preparation: Preparation) -> bool:
    """Whether other columns agree with the one that differs most. One alone, such as a yes or no, splits any group."""
    axis = first.mean(axis=0) - second.mean(axis=0)
    owners = preparation.owners
    if np.square(axis[preparation.is_number[owners]]).sum() <= axis @ axis / 2:
        return False  # Categories leave gaps everywhere, so only numbers can show one.
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    votes = np.add.reduceat(np.concatenate([first, second]) * axis, starts, axis=1)
    votes -= votes.mean(axis=0)
    leader = votes[:, np.add.reduceat(axis**2, starts).argmax()]

    def correlation(others: np.ndarray) -> np.ndarray:
        return leader @ others / np.maximum(np.linalg.norm(leader) * np.linalg.norm(others, axis=0), 1e-300)

    rest = votes[:, correlation(votes) < COPY_SUPPORT].sum(axis=1)
    return bool(correlation(rest) > max(MIN_SUPPORT, 4 / np.sqrt(len(votes))))
