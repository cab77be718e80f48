"""Attributes, parameters and input that would take a kernel out of bounds, or into a loop without end."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from storage.old_files import CLASSES, ESTIMATORS, POINTS, answers, fitted_on_points

import covey

NEEDED = {
    **dict.fromkeys(["KModes", "KPrototypes"], "encoded_centers_"),
    **dict.fromkeys(["AgglomerativeClustering", "DivisiveClustering", "Genie"], "rows_"),
    "DBSCAN": "components_",
    "GaussianMixture": "means_",
    "HDBSCAN": "_points",
    "KMedoids": "_medoids",
    "Leiden": "_points",
    "NetworkClassifier": "mean_",
    "SelfOrganizingMap": "codebook_",
    "SpectralClustering": "_points",
    "UMAP": "embedding_",
}
"""What `predict` measures against, where that is not `cluster_centers_`."""
CHANGES = {
    "wide": lambda array: np.tile(array, 500),
    "narrow": lambda array: array[..., :1],
    "empty": lambda array: array[:0],
    "deep": lambda array: np.stack([array, array]),
    "infinite": lambda array: np.full_like(array, np.inf),
    "text": lambda array: np.full(array.shape, "x"),
    "none": lambda array: None,
}


@pytest.mark.parametrize(
    "name",
    sorted({*ESTIMATORS} - {"AutoCluster", "GridClustering", "SampledClustering", "Segmenter", "TableClassifier"}),
)
def test_an_assigned_array_that_does_not_fit_is_named(name, tmp_path):
    fitted, attribute = fitted_on_points(name), NEEDED.get(name, "cluster_centers_")
    for change in CHANGES.values():
        model = copy.copy(fitted)
        setattr(model, attribute, change(getattr(fitted, attribute)))
        with pytest.raises(ValueError, match=f"{attribute}|weights_|precisions_"):
            answers(pickle.loads(pickle.dumps(model)), POINTS)
        with pytest.raises(ValueError, match="Cannot save"):
            covey.save(model, tmp_path / "model.covey")


@pytest.mark.parametrize("change", CHANGES)
def test_prototypes_that_do_not_fit_are_named(change):
    model = copy.deepcopy(fitted_on_points("AutoCluster"))
    chosen = model._prototypes["chosen"]
    model._prototypes["chosen"] = chosen._replace(points=CHANGES[change](chosen.points))
    with pytest.raises(ValueError, match="prototypes"):
        answers(pickle.loads(pickle.dumps(model)), POINTS)


@pytest.mark.parametrize("name", ["KMeans", "KMedians", "FuzzyCMeans", "Forel", "AutomataClustering"])
def test_assigned_centres_of_any_number_and_type_serve(name):
    model = fitted_on_points(name)
    for centres in [[0, 0], [18, 0]], np.array([[0, 18], [0, 0]], ">i2").T:
        model.cluster_centers_ = centres
        np.testing.assert_array_equal(model.predict(POINTS), POINTS[:, 0] > 9)


@pytest.mark.parametrize("attribute", ["cluster_centers_", "hits_"])
@pytest.mark.parametrize("change", ["wide", "empty", "infinite"])
def test_a_map_does_not_train_on_from_arrays_that_do_not_fit(attribute, change):
    model = fitted_on_points("SelfOrganizingMap")
    setattr(model, attribute, CHANGES[change](getattr(model, attribute)))
    with pytest.raises(ValueError, match=attribute):
        model.partial_fit(POINTS)


def test_batches_go_on_from_assigned_centres():
    model = covey.KMeans(2, search="lloyd", random_state=0).partial_fit([[0], [10]])
    model.cluster_centers_ = np.array([[100.0], [200.0]])
    assert model.partial_fit([[102], [204]]).cluster_centers_.tolist() == [[101], [202]]


@pytest.mark.parametrize(
    "merges", [[[0, 1, 1, 2], [0, 2, 2, 3]], [[0, 3, 1, 2], [1, 2, 2, 3]], [[0], [1]], [[np.nan] * 4] * 2]
)
def test_a_cut_refuses_what_is_no_linkage_matrix(merges):
    model = covey.AgglomerativeClustering().fit([[0], [1], [5]])
    model.linkage_matrix_ = np.array(merges, float)
    with pytest.raises(ValueError, match="not a linkage matrix"):
        model.cut(2)


def malformed(dense):
    for kind in sp.csr_array, sp.csc_matrix, sp.bsr_array:
        for part, places, values in ("indices", 3, 10**8), ("indices", 3, -1), ("indptr", [1, -1], [10**8, 0]):
            matrix = kind(dense)
            getattr(matrix, part)[places] = values
            yield matrix
    matrix = sp.coo_array(dense)
    matrix.coords[0][3] = 10**8
    yield matrix
    matrix = sp.lil_array(dense)
    matrix.data[3] *= 999
    yield matrix


@pytest.mark.parametrize(
    ("call", "dense"),
    [
        (covey.KMeans(3).fit, POINTS),
        (covey.Forel().fit, POINTS.astype(int)),
        (covey.choose_k, POINTS),
        (lambda X: covey.davies_bouldin_score(X, CLASSES), POINTS),
        (covey.HDBSCAN(metric="precomputed").fit, cdist(POINTS, POINTS)),
        (lambda graph: covey.AgglomerativeClustering(connectivity=graph).fit(POINTS), cdist(POINTS, POINTS)),
    ],
)
def test_a_malformed_sparse_matrix_is_refused(call, dense):
    for matrix in malformed(dense):
        with pytest.raises(ValueError, match="malformed"):
            call(matrix)


@pytest.mark.parametrize("name", ["FarthestPairClustering", "Forel", "AutomataClustering", "KMeans"])
def test_weights_of_any_range(name):
    model = fitted_on_points(name).fit(POINTS, sample_weight=np.r_[1e300, np.full(89, 1e-300)])
    np.testing.assert_allclose(model.cluster_centers_[model.labels_[0]], POINTS[0])


def test_a_start_far_outside_the_rows():
    far = np.full((3, 2), 1e200)
    assert np.isfinite(covey.AutomataClustering(3, init=far, random_state=0).fit(POINTS).inertia_)
    with pytest.raises(ValueError, match="far outside X"):
        covey.KMeans(3, init=lambda X, k, random_state: far).fit(POINTS)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: covey.NetworkClassifier(2**63).fit(POINTS, CLASSES), "n_hidden"),
        (lambda: covey.SelfOrganizingMap(n_epochs=10**10).fit(POINTS), "n_epochs"),
        (lambda: covey.HDBSCAN(alpha=1e300).fit(POINTS), "alpha"),
        (lambda: covey.MemeticSearch(2**31), "population_size"),
        (lambda: covey.minimize(np.sum, [(0, 1)], covey.GeneticSearch(10**15)), "A population of"),
    ],
)
def test_a_huge_parameter_is_named(call, error):
    with pytest.raises((ValueError, MemoryError), match=error):
        call()


def test_more_steps_than_an_integer_holds_are_no_limit():
    endless = covey.KMedoids(3, max_iter=10**30, random_state=0).fit(POINTS)
    assert endless.inertia_ == fitted_on_points("KMedoids").inertia_
