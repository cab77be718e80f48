import json

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import metrics
from sklearn.datasets import load_iris, load_wine
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import covey


def blobs(k, size=60, d=4, seed=0):
    rng = np.random.default_rng(seed)
    labels = np.arange(k).repeat(size)
    return 12 * np.eye(k, max(k, d))[labels] + rng.normal(size=(k * size, max(k, d))), labels


@pytest.mark.parametrize("k", [2, 3, 7, 26])
def test_finds_planted_clusters(k):
    X, labels = blobs(k)
    model = covey.KMeans("auto", random_state=0).fit(X)
    assert model.n_clusters_ == model.k_candidates_[0]["k"] == k
    assert metrics.adjusted_rand_score(labels, model.labels_) == 1


def test_the_default_range_reaches_many_clusters():
    labels = np.arange(81).repeat(30)
    X = 10.0 * np.c_[labels // 9, labels % 9] + np.random.default_rng(0).normal(size=(len(labels), 2))
    assert covey.choose_k(X).k == 81


@pytest.mark.parametrize("cloud", ["uniform", "normal", "lognormal", "poisson"])
@pytest.mark.parametrize("shape", [(200, 1), (1500, 2), (300, 40)])
def test_one_cloud_has_no_clear_clusters_but_a_best_cut(cloud, shape):
    choice = covey.choose_k(getattr(np.random.default_rng(1), cloud)(size=shape))
    assert (choice.k, choice.clear) == (1, False)
    assert choice.best_cut == choice.candidates[0]["k"] > 1


def test_the_evidence_is_true_and_plain():
    X = load_iris().data
    choice = covey.choose_k(X, (2, 6))
    assert choice.k in (2, 3)
    assert choice.ks.tolist() == [1, 2, 3, 4, 5, 6]
    assert json.loads(json.dumps(choice.candidates, allow_nan=False)) == choice.candidates
    scores = [candidate["score"] for candidate in choice.candidates]
    assert scores == sorted(scores, reverse=True)
    for candidate in choice.candidates:
        labels, distances = metrics.pairwise_distances_argmin_min(X, choice.centres_for(candidate["k"]))
        assert candidate["cost"] == pytest.approx(np.square(distances).sum())
        assert candidate["silhouette"] == pytest.approx(metrics.silhouette_score(X, labels), abs=1e-5)
        assert candidate["calinski_harabasz"] == pytest.approx(metrics.calinski_harabasz_score(X, labels), rel=1e-3)


@pytest.mark.parametrize(("k_range", "tried"), [((4, 6), [4, 5, 6]), (range(5, 7), [5, 6]), ([9, 5, 1], [5, 9])])
def test_ranges(k_range, tried):
    X = blobs(5)[0]
    choice = covey.choose_k(X, k_range)
    assert (choice.k, choice.ks.tolist()) == (5, [1, *tried])
    assert len(covey.KMeans("auto", k_range=k_range).fit(X).k_candidates_) == len(tried)


@pytest.mark.parametrize("k_range", [5, "2-5", (5, 2), (0, 4), (2.5, 4), [], (2, 5000), (400, 500)])
def test_bad_ranges(k_range):
    with pytest.raises(ValueError, match="k_range"):
        covey.choose_k(blobs(3)[0], k_range)


@pytest.mark.parametrize("form", [sp.csr_array, np.float32, lambda X: X * 1e200, lambda X: X * 1e-200 + 1e-195])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_forms_and_metrics(form, metric):
    assert covey.choose_k(form(blobs(4)[0]), metric=metric).k == 4


def test_cosine_sees_directions_only():
    X = blobs(3)[0] * np.random.default_rng(0).lognormal(0, 2, (180, 1))
    X[0] = 0
    assert covey.choose_k(X, metric="cosine").k == 3


def test_weightless_rows_are_absent_and_heavy_rows_prove_nothing():
    X, labels = blobs(4)
    assert covey.choose_k(X, sample_weight=1e9 * (labels > 0)).k == 3
    assert covey.choose_k(X[labels == 0], sample_weight=np.full(60, 1000)).k == 1


def test_large_input_is_sampled_and_costed_in_full():
    X = blobs(3, 20_000)[0]
    choice = covey.choose_k(X, (2, 5))
    assert (choice.k, choice.n_rows) == (3, 20_000)
    assert choice.costs[2] == pytest.approx(X.size, rel=0.03)


def test_a_wild_row_hides_no_clusters_and_makes_none():
    X, labels = blobs(4)
    X[0] = 1e7
    assert covey.choose_k(X).k == 5
    assert covey.choose_k(X[labels == 0]).k == 1


def test_a_few_rows_prove_tight_clusters():
    assert covey.choose_k(blobs(3, size=8, d=3)[0]).k == 3


def test_wine_has_three_cultivars():
    assert covey.choose_k(scale(load_wine().data)).k == 3


def test_point_masses_are_clusters():
    X = np.array([[0.0, 0], [5, 5], [10, 0]]).repeat([50, 30, 20], axis=0)
    choice = covey.choose_k(X)
    assert (choice.k, choice.ks.tolist()) == (3, [1, 2, 3])


@pytest.mark.parametrize("X", [[[1.0]], [[1.0], [2]], [[1.0], [2], [9]], np.ones((500, 3))])
def test_too_little_to_divide(X):
    assert covey.KMeans("auto").fit(X).n_clusters_ == 1


def test_threads_do_not_change_the_choice():
    X = np.random.default_rng(0).normal(size=(8000, 6))
    one, three = (covey.choose_k(X, (2, 6), n_jobs=n) for n in (1, 3))
    assert one.candidates == three.candidates


def test_auto_refuses_given_centres_and_other_words():
    with pytest.raises(ValueError, match="leave out init"):
        covey.KMeans("auto", init=np.eye(2)).fit(np.eye(2))
    with pytest.raises(ValueError, match="'auto'"):
        covey.KMeans("best").fit(np.eye(2))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    failed = [
        row["check_name"] for row in check_estimator(covey.KMeans("auto"), on_fail=None) if row["status"] == "failed"
    ]
    assert all("sample_weight_equivalence" in name for name in failed), failed
