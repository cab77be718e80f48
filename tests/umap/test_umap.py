import _thread
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey import UMAP
from covey.umap.layout import Settings, embed, fuzzy_graph

DIGITS, CLASSES = load_digits(return_X_y=True)
BLOBS, GROUPS = make_blobs([200, 100, 60, 20], n_features=6, center_box=(-50, 50), random_state=0)
WIDE = sp.hstack([BLOBS, sp.csr_array((len(BLOBS), 20_000))], "csr")


def accuracy(embedding, classes):
    distances = cdist(embedding, embedding) + np.diag(np.full(len(classes), np.inf))
    return np.mean(classes[distances.argmin(axis=1)] == classes)


@pytest.fixture(scope="module")
def fitted():
    return UMAP(random_state=0).fit(DIGITS[::2])


@parametrize_with_checks([UMAP(n_epochs=20)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_curve_is_umap_learns():
    assert Settings().forces(1)[:2] == pytest.approx((1.577, 0.895), abs=1e-3)
    assert Settings(min_dist=0.5, spread=2).forces(1)[:2] == pytest.approx((0.2588, 1.0575), abs=1e-3)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(8, 150), st.integers(2, 6), st.floats(0, 1), st.sampled_from([0, 0.1]), st.integers(0, 99))
def test_small_steps_follow_the_papers_gradient(n, d, min_dist, repulsion, seed):
    """Over many epochs each edge pulls by its weight, and each vertex is pushed by the mean of all the others."""
    rng = np.random.default_rng(seed)
    graph = fuzzy_graph(*covey.kneighbors(rng.normal(size=(n, 4)), 5))
    start = rng.normal(size=(n, d))
    options = Settings(
        min_dist, n_epochs=200, learning_rate=2e-6, repulsion_strength=repulsion, negative_sample_rate=40
    )
    a, b, *_ = options.forces(n)
    offsets = start[None] - start[:, None]
    squares = np.square(offsets).sum(axis=2, keepdims=True) + 1e-12
    pulls = 2 * a * b * squares ** (b - 1) / (1 + a * squares**b) * offsets
    push = 2 * b * repulsion / ((1e-3 + squares) * (1 + a * squares**b)) * offsets
    left = np.arange(200, 0, -1) / 200
    pushes = sum(share**3 * (push * (1 + share)).clip(-4, 4) for share in left[::10]) / np.sum(left[::10] ** 3)
    weights = graph.toarray()[..., None]
    gradient = 2 * (weights * pulls).sum(axis=1) - 40 * weights.sum(axis=1) * pushes.mean(axis=1)
    moved = embed(graph, d, options, start=start) - start
    assert np.linalg.norm(moved / (2.5 * 2e-6 * np.sum(left**3)) - gradient) < 0.07 * np.linalg.norm(gradient)


def test_neighbours_stay_together(fitted):
    assert trustworthiness(DIGITS[::2], fitted.embedding_, n_neighbors=15) > 0.975
    assert accuracy(fitted.embedding_, CLASSES[::2]) > 0.96


def test_new_rows_land_among_their_class_whatever_their_batch(fitted):
    placed = fitted.transform(DIGITS[1::2])
    assert KNeighborsClassifier().fit(fitted.embedding_, CLASSES[::2]).score(placed, CLASSES[1::2]) > 0.95
    for rows in [7], np.arange(500, 400, -3):
        assert_array_equal(fitted.transform(DIGITS[1::2][rows]), placed[rows])
    assert_array_equal(fitted.transform(DIGITS[::2]), fitted.embedding_)


def test_threads_change_nothing_and_progress_shows(capsys):
    alone, together = (UMAP(n_epochs=60, random_state=0, n_jobs=n, verbose=n > 1).fit(DIGITS) for n in (1, 4))
    assert_array_equal(alone.embedding_, together.embedding_)
    assert_array_equal(alone.transform(DIGITS + 0.5), together.transform(DIGITS + 0.5))
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({"n_components": 1}, BLOBS),
        ({"n_components": 9, "init": "pca"}, BLOBS),
        ({"init": "random", "a": 1, "b": 1}, BLOBS.astype(np.float32)),
        ({"init": np.zeros((380, 2))}, BLOBS),
        ({"metric": "cosine"}, WIDE),
        ({"init": "pca"}, WIDE),
        ({"metric": "minkowski", "metric_kwds": {"p": 3}}, BLOBS),
        ({"metric": "gower"}, BLOBS),
        ({"metric": "precomputed"}, cdist(BLOBS, BLOBS)),
        ({}, BLOBS * 1e-200),
    ],
)
def test_separate_groups_stay_apart_and_a_file_keeps_them(options, rows, tmp_path):
    model = UMAP(random_state=0, n_epochs=100, **options).fit(rows)
    assert accuracy(model.embedding_, GROUPS) > (0.98 if model.n_components > 1 else 0.85)  # groups collide on a line
    covey.save(model, tmp_path / "model.covey")
    new_rows = rows[:9] * 1.01 + (0.01 if options.get("metric") == "precomputed" else 0)
    assert_array_equal(covey.load(tmp_path / "model.covey").transform(new_rows), model.transform(new_rows))


@pytest.mark.parametrize("rows", [BLOBS, WIDE])
def test_copies_count_once(rows):
    repeats = np.r_[np.arange(380), np.arange(5).repeat(40)]
    embedding = UMAP(n_epochs=30, random_state=0).fit_transform(rows)
    assert_array_equal(UMAP(n_epochs=30, random_state=0).fit_transform(rows[repeats]), embedding[repeats])


def test_a_far_outlier_squeezes_nothing():
    embedding = UMAP(random_state=0).fit_transform(np.r_[BLOBS, np.full((1, 6), 1e12)])
    assert accuracy(embedding[:-1], GROUPS) == 1
    assert np.ptp(embedding) < 60


@pytest.mark.parametrize("n", [1, 2, 3, 9])
def test_fewer_rows_than_neighbours(n):
    model = UMAP(random_state=0).fit(DIGITS[:n])
    assert np.isfinite(model.transform(DIGITS[:20])).all()
    assert pdist(model.embedding_).min(initial=1) > 0.01
    assert not np.ptp(model.fit_transform(np.ones((n, 3))), axis=0).any()


def test_isolated_vertices_and_loops():
    graph = sp.csr_array(sp.block_diag([np.ones((60, 60)), [[0]], [[1]], np.ones((9, 9))]))
    assert np.isfinite(embed(graph)).all()


def test_no_epochs_leave_the_start():
    assert_allclose(UMAP(init=BLOBS[:, :2], n_epochs=0).fit_transform(BLOBS), BLOBS[:, :2], atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"n_neighbors": 1}, {"min_dist": 2}, {"a": 1}, {"init": np.ones((3, 2))}, {"init": "x"}, {"learning_rate": 1e99}],
)
def test_an_error_names_its_parameter(options):
    with pytest.raises(ValueError, match=rf"\b{next(iter(options))}\b"):
        UMAP(**options).fit(BLOBS)


@pytest.mark.usefixtures("fitted", "ctrl_c")
def test_ctrl_c_ends_a_long_descent():
    model = UMAP(n_epochs=10**6, negative_sample_rate=1000, n_jobs=2)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(DIGITS[::2])
    assert not hasattr(model, "embedding_")
