"""What the three density methods have in common."""

import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey.neighbours import brute_force, index
from covey.neighbours.kdtree import TreeSearch

MODELS = [covey.DBSCAN(), covey.DBSCAN("auto", min_samples="auto"), covey.HDBSCAN(), covey.GridClustering()]


def known_differences(model):
    checks = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]
    is_auto = model.get_params().get("eps") == "auto"
    return dict.fromkeys(checks * is_auto, "As in scikit-learn, a row of weight zero can be a core row.")


@parametrize_with_checks(MODELS, expected_failed_checks=known_differences)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize(
    "model", [covey.DBSCAN(eps=1.5, min_samples=3), covey.HDBSCAN(6, min_samples=3), covey.GridClustering()], ids=repr
)
def test_millisecond_timestamps(model, width):
    X = np.c_[1_700_000_000_000 + np.r_[0:10, 100:110, 200:210], np.zeros((30, width - 1))]
    np.testing.assert_array_equal(model.fit_predict(X), np.repeat([0, 1, 2], 10))


@pytest.mark.parametrize("model", [covey.DBSCAN(20, min_samples=3), covey.HDBSCAN(4)], ids=repr)
def test_every_container_gives_the_same_and_stays_as_it_was(model, tmp_path):
    X = np.kron(np.eye(3), np.full((4, 2), 250.0))
    X[::2] *= 0.96
    np.save(tmp_path / "X.npy", X)
    mapped, distances = np.load(tmp_path / "X.npy", mmap_mode="r"), np.linalg.norm(X[:, None] - X, axis=2)
    forms = [X, X.astype("float32"), X.astype("uint8"), np.asfortranarray(X), X.repeat(2, 1)[:, ::2], mapped]
    for form in (*forms, sp.csr_array(X)):
        assert model.fit_predict(form).tolist() == model.predict(X).tolist() == [0] * 4 + [1] * 4 + [2] * 4
        assert (form != mapped).sum() == 0
    before = distances.copy()
    assert adjusted_rand_score(clone(model).set_params(metric="precomputed").fit_predict(distances), model.labels_) == 1
    assert distances.tobytes() == before.tobytes()


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_threads_saving_and_later_changes_to_the_input_change_nothing(model, tmp_path):
    X = make_blobs(20_000, centers=7, random_state=0)[0].round(1)
    one, many = (clone(model).set_params(n_jobs=n_jobs).fit(X) for n_jobs in (1, 4))
    rows, X[:] = X.copy(), 0
    np.testing.assert_array_equal(one.labels_, many.labels_)
    covey.save(one, tmp_path / "model.covey")
    np.testing.assert_array_equal(covey.load(tmp_path / "model.covey").predict(rows), one.labels_)


@pytest.mark.parametrize("model", [*MODELS[:3], covey.AgglomerativeClustering(3)], ids=repr)
def test_predict_builds_its_tree_once_for_each_fit(model, monkeypatch):
    monkeypatch.setattr(brute_force, "_MAX_WORK", 0)
    X = make_blobs(900, centers=3, cluster_std=0.4, random_state=1)[0]
    model, built, prepare = clone(model).fit(X), [], TreeSearch.__init__
    size = len(pickle.dumps(model))
    monkeypatch.setattr(TreeSearch, "__init__", lambda *given: built.append(prepare(*given)))
    assert [model.predict(row[None])[0] for row in X[:9]] == model.labels_[:9].tolist()
    assert len(built) == 1
    assert len(pickle.dumps(model)) == size
    np.testing.assert_array_equal(model.fit(-X[::-1]).predict(-X[::-1]), model.labels_)
    alive, model = weakref.ref(model), None
    assert alive() is None


@pytest.mark.parametrize("model", [covey.DBSCAN(2), covey.HDBSCAN(), covey.AgglomerativeClustering()], ids=repr)
def test_after_a_failed_fit_new_features_do_not_meet_old_rows(model):
    X = make_blobs(60, random_state=0)[0]
    model.fit(X).predict(X)
    with pytest.raises(ValueError, match=r"NaN|missing"):
        model.fit(np.full((60, 500), np.nan))
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(np.zeros((60, 500)))


@pytest.mark.parametrize("model", [covey.DBSCAN(0.02), covey.HDBSCAN(9)], ids=repr)
@pytest.mark.parametrize("has_room", [True, False])
def test_blocks_and_memory_change_nothing(model, has_room, monkeypatch):
    X = make_blobs(300, centers=5, center_box=(10, 40), random_state=2)[0]
    expected = clone(model).set_params(metric="precomputed").fit_predict(cdist(X, X, "canberra"))
    monkeypatch.setattr(index, "_BLOCK_CELLS", 8000)
    monkeypatch.setattr(index, "_MIN_BLOCK_ROWS", 64)
    monkeypatch.setattr(index, "is_modest", lambda n_bytes: has_room)
    assert expected.max() > 1
    np.testing.assert_array_equal(clone(model).set_params(metric="canberra").fit_predict(X), expected)
