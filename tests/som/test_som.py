import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey import SelfOrganizingMap

rng = np.random.default_rng
IRIS = load_iris().data
SQUARE = rng(0).uniform(size=(2000, 2))
quick = settings(max_examples=40, deadline=None, derandomize=True)
grids = st.fixed_dictionaries(
    {
        "shape": st.tuples(st.sampled_from([2, 4, 8]), st.integers(1, 9)),
        "topology": st.sampled_from(["plane", "cylinder", "torus"]),
        "lattice": st.sampled_from(["rectangular", "hexagonal"]),
    }
)


def naive_map_distances(shape, topology, lattice):
    row, column = np.divmod(np.arange(np.prod(shape)), shape[1])
    height, shift = (np.sqrt(3) / 2, 0.5) if lattice == "hexagonal" else (1, 0)
    places = column + shift * (row % 2) + 1j * height * row
    across, down = [-1, 0, 1] if topology == "torus" else [0], [0] if topology == "plane" else [-1, 0, 1]
    copies = np.array([a * shape[1] + 1j * b * shape[0] * height for a in across for b in down])
    return np.abs(places[:, None, None] - places[:, None] + copies).min(axis=2)


def naive_distances(X, codebook):
    return np.sqrt(np.nansum(np.square(X[:, None] - codebook), axis=2))


def problem(grid, d, has_gaps):
    X = rng(d).normal(size=(90, d))
    X[:, 1:][rng(1).random((90, d - 1)) < 0.2 * has_gaps] = np.nan
    return X, rng(2).normal(size=(np.prod(grid["shape"]), d))


@pytest.mark.filterwarnings("ignore:The rows fall on only")
@parametrize_with_checks(
    [SelfOrganizingMap(), SelfOrganizingMap((3, 4), n_clusters=2, training="online")],
    expected_failed_checks=lambda model: (
        {"check_sample_weight_equivalence_on_dense_data": "the order is random"} if model.training == "online" else {}
    ),
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@quick
@given(grids, st.sampled_from([1, 3, 17, 60]), st.booleans())
def test_batch_epochs_match_the_definition(grid, d, has_gaps):
    (X, codebook), weights, gaps = problem(grid, d, has_gaps), rng(3).integers(4, size=90), naive_map_distances(**grid)
    model = SelfOrganizingMap(**grid, init=codebook, n_epochs=3, sigma=1.2, sigma_final=0.3).fit(
        X, sample_weight=weights
    )
    for sigma in (1.2, 0.6, 0.3):
        pulls = np.exp(-(gaps[:, naive_distances(X, codebook).argmin(axis=1)] ** 2) / (2 * sigma**2)) * weights
        codebook = pulls @ np.nan_to_num(X) / (pulls @ np.isfinite(X))
    if len(np.unique(codebook.round(9), axis=0)) == len(codebook):  # twin units leave the winner to rounding
        np.testing.assert_allclose(model.codebook_, codebook, atol=1e-9)
    distances = naive_distances(X, model.codebook_)
    first, second = distances.argsort(axis=1, kind="stable")[:, :2].T
    np.testing.assert_allclose(model.map_distances(), gaps, atol=1e-12)
    np.testing.assert_allclose(model.transform(X), distances)
    np.testing.assert_allclose(distances[np.arange(90), model.labels_], distances.min(axis=1))
    assert model.quantization_error(X) == pytest.approx(distances.min(axis=1).mean())
    assert model.topographic_error(X) == pytest.approx((gaps[first, second] > 1.42).mean(), abs=0.05)
    touch = np.isclose(gaps, 1)
    heights = (naive_distances(model.codebook_, model.codebook_) * touch).sum(axis=1) / touch.sum(axis=1)
    np.testing.assert_allclose(model.u_matrix().ravel(), heights)


@quick
@given(grids, st.sampled_from([1, 3, 17]), st.booleans())
def test_online_steps_match_the_definition(grid, d, has_gaps):
    (X, codebook), gaps = problem(grid, d, has_gaps), naive_map_distances(**grid)
    schedule = {"sigma": 2, "sigma_final": 0.5, "beta": lambda done: 0.9 * (1 - done) + 0.05, "horizon": 60}
    model = SelfOrganizingMap(**grid, init=codebook, **schedule).partial_fit(X[:40]).partial_fit(X[40:])
    for step, row in enumerate(X):
        done = min(step / 60, 1)
        pulls = np.exp(-(gaps[naive_distances(row[None], codebook).argmin()] ** 2) / (2 * (2 * 0.25**done) ** 2))
        pulls[pulls <= 2**-10] = 0
        codebook = codebook + schedule["beta"](done) * pulls[:, None] * np.nan_to_num(row - codebook)
    np.testing.assert_allclose(model.codebook_, codebook, atol=1e-9)
    assert model.hits_.sum() == 90


@pytest.mark.parametrize(
    ("topology", "lattice", "n_pairs"),
    [
        ("plane", "rectangular", 38),
        ("plane", "hexagonal", 53),
        ("cylinder", "rectangular", 42),
        ("torus", "rectangular", 48),
        ("torus", "hexagonal", 72),
    ],
)
def test_geometry_of_a_grid_that_is_not_square(topology, lattice, n_pairs):
    model = SelfOrganizingMap((6, 4), topology=topology, lattice=lattice).fit(IRIS)
    assert np.isclose(model.map_distances(), 1).sum() == 2 * n_pairs == model.grid_.neighbour_pairs().size
    if n_pairs == 48:
        assert model.map_distances()[0, -1] == pytest.approx(np.sqrt(2))


def test_a_hexagonal_map_of_its_own_positions():
    row, column = np.divmod(np.arange(24), 4)
    places = np.c_[column + 0.5 * (row % 2), row * np.sqrt(3) / 2]
    X = places + rng(0).normal(0, 0.05, places.shape)
    model = SelfOrganizingMap((6, 4), lattice="hexagonal").fit(X)
    model.codebook_ = places
    assert model.topographic_error(X) == 0
    np.testing.assert_allclose(model.u_matrix(), np.ones((6, 4)))
    np.testing.assert_array_equal(model.predict(X), np.arange(24))


@pytest.mark.parametrize(
    "options",
    [{}, {"init": "random"}, {"init": "sample"}]
    + [{"training": "online", "beta": beta} for beta in ("linear", "inverse", "exponential")],
    ids=str,
)
def test_a_map_unfolds_over_a_square(options):
    model = SelfOrganizingMap((14, 14), random_state=0, **options).fit(SQUARE)
    assert model.quantization_error(SQUARE) < 0.033  # an even grid has 0.027
    assert model.topographic_error(SQUARE) < 0.06


def test_the_shortcut_gives_as_good_a_map():
    X = SQUARE @ rng(1).normal(size=(2, 100))
    exact, quicker = (SelfOrganizingMap((14, 14), shortcut=on).fit(X) for on in (False, True))
    assert not np.array_equal(exact.codebook_, quicker.codebook_)
    assert quicker.quantization_error(X) == pytest.approx(exact.quantization_error(X), rel=0.02)
    assert quicker.topographic_error(X) < exact.topographic_error(X) + 0.02


def test_a_cylinder_closes_round_a_ring():
    angles = 2 * np.pi * SQUARE[:, 0]
    model = SelfOrganizingMap((30, 1), topology="cylinder").fit(np.c_[np.cos(angles), np.sin(angles)])
    assert model.u_matrix() == pytest.approx(np.full((30, 1), 2 * np.pi / 30), rel=0.25)


def test_the_starts():
    flat, loose = (SelfOrganizingMap((5, 9), init=name, n_epochs=0).fit(IRIS).codebook_ for name in ("pca", "random"))
    np.testing.assert_allclose(
        np.linalg.eigvalsh(np.cov(flat.T, ddof=0))[2:], np.linalg.eigvalsh(np.cov(IRIS.T, ddof=0))[2:]
    )
    np.testing.assert_allclose(np.linalg.norm(loose - IRIS.mean(axis=0), axis=1), np.sqrt(IRIS.var(axis=0).sum()))


def test_the_second_pass_settles_each_unit_on_its_rows():
    first, second = (SelfOrganizingMap((6, 6), settle=settle).fit(IRIS) for settle in (False, True))
    means = [IRIS[first.labels_ == j].mean(axis=0) if first.hits_[j] else first.codebook_[j] for j in range(36)]
    np.testing.assert_allclose(second.codebook_, means)


def test_mirrored_input():
    mirrored = SelfOrganizingMap((4, 4), mirror=True).fit(IRIS)
    np.testing.assert_allclose(mirrored.codebook_[:, :4], mirrored.codebook_[:, :3:-1])
    np.testing.assert_array_equal(mirrored.predict(IRIS), mirrored.labels_)


@pytest.mark.parametrize("training", ["batch", "online"])
@pytest.mark.parametrize(
    ("unit", "offset", "dtype"),
    [(1e-200, 0, "f8"), (1e200, 0, "f8"), (1e-25, 0, "f4"), (1e25, 0, "f4"), (100, 1e6, "f4")],
)
def test_units_and_offsets_change_nothing(training, unit, offset, dtype):
    X, y = make_blobs(300, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    moved = (X * unit + offset).astype(dtype)
    plain, other = (
        SelfOrganizingMap((5, 6), n_clusters=3, training=training, random_state=0).fit(Z) for Z in (X, moved)
    )
    assert adjusted_rand_score(y, other.labels_) == 1
    assert other.quantization_error(moved) / unit == pytest.approx(plain.quantization_error(X), rel=0.02)
    np.testing.assert_array_equal(other.predict(np.tile(moved, (50, 1))), np.tile(other.labels_, 50))


def test_units_are_grouped_despite_missing_cells():
    X, y = make_blobs(600, n_features=8, centers=5, random_state=0)
    X[:, 1:][rng(0).random((600, 7)) < 0.25] = np.nan
    before = X.copy()
    assert adjusted_rand_score(y, SelfOrganizingMap(n_clusters=5, random_state=0).fit_predict(X)) > 0.97
    np.testing.assert_array_equal(X, before)


def test_the_number_of_clusters_can_be_chosen():
    assert (
        SelfOrganizingMap(n_clusters="auto", random_state=0)
        .fit(make_blobs(500, 5, centers=4, random_state=0)[0])
        .n_clusters_
        == 4
    )


def test_a_stream_keeps_its_cluster_numbers():
    X, y = make_blobs(3000, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)
    model = SelfOrganizingMap((5, 5), n_clusters=3, random_state=0).partial_fit(X[:1500])
    early = model.predict(X)
    for batch in np.split(X[1500:], 15):
        model.partial_fit(batch)
    np.testing.assert_array_equal(model.predict(X), early)
    assert adjusted_rand_score(y, early) == 1


def test_duplicate_rows():
    y = np.repeat([0, 1, 2], [50, 30, 20])
    X = np.array([[0.0, 0], [5, 5], [9, 0]])[y]
    assert adjusted_rand_score(y, SelfOrganizingMap(n_clusters=3).fit_predict(X)) == 1
    with pytest.warns(ConvergenceWarning, match="only 3 units"):
        assert adjusted_rand_score(y, SelfOrganizingMap(n_clusters=5).fit_predict(X)) == 1


def test_threads_change_nothing():
    X = rng(0).normal(size=(20_000, 40)).astype("f4")
    one, three = (SelfOrganizingMap((12, 12), n_epochs=3, n_jobs=n_jobs).fit(X) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.codebook_, three.codebook_)


def test_a_loaded_map_predicts_and_learns_on(tmp_path):
    model = SelfOrganizingMap((4, 6), n_clusters=3, topology="torus", lattice="hexagonal", random_state=0).fit(IRIS)
    covey.save(model, tmp_path / "map.covey")
    loaded = covey.load(tmp_path / "map.covey")
    np.testing.assert_array_equal(loaded.predict(IRIS), model.labels_)
    np.testing.assert_array_equal(loaded.partial_fit(IRIS).codebook_, model.partial_fit(IRIS).codebook_)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"shape": (5, 4), "topology": "torus", "lattice": "hexagonal"}, IRIS, "even number of rows"),
        ({"shape": 7}, IRIS, "pair"),
        ({"shape": (2000, 2000)}, IRIS, "limits"),
        ({"shape": (2, 2), "n_clusters": 5}, IRIS, "as many units"),
        ({"shape": (2, 2), "init": IRIS[:5]}, IRIS, "init has shape"),
        ({"beta": lambda done: 2}, IRIS, "from 0 to 1"),
        ({"sigma": 0}, IRIS, "sigma"),
        ({}, np.r_[IRIS, [[np.nan] * 4]], "Row 150.*all NaN"),
        ({}, np.c_[IRIS, np.full(150, np.nan)], "Column 4.*all NaN"),
        ({}, np.r_[IRIS, [[np.nan, np.inf, 0, 0]]], "infinity, in row 150"),
    ],
)
def test_bad_input(options, X, message):
    with pytest.raises(ValueError, match=message):
        SelfOrganizingMap(**options).fit(X)
