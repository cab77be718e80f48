"""Time limits, on a clock that counts the pairs of a row and a centre that the kernels are given."""

import pkgutil
import time

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs

import covey
from covey.core.chunks import Chunk, ChunkedRows
from covey.jit.deadline import attempt
from covey.jit.threads import map_in_threads
from covey.lloyd.step_kernels import STEPS

K = 24
X, BLOBS = make_blobs(20_000, 40, centers=K, random_state=0)
SECONDS_A_PAIR = 1e-9
PASS = len(X) * K * SECONDS_A_PAIR

PAIRS = {
    "lloyd.step_kernels.run_steps": lambda a, result: len(a[3].labels) * len(a[2].centres) * max(a[5][STEPS], 1),
    "core.squared_distances.dense_distances": lambda a, result: (a[6] - a[5]) * len(a[7]),
    "core.squared_distances.sparse_distances": lambda a, result: (a[6] - a[5]) * len(a[7]),
    "distances.blocks.fill_distances": lambda a, result: len(a[1]) * a[8],
    "kprototypes.kernels.assign_rows": lambda a, result: (a[4] - a[3]) * len(a[1]),
    "kmedians.model.nearest_two": lambda a, result: (a[6] - a[5]) * len(a[2]),
    "kmedians.model.weighted_medians": lambda a, result: len(a[0]) * (a[6] - a[5]),
    "constructive.driver.shift_sphere": lambda a, result: len(a[1]),
    "centres.scoring.population_costs": lambda a, result: len(a[0]) * len(a[2]) * K,
    "fuzzy.passes.take_steps": lambda a, result: (a[6] - a[5]) * a[2] * max(result[0], 1),
    "fuzzy.passes.describe_rows": lambda a, result: (a[6] - a[5]) * a[2],
    "mixture.em.e_step": lambda a, result: (a[6] - a[5]) * len(a[2].anchors),
}
"""From a kernel's arguments `a` and its result."""


class Clock:
    seconds = 0.0

    def read(self):
        self.seconds += PASS / 2000  # so that time passes in the kernels that are not counted
        return self.seconds

    def counting(self, kernel, pairs):
        def counted(*arguments):
            result = kernel(*arguments)
            self.seconds += pairs(arguments, result) * SECONDS_A_PAIR
            return result

        return counted

    def passes_to_fit(self, model, rows, **options):
        began = self.seconds
        model.fit(rows, **options)
        return (self.seconds - began) / PASS


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for name, pairs in PAIRS.items():
        monkeypatch.setattr(f"covey.{name}", clock.counting(pkgutil.resolve_name(f"covey.{name}"), pairs))
    monkeypatch.setattr(time, "perf_counter", clock.read)
    return clock


def limited(model, n_passes):
    return clone(model).set_params(time_limit=n_passes * PASS, n_jobs=1, random_state=0)


MODELS = [
    (covey.KMeans(K), "sqeuclidean"),
    *((covey.KMeans(K, search=name), "sqeuclidean") for name in ("genetic", "swarm", "hybrid")),
    (covey.KMeans(K, search=covey.SwarmSearch(refine=False)), "sqeuclidean"),
    (covey.KMeans(K, search="lloyd", n_init=50), "sqeuclidean"),
    (covey.KMeans(K, init="forel"), "sqeuclidean"),
    (covey.KMeans(K, init="maximin"), "sqeuclidean"),
    (covey.KMeans(K, metric="cosine"), "cosine"),
    (covey.KMedians(K), "cityblock"),
    (covey.KMedoids(K), "euclidean"),
    (covey.KMedoids(K, search="lloyd"), "euclidean"),
    (covey.KPrototypes(K), "sqeuclidean"),
    (covey.CentroidClustering(K), "euclidean"),
]


@pytest.mark.parametrize("n_passes", [0.01, 30])
@pytest.mark.parametrize(("model", "metric"), MODELS, ids=repr)
def test_the_limit_holds_and_the_result_is_exact(clock, model, metric, n_passes):
    model = limited(model, n_passes)
    assert clock.passes_to_fit(model, X) <= n_passes + 3
    distances = cdist(X, model.cluster_centers_, metric)
    np.testing.assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    assert len(np.unique(model.cluster_centers_, axis=0)) == len(np.unique(model.labels_)) == K


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_passes", [1, 30])
@pytest.mark.parametrize(
    "model",
    [
        covey.FuzzyCMeans(K),
        covey.GaussianMixture(K, covariance_type="diag"),
        covey.GaussianMixture(K, covariance_type="diag", n_init=50, init_params="k-means++"),
        covey.GaussianMixture("auto", covariance_type="diag"),
        covey.KModes(K, init="cao"),
        covey.KMeans(K, search="exact"),
        covey.KMeans("auto", k_range=(2, 4)),
        covey.CentroidClustering(K, cost=lambda rows, centres: cdist(rows[::99], centres).min(axis=1).sum()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_limit_holds_for_other_objectives(clock, model, n_passes):
    model, rows = limited(model, n_passes), X > 0 if isinstance(model, covey.KModes) else X
    assert clock.passes_to_fit(model, rows) <= n_passes + 3
    np.testing.assert_array_equal(model.labels_, model.predict(rows))


def test_the_limit_holds_for_sparse_and_streamed_rows(clock, monkeypatch):
    monkeypatch.setattr("covey.backends.inputs.STREAMED_BYTES", 0)
    chunks = [Chunk(len(part), part.copy) for part in np.split(X, 4)]
    for rows in sp.csr_array(X), ChunkedRows(chunks, X.shape[1], X.dtype):
        model = limited(covey.KMeans(K), 5)
        assert clock.passes_to_fit(model, rows) <= 5 + 3
        assert model.inertia_ == pytest.approx(cdist(X, model.cluster_centers_, "sqeuclidean").min(axis=1).sum())


def test_a_sample_finds_the_groups_of_sorted_and_weighted_rows(clock):
    order = np.argsort(BLOBS)
    weights = np.where(BLOBS[order] == 0, 0, 1 + BLOBS[order] % 3)
    model = limited(covey.KMeans(K - 1), 30)
    assert clock.passes_to_fit(model, X[order], sample_weight=weights) <= 33
    assert len(set(zip(model.labels_[weights > 0], BLOBS[order][weights > 0], strict=True))) == K - 1


def test_an_attempt_ends_at_its_own_deadline_or_an_outer_one():
    done = []

    def job():
        return map_in_threads(done.append, range(9), 1)

    assert attempt(job, lambda: len(done) == 4) is None
    assert done == [0, 1, 2, 3]
    assert attempt(lambda: [attempt(job, lambda: False)], lambda: len(done) == 6) is None
    assert attempt(lambda: [attempt(job, lambda: True)], lambda: False) == [None]
    assert len(job()) == 9
