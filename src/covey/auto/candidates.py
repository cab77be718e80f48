"""Candidate clusterings of a sample: a few levels from each family of methods, or one for a given k."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np
from scipy.spatial.distance import cdist

from covey.auto.gaussians import Fit, Gaussians
from covey.auto.kernels import Splits
from covey.auto.sample import Sample, cut_tree
from covey.evaluation.choosing import default_ks, elbow
from covey.evaluation.partition import Partition
from covey.evaluation.sweep import Cut, sweep
from covey.graph.parts import contracted
from covey.leiden.driver import leiden
from covey.leiden.rounds import Rounds, without_gaps
from covey.lloyd.loop import lloyd
from covey.lloyd.memory import MemorySource

MAX_K = 200
"""No more clusters are looked for, unless they are asked for."""
_FEW = 6  # clusters: k-means and the mixtures offer every number up to this
_MANY_DIMENSIONS = 4.5
_DIFFUSION_STEPS = 8
_FAINT_LINK = 0.05
_FADING = 3


class Search:
    """A sample, and the work on it that several families share."""

    def __init__(self, sample: Sample, is_brief: bool) -> None:
        """A brief search looks for few clusters."""
        self.sample = sample
        self.is_brief = is_brief
        self.gaussians = Gaussians(sample.X)
        self._source = MemorySource(sample.X)
        self._mixtures: dict[tuple[int, str], Fit] = {}

    @cached_property
    def cuts(self) -> dict[int, Cut]:
        """K-means for each k from 1 up."""
        rng = np.random.default_rng(0)
        n = len(self.sample.X)
        most = min(_FEW + 2, n // 3) if self.is_brief else default_ks(self._source, rng, always_tried=12)[-1]
        return sweep(self._source, 1, min(most + 2, n), rng, lambda share: None)

    @cached_property
    def elbows(self) -> list[int]:
        """The numbers of clusters, from the sharpest elbow in the cost down."""
        return sorted(range(2, max(max(self.cuts) - 1, 3)), key=lambda k: -elbow(self.cuts, k))

    def kmeans(self, k: int) -> np.ndarray:
        cuts = self.cuts if k in self.cuts else sweep(self._source, k, k, np.random.default_rng(0), lambda share: None)
        return without_gaps(cuts[k].labels)

    def mixture(self, k: int, covariance_type: str) -> Fit:
        if (k, covariance_type) not in self._mixtures:
            self._mixtures[k, covariance_type] = self.gaussians.fit(self.kmeans(k), covariance_type, iterate=True)
        return self._mixtures[k, covariance_type]

    def bics(self, covariance_type: str) -> dict[int, float]:
        """Of mixtures from k-means' clusters, for rising k until the BIC (Schwarz, 1978) stops improving."""
        bics: dict[int, float] = {}
        for k in sorted(self.elbows):
            best = max(bics, key=bics.__getitem__, default=k)
            if k <= min(best + 2, 2 * _FEW) or k == self.elbows[0]:
                bics[k] = self.mixture(k, covariance_type).bic
        return bics

    @cached_property
    def communities(self) -> list[np.ndarray]:
        """Those of the neighbour graph, at resolutions from fine to coarse."""
        rng = np.random.default_rng(0)
        rounds = Rounds(self.sample.graph, 1.0)
        is_wide = self.sample.dimension > _MANY_DIMENSIONS
        found = []
        for resolution in (8, 4, 2, 1.2, 0.8, 0.5, 0.3, 0.15) if is_wide else (2, 0.7, 0.25):
            rounds.penalty = resolution / rounds.total
            found.append(rounds.run(rounds.network, None, (2.0, 1.0, 1.0), rng).labels)
        return found

    @cached_property
    def diffused(self) -> MemorySource:
        """Each row as a mean over its part of the graph."""
        walk = self.sample.graph / self.sample.graph.sum(axis=1)[:, None]
        X = self.sample.X
        for _ in range(_DIFFUSION_STEPS):
            X = walk @ X
        return MemorySource(X)


Family = Callable[[Search, int | None], Iterator[np.ndarray]]


def _kmeans(search: Search, k: int | None) -> Iterator[np.ndarray]:
    for count in [k] if k else dict.fromkeys(search.elbows[:3] + sorted(search.elbows)[: _FEW - 1]):
        yield search.kmeans(count)


def _mixtures(covariance_type: str, search: Search, k: int | None) -> Iterator[np.ndarray]:
    bics = search.bics(covariance_type)
    ranked = sorted(bics, key=lambda count: -bics[count])
    for count in [k] if k else dict.fromkeys(ranked[:2] + search.elbows[:1] + sorted(bics)[:3]):
        yield search.mixture(count, covariance_type).labels


def _levels(strengths: np.ndarray, count: int, k: int | None) -> list[int]:
    """`strengths[i]` is that of the split which makes i + 2 clusters. A level is where the next is much weaker."""
    if k:
        return [k] if k - 2 < len(strengths) else []
    padded = np.r_[strengths, strengths[-1:] / 1.2][:MAX_K]
    return (np.argsort(padded[1:] / padded[:-1], kind="stable")[:count] + 2).tolist()


def _cuts(splits: Splits, strengths: np.ndarray, min_size: float, count: int, k: int | None) -> Iterator[np.ndarray]:
    edges = np.flatnonzero((splits.sizes >= min_size) & (strengths > 0))
    edges = edges[np.argsort(-strengths[edges], kind="stable")]
    for level in _levels(strengths[edges], count, k):
        yield cut_tree(splits, edges[: level - 1])


def _modes(search: Search, k: int | None) -> Iterator[np.ndarray]:
    """Peaks of the density, by prominence (Chazal et al., 2013) and by excess mass (Stuetzle and Nugent, 2010)."""
    splits = search.sample.mode_splits
    floor = 0.3 / search.sample.dimension
    yield from _cuts(splits, splits.depths + floor, 3, 3, k)
    yield from _cuts(splits, splits.masses + 10 * floor, 3, 3, k)


def _dense_regions(search: Search, k: int | None) -> Iterator[np.ndarray]:
    """Splits of HDBSCAN's tree, by the excess mass of their lesser side and by their height."""
    splits = search.sample.density_splits
    yield from _cuts(splits, splits.masses + 3 / search.sample.dimension, 4, 4, k)
    yield from _cuts(splits, np.exp(splits.heights), max(len(splits.sizes) / 100, 6), 2, k)


def _gaps(search: Search, k: int | None) -> Iterator[np.ndarray]:
    """Single linkage that makes no small clusters."""
    splits = search.sample.gap_splits
    n = len(splits.sizes)
    yield from _cuts(splits, np.exp(splits.heights), max(n / 200, min(n / 10, 5)), 2, k)
    yield from _cuts(splits, np.exp(splits.heights), max(n / 30, 8), 2, k)
    yield from _cuts(splits, splits.masses + 3 / search.sample.dimension, 5, 3, k)


def _communities(search: Search, k: int | None) -> Iterator[np.ndarray]:
    if k is None:
        yield from search.communities
    else:
        yield leiden(search.sample.graph, n_clusters=k, effort=0.5).labels


def _merged_communities(search: Search, k: int | None) -> Iterator[np.ndarray]:
    """Fine communities, merged from the most tightly linked (Bonald et al., 2018)."""
    fine = next((each for each in search.communities if each.max() < MAX_K), search.communities[-1])
    links = contracted(search.sample.graph, fine).toarray()
    if len(links) < 2:
        return
    links += _faint_links(Partition(fine).means(search.sample.X))
    for size_of in np.multiply, np.minimum:
        levels, costs = _agglomerate(links, size_of)
        for level in _levels(np.minimum.accumulate(costs), 3, k):
            yield levels[level - 2][fine]


def _faint_links(means: np.ndarray) -> np.ndarray:
    """Between any two communities, so that of those with no edge between them the nearest merge first."""
    squares = cdist(means, means, "sqeuclidean")
    usual = np.median(np.sort(squares, axis=1)[:, 1]) + 1e-12
    return _FAINT_LINK * (usual / np.maximum(squares, usual)) ** _FADING


def _agglomerate(links: np.ndarray, size_of: np.ufunc) -> tuple[list[np.ndarray], np.ndarray]:
    """The vertices' labels for 2 clusters and up, and what merging each of those levels costs."""
    links = links.copy()
    volumes = links.sum(axis=1)
    labels = np.arange(len(links))
    is_open = np.triu(np.ones(links.shape, bool), 1)
    levels = []
    costs = []
    for _ in range(len(links) - 1):
        tightness = links / size_of.outer(volumes, volumes) * is_open
        a, b = np.unravel_index(tightness.argmax(), tightness.shape)
        levels.append(labels)
        costs.append(1 / tightness[a, b])
        labels = np.where(labels == b, a, labels)
        links[a] += links[b]
        links[:, a] += links[:, b]
        volumes[a] += volumes[b]
        is_open[b] = False
        is_open[:, b] = False
    return levels[::-1], np.array(costs[::-1])


def _diffused_kmeans(search: Search, k: int | None) -> Iterator[np.ndarray]:
    """K-means on rows that are smoothed along the graph, which removes much of the noise of many features."""
    if search.sample.dimension <= _MANY_DIMENSIONS:
        return
    source = search.diffused
    for start in [*_kmeans(search, k), *([] if k else search.communities[:5])]:
        run = source.open(Partition(start).means(source.X))
        lloyd(run, 20, 1e-4 * source.spread)
        yield run.labels


FAMILIES: dict[str, Family] = {
    "k-means": _kmeans,
    "tied Gaussian mixture": partial(_mixtures, "tied"),
    "Gaussian mixture": partial(_mixtures, "full"),
    "density peaks": _modes,
    "dense regions": _dense_regions,
    "single linkage": _gaps,
    "Leiden": _communities,
    "merged communities": _merged_communities,
    "diffused k-means": _diffused_kmeans,
}
"""From the easiest to explain."""
BRIEF_FAMILIES = tuple(FAMILIES)[:3]
