"""`KMeans` on a GPU, as a user meets it."""

import pickle
import sys

import numpy as np
import oracles
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from backend_jobs import check_general_jobs
from sklearn.exceptions import ConvergenceWarning

import covey
from covey.backends import gpu as gpu_backends
from covey.core import chunks
from covey.lloyd import sharded
from covey.lloyd.gpu import blocks, survey

X, TRUTH = oracles.groups(120, 4, 3, spread=1.5, dtype=np.float32)
WEIGHTS = np.arange(120) % 4 * 1.5


def lloyd(device=None, **settings):
    return covey.KMeans(4, **{"init": X[:4], "max_iter": 2, "tol": 0, "device": device} | settings)


def assert_same_fit(model, expected):
    np.testing.assert_array_equal(torch.as_tensor(model.labels_).cpu(), expected.labels_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-6, atol=1e-7)
    assert model.cluster_centers_.dtype == expected.cluster_centers_.dtype
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-6)
    assert model.n_iter_ == expected.n_iter_
    np.testing.assert_array_equal(model.cluster_sizes_, expected.cluster_sizes_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_tensor_gives_the_processors_results_and_they_stay_on_its_gpu(gpu, metric):
    rows = np.r_[X[:-1], X[:1] * 0] if metric == "cosine" else X
    tensor, weights = torch.tensor(rows.T, device=gpu, requires_grad=True).T, torch.tensor(WEIGHTS, device=gpu)
    model = lloyd("cuda", metric=metric).fit(tensor, sample_weight=weights)
    expected = lloyd(metric=metric).fit(rows, sample_weight=WEIGHTS)
    assert_same_fit(model, expected)
    assert model.labels_.device == gpu
    assert torch.equal(model.predict(tensor), model.labels_)
    distances = model.transform(tensor)
    assert distances.device == gpu
    np.testing.assert_allclose(distances.cpu(), expected.transform(rows), rtol=1e-5, atol=1e-6)
    assert model.score(tensor, sample_weight=weights) == pytest.approx(-expected.inertia_, rel=1e-6)
    np.testing.assert_array_equal(tensor.detach().cpu(), rows)


def read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


@pytest.mark.parametrize(
    "rows",
    [read_only(X), X.astype(">f8")[::-1], X.astype(np.int16), pd.DataFrame(X, columns=list("abcd"))],
    ids=["read-only", "reversed", "integers", "frame"],
)
def test_rows_on_the_host_give_arrays(gpu, rows):
    model = lloyd("cuda", max_iter=1).fit(rows)
    assert_same_fit(model, lloyd(max_iter=1).fit(rows))
    assert type(model.labels_) is np.ndarray


def test_a_tensor_on_the_host_is_copied_in_slabs(gpu, monkeypatch):
    monkeypatch.setattr(gpu_backends, "_SLAB_BYTES", 200)
    tensor = torch.tensor(X).bfloat16()[::2]
    rows, values = gpu_backends.StreamedToGpu(tensor, 1, gpu), tensor.float().numpy()
    assert torch.equal(sharded.open_source(rows, 1, False).survey.X.cpu(), tensor)
    np.testing.assert_array_equal(
        sharded.predict(rows, X[:4], False), oracles.squared_distances(values, X[:4]).argmin(axis=1)
    )


def test_rows_that_exceed_the_gpu_are_streamed(gpu, monkeypatch):
    monkeypatch.setattr(gpu_backends, "room_on", lambda gpu: 1000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 128)
    monkeypatch.setattr(blocks, "check_enough", None)  # only resident rows reach it
    model, expected = lloyd("cuda").fit(X, sample_weight=WEIGHTS), lloyd().fit(X, sample_weight=WEIGHTS)
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(model.predict(X), expected.labels_)
    np.testing.assert_allclose(model.transform(X), expected.transform(X), rtol=1e-5)
    assert model.score(X) == pytest.approx(expected.score(X), rel=1e-6)
    with pytest.raises(ValueError, match="NaN in row 100 "):
        model.fit(np.where(np.arange(120)[:, None] == 100, np.nan, X))


@pytest.mark.parametrize(("free", "has_room"), [(0.9e9, False), (1.2e9, True)])
def test_a_nearly_full_gpu_keeps_a_gigabyte_for_seeding(gpu, monkeypatch, free, has_room):
    rows = torch.zeros((100_000, 8), device=gpu)
    allocate = torch.empty

    def within_free(size, *, dtype, device):
        if np.prod(size) * dtype.itemsize > free:
            raise torch.OutOfMemoryError
        return None if dtype == torch.uint8 else allocate(size, dtype=dtype, device=device)

    monkeypatch.setattr(torch, "empty", within_free)
    monkeypatch.setattr(gpu_backends, "copy_rows", lambda rows, target: None)
    assert (survey._room_for_copy(rows) is not None) == has_room
    assert (
        gpu_backends.StreamedToGpu(rows.cpu(), 1, gpu).uploaded(survey.working_bytes(*rows.shape)) is not None
    ) == has_room
    assert survey._room_for_copy(rows[:1000]) is not None


def test_the_search_finds_the_groups_and_a_seed_repeats_it(gpu):
    rows, truth = oracles.groups(900, 2, 5, spread=0.05, dtype=np.float32)
    first, again = (covey.KMeans(5, device="cuda", effort=0.05, random_state=0).fit(rows) for _ in range(2))
    assert oracles.same_partition(first.labels_, truth)
    assert first.inertia_ == pytest.approx(oracles.cost(rows, first.cluster_centers_), rel=1e-12)
    np.testing.assert_array_equal(first.cluster_centers_, again.cluster_centers_)


def test_the_search_breeds(gpu):
    search = covey.MemeticSearch(population_size=2)
    model = covey.KMeans(4, device="cuda", search=search, max_iter=2, effort=0.7, random_state=0).fit(X)
    assert model.n_evaluations_ > 2
    assert model.inertia_ == pytest.approx(oracles.cost(X, model.cluster_centers_), rel=1e-12)
    assert model.inertia_ < 1.03 * covey.KMeans(4, random_state=0).fit(X).inertia_


def test_empty_clusters_are_refilled(gpu):
    start = np.r_[X[:3], X[:1] + 1e3]
    assert_same_fit(lloyd("cuda", init=start).fit(X), lloyd(init=start).fit(X))


def test_too_few_distinct_rows_warn(gpu):
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows"):
        model = covey.KMeans(3, device="cuda", search="lloyd", random_state=0).fit(np.tile(X[:2], (5, 1)))
    assert model.inertia_ == 0


def test_a_model_leaves_the_gpu_behind(gpu, tmp_path, monkeypatch):
    model = lloyd("cuda", max_iter=1).fit(torch.tensor(X, device=gpu).bfloat16())
    covey.save(model, tmp_path / "model.covey")
    pickled, labels = pickle.dumps(model), model.labels_.cpu().numpy()
    rows = torch.tensor(X).bfloat16().float().numpy()
    monkeypatch.setitem(sys.modules, "torch", None)
    for copy in (pickle.loads(pickled), covey.load(tmp_path / "model.covey")):
        np.testing.assert_array_equal(copy.set_params(device="cpu").predict(rows), labels)


def test_the_processor_takes_tensors_too(gpu):
    tensor = torch.tensor(X, device=gpu, requires_grad=True)
    assert_same_fit(lloyd("cpu").fit(tensor), lloyd().fit(X))
    assert lloyd("cpu").fit(tensor.bfloat16()).cluster_centers_.dtype == np.float32


def test_transform_is_sharp_near_far_centres(gpu):
    rows = np.r_[X[:5], X[:5] + np.float64(1e9)]
    model = covey.KMeans(2, init=rows[[0, 5]]).fit(rows)
    expected = np.sqrt(oracles.squared_distances(rows, model.cluster_centers_))
    np.testing.assert_allclose(model.set_params(device="cuda").transform(rows), expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_named_by_its_row(gpu, dtype, value, cause):
    rows = torch.ones((600, 3), dtype=dtype, device=gpu)
    rows[[304, 599], 1] = value
    with pytest.raises(ValueError, match=f"{cause}, first in row 304 "):
        covey.KMeans(2, device="cuda").fit(rows)


def test_a_bad_value_is_named_by_its_file(gpu, tmp_path):
    np.save(tmp_path / "a.npy", X)
    np.save(tmp_path / "b.npy", np.where(np.arange(120)[:, None] == 7, np.nan, X))
    with pytest.raises(ValueError, match=r"b\.npy contains NaN in row 7 "):
        lloyd("cuda").fit(tmp_path)


@pytest.mark.parametrize(
    ("rows", "weights", "message"),
    [
        (sp.csr_array(X), None, "dense rows only"),
        (torch.ones(5), None, "2-D tensor"),
        (torch.ones(0, 4), None, "at least one row"),
        (X.astype(float) * 1e120, None, "Rescale"),
        (torch.tensor(X), -torch.ones(120), "negative in row 0"),
        (torch.tensor(X), torch.ones(3), "one weight a row"),
        (X, np.arange(120) < 3, "only 3 have a weight above zero"),
    ],
)
def test_bad_input_is_refused(gpu, rows, weights, message):
    with pytest.raises(ValueError, match=message):
        lloyd("cuda").fit(rows, sample_weight=weights)


def test_init_may_be_a_tensor_and_partial_fit_does_not_leave_the_gpu_unasked(gpu):
    tensor = torch.tensor(X, device=gpu, requires_grad=True)
    model = covey.KMeans(3, init=tensor[:3], max_iter=1, device="cuda")
    assert_same_fit(model.fit(tensor), covey.KMeans(3, init=X[:3], max_iter=1).fit(X))
    with pytest.raises(ValueError, match="device='cpu'"):
        model.partial_fit(tensor)
    assert model.set_params(device="cpu").partial_fit(tensor).cluster_sizes_.sum() == 2 * len(X)


def test_the_back_ends_of_a_gpu_do_jobs_that_are_not_kmeans(gpu, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2**12)
    rows = np.random.default_rng(0).normal(size=(6000, 3)) + np.arange(6000)[:, None] // 2000 * 5
    check_general_jobs(rows, rows, np.ndarray, "cuda")
    check_general_jobs(torch.tensor(rows, device=gpu), rows, torch.Tensor, "cuda")
