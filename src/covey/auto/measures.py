"""What is measured of a candidate. No measure depends on the units, and each is about 1 in size."""

import math
from functools import cached_property

import numpy as np
from scipy.special import digamma, gammaln

from covey.auto.candidates import Search
from covey.auto.gaussians import Fit
from covey.auto.kernels import Borders, count_shared_pairs, sum_borders, sum_margins
from covey.auto.spaces import standardised
from covey.evaluation.choosing import elbow
from covey.evaluation.partition import Partition

_N_NEAR = 5
_FEW_VALUES = 12
_AGREEMENT_ROWS = 1500

Measures = dict[str, float]


def _summary(name: str, values: np.ndarray, shares: np.ndarray) -> Measures:
    """Of a value for each cluster."""
    return {f"least {name}": values.min(), f"mean {name}": values @ shares, f"most {name}": values.max()}


class Gauge:
    """Measures the candidates of one view."""

    def __init__(self, search: Search, features: np.ndarray) -> None:
        """`features` are the view's, before they were smoothed and turned."""
        self._columns = standardised(features)
        self._variances = self._columns.var(axis=0)
        self._is_stepped = (np.diff(np.sort(features[:500], axis=0), axis=0) != 0).sum(axis=0) < _FEW_VALUES
        self._search = search
        self._sample = search.sample
        self._known: dict[bytes, Measures] = {}

    @cached_property
    def _one(self) -> Fit:
        return self._search.gaussians.fit(np.zeros(len(self._sample.X), np.int32), "tied", iterate=False)

    def measure(self, labels: np.ndarray) -> Measures:
        """The labels are from 0 in the order of their first rows, and there are at least two clusters."""
        if (key := labels.tobytes()) not in self._known:
            partition = Partition(labels)
            shares = partition.sizes / len(labels)
            self._known[key] = (
                self._of_view
                | _sizes(partition, shares)
                | self._borders(partition, shares)
                | self._splits_left(labels)
                | self._compactness(partition, shares)
                | self._likelihoods(partition, shares)
                | self._support(partition, shares)
            )
        return self._known[key]

    @cached_property
    def _of_view(self) -> Measures:
        sample = self._sample
        n, d = sample.X.shape
        variances = sample.X.var(axis=0)
        densities = sample.radii(24) * sample.dimension
        lengths = np.square(sample.X).sum(axis=1)
        hubs = np.bincount(sample.indices.ravel(), minlength=n)
        return {
            "rows": math.log(n),
            "features": math.log(d),
            "dimension": math.log(sample.dimension),
            "linear dimension": -math.log(variances @ variances),
            "first axis": variances.max(),
            "range of density": math.log(densities.std() + 0.05),
            "evenness": math.log((sample.lengths[:, 0] - sample.radii(8)).std() * sample.dimension + 0.02),
            "tails": math.log(lengths.mean() / np.median(lengths) + 1e-9),
            "hubs": hubs.std() / hubs.mean(),
            "skew": math.asinh(np.mean(sample.X[:, 0] ** 3) ** 2 / variances[0] ** 3),
        }

    def _borders(self, partition: Partition, shares: np.ndarray) -> Measures:
        """How few edges of the neighbour graph leave each cluster, and how far the density falls where they do."""
        sample = self._sample
        labels = partition.labels
        width = sample.indices.shape[1]
        measures: Measures = {}
        for name, radii in ("smooth", sample.smooth_radii), ("sharp", sample.sharp_radii):
            borders = Borders(*np.zeros((6, partition.k)))
            inside = np.bincount(labels, radii) / partition.sizes
            borders.saddles[:] = inside.max() + 3 / sample.dimension
            sum_borders(labels, sample.indices, sample.lengths, radii, _N_NEAR, borders)
            outside = (borders.radii + 0.01 * borders.saddles) / (borders.n_cut + 0.01)
            measures |= _summary(f"{name} fall", np.arcsinh((outside - inside) * sample.dimension), shares)
            measures |= _summary(f"{name} saddle", np.arcsinh((borders.saddles - inside) * sample.dimension), shares)
            measures |= _summary(f"{name} core", borders.n_above / partition.sizes, shares)
            measures |= _summary(f"{name} mass", np.log1p(borders.masses * sample.dimension), shares)
        expected = partition.sizes * (1 - shares)
        measures |= _summary("conductance", np.log(borders.n_cut / (expected * width) + 1e-3), shares)
        measures |= _summary("near conductance", np.log(borders.n_near_cut / (expected * _N_NEAR) + 1e-3), shares)
        # A cut through an even cloud is crossed by edges in proportion to its area.
        area = partition.sizes * (width / partition.sizes) ** (1 / sample.dimension)
        measures |= _summary("cut", np.log(borders.n_cut / (area * width) + 1e-2), shares)
        measures["modularity"] = 1 - borders.n_cut.sum() / sample.indices.size - shares @ shares
        measures["unlike densities"] = math.log1p(np.ptp(inside) * sample.dimension)
        return measures

    def _splits_left(self, labels: np.ndarray) -> Measures:
        """The strongest splits of each tree that lie within a cluster, and how many of all that it follows."""
        sample = self._sample
        measures: Measures = {}
        for name, splits in (
            ("modes", sample.mode_splits),
            ("dense", sample.density_splits),
            ("gaps", sample.gap_splits),
        ):
            real = np.flatnonzero(splits.sizes >= 3)
            is_within = labels[splits.peaks[real, 0]] == labels[splits.peaks[real, 1]]
            masses = np.maximum(splits.masses[real], 0) * sample.dimension
            measures[f"{name} mass left"] = math.log1p(masses.max(initial=0, where=is_within))
            measures[f"{name} depth left"] = math.log1p(
                splits.depths[real].max(initial=0, where=is_within) * sample.dimension
            )
            measures[f"{name} share left"] = masses @ is_within / (masses.sum() + 1)
            thickness = masses / np.maximum(splits.sizes[real], 20)
            measures[f"{name} gap left"] = math.log1p(thickness.max(initial=0, where=is_within))
        return measures

    def _compactness(self, partition: Partition, shares: np.ndarray) -> Measures:
        X = self._sample.X
        means = partition.means(X)
        within = max(1 - shares @ np.square(means).sum(axis=1), 1e-6)
        cuts = self._search.cuts
        k = partition.k
        is_swept = k + 1 in cuts
        return _margins("plain", X, means, partition, shares) | {
            "within": math.log(within),
            "variance ratio": math.log((1 - within) / within / (k - 1) + 1e-4),
            "above k-means": math.log(within * (cuts[1].cost + 1e-30) / (cuts[k].cost + 1e-6 * cuts[1].cost))
            if k in cuts
            else 0,
            "elbow": math.log(elbow(cuts, k) + 0.2) if is_swept else 0,
            "is swept": is_swept,
        }

    def _support(self, partition: Partition, shares: np.ndarray) -> Measures:
        """Whether many columns tell the clusters apart. One alone, such as a yes or no, splits any rows."""
        between = shares @ np.square(partition.means(self._columns)) + 1e-30
        explained = between / (self._variances + 1e-20)
        ranked = np.r_[np.sort(explained)[::-1], np.zeros(4)]
        return {
            "best column": ranked[0],
            "second column": ranked[1],
            "third column": ranked[2],
            "fifth column": ranked[4],
            "mean column": explained.mean(),
            "telling columns": math.log(between.sum() ** 2 / (between @ between)),
            "best stepped column": explained.max(initial=0, where=self._is_stepped),
            "best smooth column": explained.max(initial=0, where=~self._is_stepped),
            "stepped between": between @ self._is_stepped / between.sum(),
            "stepped variance": self._variances @ self._is_stepped / self._variances.sum(),
        }

    @cached_property
    def _entropy(self) -> float:
        """Of the rows that the mixtures see (Kozachenko and Leonenko, 1987), if those are the whole rows."""
        n, d = self._sample.X.shape
        k = min(4, self._sample.lengths.shape[1])
        ball = d / 2 * math.log(math.pi) - gammaln(d / 2 + 1)
        return float(digamma(n) - digamma(k) + ball + d * self._sample.lengths[:, k - 1].mean())

    def _likelihoods(self, partition: Partition, shares: np.ndarray) -> Measures:
        """How much better a Gaussian for each cluster fits than one for all, and how sure it is of each row."""
        gaussians = self._search.gaussians
        labels = partition.labels
        n, d = gaussians.X.shape
        measures: Measures = {}
        for name in "full", "tied":
            fit = gaussians.fit(labels, name, iterate=False)
            sureness = np.bincount(labels, fit.responsibilities[np.arange(n), labels]) / partition.sizes
            gain = fit.likelihood - self._one.likelihood
            best = max(self._search.bics(name).values())
            measures |= _summary(f"{name} doubt", np.log(1.003 - sureness), shares)
            measures[f"{name} gain"] = math.asinh(5 * gain)
            measures[f"{name} gain for a bit"] = math.asinh(2 * gain / -(shares @ np.log(shares)))
            measures[f"{name} BIC"] = math.asinh(n * (fit.bic - self._one.bic) / 10)
            measures[f"{name} BIC behind"] = math.asinh(n * (best - fit.bic) / 5)
            measures[f"{name} likelihood behind"] = math.asinh(20 * (best - fit.bic))
            is_whole = d == self._sample.X.shape[1]
            measures[f"{name} misfit"] = math.asinh(10 * (-self._entropy - fit.likelihood) / d) * is_whole
        factor = fit.mixture.factors[0].T
        return measures | _margins("whitened", gaussians.X @ factor, fit.mixture.means @ factor, partition, shares)


def _sizes(partition: Partition, shares: np.ndarray) -> Measures:
    entropy = -(shares @ np.log(shares))
    return {
        "clusters": math.log(partition.k),
        "is two": partition.k == 2,
        "entropy": entropy,
        "balance": entropy / math.log(partition.k),
        "least size": math.log(partition.sizes.min()),
        "least share": math.log(shares.min() * partition.k),
        "most share": shares.max(),
    }


def _margins(name: str, X: np.ndarray, means: np.ndarray, partition: Partition, shares: np.ndarray) -> Measures:
    """Whether the rows thin out on the way from each cluster's mean to the next."""
    squares = np.square(means).sum(axis=1)
    distances = X @ (-2 * means.T)
    distances += squares
    distances += np.einsum("ij,ij->i", X, X)[:, None]
    between = np.maximum(squares + squares[:, None] - 2 * means @ means.T, 0)
    sums = np.zeros((partition.k, 4))
    sum_margins(distances, between, partition.labels, sums)
    silhouettes, n_central, n_marginal, n_past = sums.T
    return (
        _summary(f"{name} silhouette", silhouettes / partition.sizes, shares)
        | _summary(f"{name} valley", np.log((2 * n_marginal + 1) / (n_central + 1) + 0.02), shares)
        | {f"{name} strays": math.log(n_past.sum() / len(X) + 0.003)}
    )


def agreements(labellings: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For each two, the adjusted Rand index (Hubert and Arabie, 1985), and how far the first refines the second."""
    labels = np.array([each[:_AGREEMENT_ROWS] for each in labellings], np.int32)
    counts = labels.max(axis=1) + 1
    shared = np.empty((len(labels), len(labels)))
    count_shared_pairs(labels, counts, np.zeros(int(counts.max()) ** 2, np.int32), shared)
    shared /= labels.shape[1] * (labels.shape[1] - 1)
    own = shared.diagonal()
    chance = np.outer(own, own)
    rand = (shared - chance + 1e-12) / ((own + own[:, None]) / 2 - chance + 1e-12)
    return rand, (shared - chance) / (own[:, None] - chance + 1e-12)
