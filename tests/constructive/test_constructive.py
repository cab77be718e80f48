import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist, pdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey.constructive import driver
from covey.lloyd.memory import MemorySource
from covey.methods import build_estimator

NAMES = list(driver.CONSTRUCTIONS)
CLASSES = [
    covey.ThresholdClustering,
    covey.MaximinClustering,
    covey.FarthestPairClustering,
    covey.Forel,
    covey.AutomataClustering,
]
GROUPS = np.random.default_rng(0).integers(4, size=300)
SQUARE = np.array([[0, 0], [0, 20], [20, 0], [20, 20]])[GROUPS] + np.random.default_rng(1).uniform(-2, 2, (300, 2))
CLOUD = np.random.default_rng(2).normal(size=(200, 3))


@pytest.mark.parametrize("threshold", [0.3, 1, 2.5])
def test_threshold_equals_the_plain_sweep(threshold):
    leaders = [CLOUD[0]]
    for row in CLOUD:
        if cdist([row], leaders).min() > threshold:
            leaders.append(row)
    assert np.array_equal(covey.ThresholdClustering(threshold).fit(CLOUD).cluster_centers_, leaders)


@pytest.mark.parametrize("fraction", [0.2, 0.5, 0.9])
def test_maximin_equals_the_plain_rule(fraction):
    centres = [CLOUD[0]]
    while len(centres) < 2 or cdist(CLOUD, centres).min(axis=1).max() >= fraction * pdist(centres).mean():
        centres.append(CLOUD[cdist(CLOUD, centres).min(axis=1).argmax()])
    assert np.array_equal(covey.MaximinClustering(fraction=fraction).fit(CLOUD).cluster_centers_, centres)


def test_each_forel_sphere_rests_on_the_weighted_mean_of_its_rows():
    rest, weights = CLOUD, np.random.default_rng(0).uniform(1, 5, len(CLOUD))
    for centre in covey.Forel(1.5).fit(rest, sample_weight=weights).cluster_centers_:
        inside = cdist(rest, [centre])[:, 0] <= 1.5
        assert centre == pytest.approx(np.average(rest[inside], axis=0, weights=weights[inside]))
        rest, weights = rest[~inside], weights[~inside]
    assert not len(rest)


def test_farthest_pair_starts_at_an_end_and_stops_at_gaps():
    model = covey.FarthestPairClustering().fit(np.array([[10.0, 11, 12, 0, 1, 2, 30, 31]]).T)
    assert model.cluster_centers_.ravel() == pytest.approx([1, 11, 30.5])


@pytest.mark.parametrize("name", [*NAMES, "automata"])
@pytest.mark.parametrize("k", [None, 4])
def test_finds_clear_groups_in_any_form(name, k):
    forms = SQUARE, sp.csr_array(SQUARE), (SQUARE + 5e5).astype(np.float32), SQUARE * 1e-150, SQUARE + 1.7e12
    for X in forms:
        model = build_estimator(name, k, random_state=0).set_params(n_clusters=k).fit(X)
        assert adjusted_rand_score(GROUPS, model.labels_) == 1
        assert np.array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("estimator", CLASSES)
@pytest.mark.parametrize("k", [1, 2, 17, 200])
def test_gives_exactly_k_clusters_and_their_cost(estimator, k):
    model = estimator(n_clusters=k, random_state=0).fit(CLOUD)
    assert len(set(model.labels_)) == model.n_clusters_ == k
    assert model.inertia_ == pytest.approx(cdist(CLOUD, model.cluster_centers_, "sqeuclidean").min(axis=1).sum())


@pytest.mark.parametrize("estimator", CLASSES)
def test_duplicates_and_weightless_rows(estimator):
    groups = np.repeat([0, 1, 2], [50, 30, 20])
    X = np.array([[0.0, 0], [5, 5], [9, 0]])[groups]
    model = estimator(n_clusters=3).fit(np.r_[[[1e4, 1e4]], X], sample_weight=np.r_[0, np.ones(100)])
    assert adjusted_rand_score(groups, model.labels_[1:]) == 1
    assert model.inertia_ == pytest.approx(0, abs=1e-20)
    with pytest.warns(ConvergenceWarning, match="only 3 distinct"):
        estimator(n_clusters=5).fit(X)


@pytest.mark.parametrize("init", [*NAMES, covey.Forel(5)], ids=str)
def test_serves_as_an_init(init):
    for model in covey.KMeans(4, search="lloyd", n_init=1), covey.KMeans(4), covey.AutomataClustering(4):
        assert adjusted_rand_score(GROUPS, model.set_params(init=init, random_state=0).fit_predict(SQUARE)) == 1


def plain_chains(X, ratio):
    distances, rest, means = cdist(X, X), list(range(len(X))), []
    usual = np.quantile(np.sort(distances)[:, 1], 0.75, method="lower")
    while rest:
        chain = [rest.pop(distances[np.ix_(rest, rest)].max(axis=1).argmax())]
        while rest:
            link, row = min((distances[row, chain].min(), row) for row in rest)
            onward = min((distances[row, other] for other in rest if other != row), default=np.inf)
            if link > ratio * max(usual, onward):
                break
            chain.append(row)
            rest.remove(row)
        means.append(X[chain].mean(axis=0))
    return np.array(means)


@pytest.mark.parametrize("ratio", [0.7, 1.2, 2])
def test_farthest_pair_equals_the_plain_rule(ratio):
    source = MemorySource(CLOUD[:80])
    assert driver.farthest_pair_centres(source, None, None, ratio) == pytest.approx(plain_chains(source.X, ratio))


@pytest.mark.parametrize("k", [None, 3])
def test_farthest_pair_gives_wide_sparse_rows_the_clusters_of_dense_ones(k):
    rng = np.random.default_rng(0)
    X = rng.random((200, 400)) * (rng.random((200, 400)) < 0.05) + np.eye(3, 400)[GROUPS[:200] % 3]
    sparse, dense = (covey.FarthestPairClustering(k, ratio=0.9).fit(each) for each in (sp.csr_array(X), X))
    assert sparse.cluster_centers_ == pytest.approx(dense.cluster_centers_)


def test_a_sphere_goes_on_where_one_call_left_it(monkeypatch):
    whole = covey.Forel(1.5).fit(CLOUD).cluster_centers_
    monkeypatch.setattr(driver, "_VALUES_PER_CALL", 1)
    assert np.array_equal(covey.Forel(1.5).fit(CLOUD).cluster_centers_, whole)


@pytest.mark.parametrize("estimator", CLASSES)
def test_a_sample_of_many_rows_keeps_a_tiny_far_group(estimator):
    X = np.r_[np.tile(SQUARE, (200, 1)), np.full((3, 2), 5000.0)]
    labels = estimator(n_clusters=5, random_state=0).fit_predict(X)
    assert adjusted_rand_score(np.r_[np.tile(GROUPS, 200), 4, 4, 4], labels) == 1


@pytest.mark.parametrize("estimator", [covey.ThresholdClustering, covey.Forel, covey.FarthestPairClustering])
def test_outliers_do_not_leave_the_groups_in_one_cluster(estimator):
    rng, groups = np.random.default_rng(0), np.arange(20_000) // 2500
    X = 12 * np.eye(8)[groups] + rng.normal(size=(20_000, 8)) / np.sqrt(rng.chisquare(3, (20_000, 1)) / 3)
    assert adjusted_rand_score(groups, estimator(n_clusters=8).fit_predict(X)) > 0.8


def test_farthest_pair_samples_many_rows(monkeypatch):
    monkeypatch.setattr(driver, "MAX_CHAINED", 100)
    assert adjusted_rand_score(GROUPS, covey.FarthestPairClustering(4).fit_predict(SQUARE)) == 1


def test_bad_settings(monkeypatch):
    with pytest.raises(ValueError, match="radius must be"):
        covey.Forel(-1).fit(CLOUD)
    monkeypatch.setattr(driver, "MAX_FOUND", 50)
    with pytest.raises(ValueError, match="over 50 clusters"):
        covey.ThresholdClustering(0.01).fit(CLOUD)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [*(estimator() for estimator in CLASSES[:-1]), covey.AutomataClustering(2)],
    expected_failed_checks=lambda _: dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "the check shuffles the rows, and these methods depend on their order",
    ),
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)
