"""The methods other than k-means on files and on Dask, against the same methods in memory."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import covey
from covey.backends import inputs
from covey.core import chunks

X, TRUTH = make_blobs(6000, 4, centers=4, cluster_std=1.5, random_state=3)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X)) * (np.arange(len(X)) >= 1000)
BLOCKS = (1000, 0, 1, 2500, 2499)
ROWS = da.from_array(X, (BLOCKS, 4))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(inputs, "STREAMED_BYTES", 1000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2**15)


def mixed_table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(X[:, :2], columns=["a", "b"])
    table["kind"] = np.where(rng.random(len(X)) < 0.8, np.array(list("pqrs"))[TRUTH], "t")
    table.loc[5990:, "kind"] = "only at the end"
    return table.mask(rng.random(table.shape) < 0.03)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_em_steps_in_blocks_are_those_in_memory(covariance_type, weights):
    settings = {"covariance_type": covariance_type, "means_init": X[:4], "reg_covar": 1e-6, "random_state": 0}
    start = covey.GaussianMixture(4, max_iter=0, **settings).fit(X)
    settings |= {"weights_init": start.weights_, "precisions_init": start.precisions_}
    expected, model = (covey.GaussianMixture(4, **settings).fit(rows, sample_weight=weights) for rows in (X, ROWS))
    np.testing.assert_allclose(model.lower_bounds_, expected.lower_bounds_, rtol=1e-9)
    np.testing.assert_allclose(model.covariances_, expected.covariances_, rtol=1e-7)
    np.testing.assert_array_equal(model.labels_.compute(), expected.labels_)
    np.testing.assert_allclose(model.predict_proba(ROWS).compute(), expected.predict_proba(X), atol=1e-7)
    assert model.bic(ROWS, weights) == pytest.approx(expected.bic(X, weights))


def test_a_mixture_on_a_file_chooses_k_and_keeps_a_far_handful(tmp_path, small_chunks, monkeypatch):
    monkeypatch.setattr("covey.lloyd.sharded._FEW_ROWS", 0)
    rows = np.r_[X, 500 + X[:6]].astype(np.float32)
    np.save(tmp_path / "rows.npy", rows)
    model = covey.GaussianMixture("auto", covariance_type="diag", random_state=0).fit(tmp_path / "rows.npy")
    expected = covey.GaussianMixture(5, covariance_type="diag", random_state=0).fit(rows)
    assert model.n_components_ == 5
    assert model.score(tmp_path / "rows.npy") == pytest.approx(expected.score(rows), rel=1e-3)


@pytest.mark.parametrize("weights", [None, WEIGHTS * 1e9], ids=["plain", "weighted"])
def test_fuzzy_steps_in_blocks_are_those_in_memory(weights):
    settings = {"m": 1.8, "init": X[:4], "max_iter": 6, "tol": 0}
    expected, model = (covey.FuzzyCMeans(4, **settings).fit(rows, sample_weight=weights) for rows in (X, ROWS))
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-8)
    np.testing.assert_array_equal(model.labels_.compute(), expected.labels_)
    np.testing.assert_allclose(model.predict_proba(ROWS).compute(), expected.predict_proba(X), atol=1e-7)
    assert model.partition_coefficient_ == pytest.approx(expected.partition_coefficient_)
    assert model.inertia_ == pytest.approx(expected.inertia_) == -model.score(ROWS, sample_weight=weights)


def test_a_fuzzy_search_on_a_sample_ends_at_the_optimum_of_all_rows(monkeypatch):
    monkeypatch.setattr("covey.lloyd.sharded._FEW_ROWS", 0)
    expected, model = (covey.FuzzyCMeans(4, m=2, random_state=0).fit(rows) for rows in (X, ROWS))
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-5)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_prototype_steps_on_a_dask_frame_are_those_in_memory(weights):
    table = mixed_table()
    frame = dd.from_pandas(table, npartitions=5)
    settings = {"gamma": 3.0, "init": table.dropna()[:4], "tol": 0}
    expected, model = (covey.KPrototypes(4, **settings).fit(rows, sample_weight=weights) for rows in (table, frame))
    assert model.categories_ == expected.categories_
    np.testing.assert_allclose(model.encoded_centers_, expected.encoded_centers_)
    np.testing.assert_array_equal(frame.assign(cluster=model.labels_)["cluster"].compute(), expected.labels_)
    np.testing.assert_allclose(model.transform(frame).compute(), expected.transform(table))
    assert model.cost_ == pytest.approx(expected.cost_) == -model.score(frame, sample_weight=weights)


@pytest.mark.parametrize("name", ["KPrototypes", "KModes"])
def test_prototypes_on_a_file_have_the_cost_of_those_in_memory(name, tmp_path, small_chunks):
    path = tmp_path / "table.csv"
    mixed_table().round(0 if name == "KModes" else 6).to_csv(path, index=False)
    table = covey.read_table(path)
    expected, model = (getattr(covey, name)(4, random_state=0).fit(rows) for rows in (table, path))
    assert model.cost_ == pytest.approx(expected.cost_, rel=0.02)
    assert model.cost_ == pytest.approx(-model.score(table))
    np.testing.assert_array_equal(model.labels_, model.predict(table))
    np.testing.assert_array_equal(model.labels_, model.predict(path))


@pytest.mark.parametrize(
    "model", [covey.AutoCluster(), covey.SampledClustering(covey.HDBSCAN(20), sample_size=1500)], ids=type
)
def test_shapes_are_learned_from_a_sample_and_labelled_lazily(model, tmp_path):
    moons, truth = make_moons(30_000, noise=0.04, random_state=0)
    order = truth.argsort(kind="stable")
    model.fit(da.from_array(moons[order], (4000, 2)))
    assert adjusted_rand_score(truth[order], model.labels_.compute()) > 0.98
    covey.save(model, tmp_path / "model.covey")
    for copy in covey.load(tmp_path / "model.covey"), pickle.loads(pickle.dumps(model)):
        assert not hasattr(copy, "labels_")
        np.testing.assert_array_equal(copy.predict(moons[order]), model.labels_.compute())


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (covey.KMedoids(2, metric="precomputed"), "Precomputed"),
        (covey.ConstrainedKMeans(2, balanced=True), "only on the sample"),
        ("kmeans", "with a predict method"),
    ],
)
def test_what_a_sample_cannot_stand_for_is_refused(estimator, cause):
    with pytest.raises(ValueError, match=cause):
        covey.SampledClustering(estimator).fit(ROWS)


def test_a_segmenter_describes_a_sample_of_a_dask_frame_and_labels_it_lazily(monkeypatch, tmp_path):
    monkeypatch.setattr("covey.segments.lazy.SAMPLE_ROWS", 1500)
    table = mixed_table().iloc[TRUTH.argsort(kind="stable")].reset_index(drop=True)
    frame = dd.from_pandas(table.assign(is_late=table.index >= 1000), npartitions=6)
    frame = frame[frame["is_late"]].drop(columns="is_late")  # which leaves a partition empty
    model = covey.Segmenter().fit(frame)
    assert "of the 5,000 rows" in model.choice_.verdict
    expected = model.assign(table[1000:])
    np.testing.assert_array_equal(frame.assign(cluster=model.labels_)["cluster"].compute(), expected["cluster"])
    np.testing.assert_array_equal(model.assign(frame)["cluster_name"].compute(), expected["cluster_name"])
    covey.write_report(model, frame, tmp_path / "report.html")
    with pytest.raises(ValueError, match="one machine"):
        covey.Segmenter(3, balanced=True).fit(frame)


@pytest.mark.parametrize("name", ["GaussianMixture", "FuzzyCMeans", "AutoCluster"])
def test_a_nan_is_named_by_its_row(name):
    rows = X.copy()
    rows[4321, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 4321"):
        np.asarray(getattr(covey, name)(4).fit(da.from_array(rows, (1000, 4))).labels_)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_narrow_numbers_are_never_converted_whole(dtype, small_chunks, monkeypatch):
    rows = X.astype(dtype)
    expected = covey.KMeans(4, init=X[:4], tol=0).fit(rows.astype(float))
    monkeypatch.setattr("covey.centres.estimator.check.check_rows", None)
    model = covey.KMeans(4, init=X[:4], tol=0).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-5)
    np.testing.assert_array_equal(model.predict(rows), expected.labels_)
