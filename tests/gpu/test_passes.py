"""The GPU's passes, against slow and obvious ones."""

import numpy as np
import oracles
import pytest
import torch

from covey.backends.gpu import centre_type
from covey.backends.interface import Block
from covey.lloyd.gpu import blocks, survey
from covey.lloyd.gpu.run import GpuRun
from covey.lloyd.gpu.source import GpuSource
from covey.lloyd.loop import lloyd


def tensor_and_values(X, dtype, gpu):
    tensor = torch.tensor(X).to(gpu, dtype)
    return tensor, tensor.double().cpu().numpy().astype(centre_type(tensor))


def source_of(tensor, weights=None, **options):
    weights = None if weights is None else torch.tensor(weights, device=tensor.device)
    return GpuSource(tensor, weights, centre_type(tensor), 1, **options)


def assert_nearest(tensor, X, centres):
    labels = blocks.block_labels(Block(X=tensor), centres, False).cpu().numpy()
    np.testing.assert_array_equal(labels, oracles.squared_distances(X, centres).argmin(axis=1))


@pytest.mark.parametrize(
    ("dtype", "n", "d", "k"),
    [
        (torch.float32, 300, 1, 3),
        (torch.float32, 250, 3, 1),
        (torch.float16, 250, 16, 33),
        (torch.float16, 120, 100, 5),
        (torch.bfloat16, 600, 7, 130),
        (torch.float32, 60, 130, 4),
        (torch.float64, 200, 5, 6),
    ],
)
def test_steps_match_the_oracle(gpu, dtype, n, d, k):
    tensor, X = tensor_and_values(oracles.groups(n, d, k // 2 + 1, spread=2)[0], dtype, gpu)
    run = source_of(tensor).open(X[:k])
    n_steps = run.step(2, 0.0).n_steps
    assert run.relabel() == 0
    expected = oracles.lloyd(X, X[:k], n_steps)
    np.testing.assert_allclose(run.centres, expected, rtol=2 * np.finfo(X.dtype).eps, atol=1e-14 if d == 5 else 1e-9)
    np.testing.assert_array_equal(run.labels, oracles.squared_distances(X, run.centres).argmin(axis=1))
    np.testing.assert_array_equal(run.sizes, np.bincount(run.labels))
    assert run.measure() == pytest.approx(oracles.cost(X, run.centres), rel=1e-12)


def test_skipping_rows_changes_nothing_and_stops_on_the_gpu(gpu):
    tensor, X = tensor_and_values(oracles.groups(250, 2, 3, spread=2)[0], torch.float32, gpu)
    run, n_steps, settled = source_of(tensor).open(X[:6]), 0, False
    while not settled:
        taken, settled, _ = run.step(100, 0.0)
        n_steps += taken
    np.testing.assert_allclose(run.centres, oracles.lloyd(X, X[:6], n_steps), rtol=2e-7)
    np.testing.assert_array_equal(oracles.lloyd(X, X[:6], n_steps - 1), oracles.lloyd(X, X[:6], 100))
    assert (oracles.lloyd(X, X[:6], n_steps - 2) != oracles.lloyd(X, X[:6], 100)).any()
    assert (run._gaps > 0).float().mean() > 0.9


def near_ties(rng, d=8):
    """Rows that lie a few roundings of float32 from the middle of two centres."""
    centres = rng.normal(size=(6, d))
    pairs = rng.integers(6, size=(2, 120))
    return centres[pairs].mean(axis=0) + rng.normal(0, 1e-7, (120, d)), centres


HARD = {
    "near ties": lambda X, C: (X, C),
    "far from the origin": lambda X, C: (X + 1e4, C + 1e4),
    "tiny": lambda X, C: (X * 1e-36, C * 1e-36),
    "huge": lambda X, C: (X * 1e37, C * 1e37),
    "beyond float16": lambda X, C: (np.r_[X, X[:3] * 1e6], np.r_[C, C[:2] * 1e6]),
    "sentinels": lambda X, C: (np.r_[X, np.full((2, 8), [[3e38], [-3e38]])], np.r_[C, np.full((1, 8), 3e38)]),
    "far centres": lambda X, C: (X, C * 1e-3 + 1e4),
    "two far groups": lambda X, C: (np.r_[X[:60], X[60:] + 1e5], np.r_[C, C + 1e5]),
    "repeated centres": lambda X, C: (X, np.r_[C, C]),
}


@pytest.mark.parametrize("case", HARD)
def test_labels_are_exact(gpu, case):
    X, centres = HARD[case](*near_ties(np.random.default_rng(0)))
    assert_nearest(*tensor_and_values(X, torch.float32, gpu), centres.astype(np.float32))


@pytest.mark.parametrize(
    ("offset", "scale", "is_copied"), [(0, 1, False), (0, 1e4, False), (500, 1, True), (0, 1e-6, True)]
)
def test_float16_is_read_in_place_unless_that_would_blur_it(gpu, offset, scale, is_copied):
    X, centres = (offset + scale * values for values in near_ties(np.random.default_rng(1)))
    tensor, X = tensor_and_values(X, torch.float16, gpu)
    assert (source_of(tensor).survey.packed is not tensor) == is_copied
    assert_nearest(tensor, X, centres.astype(np.float32))


def test_ties_go_to_the_lowest_centre_of_any_tile(gpu):
    centres = np.random.default_rng(0).permutation([(i, j) for i in range(12) for j in range(12)]).astype(np.float32)
    assert_nearest(*tensor_and_values(centres[:60] + 0.5, torch.float32, gpu), centres)


@pytest.mark.parametrize(("d", "cosine"), [(5, True), (130, False)])
def test_rows_need_no_copy_on_a_full_gpu(gpu, monkeypatch, d, cosine):
    tensor, X = tensor_and_values(oracles.groups(60, d, 2)[0] + 50, torch.float32, gpu)
    centres = X[:5] / np.linalg.norm(X[:5], axis=1, keepdims=True) if cosine else X[:5]
    expected = blocks.block_labels(Block(X=tensor), centres, cosine)
    monkeypatch.setattr(survey, "_room_for_copy", lambda X: None)
    assert torch.equal(blocks.block_labels(Block(X=tensor), centres, cosine), expected)


@pytest.mark.parametrize("case", ["sentinel", "light rows", "small feature"])
def test_sums_keep_their_precision_over_a_wide_range(gpu, case):
    X, truth = oracles.groups(90, 2, 3, spread=0.1, dtype=np.float32)
    weights = np.where(truth == 1, 1e-40, 1e3) if case == "light rows" else None
    if case == "sentinel":
        X[truth == 2] *= 1e30
    if case == "small feature":
        X[:, 1] *= 1e-15
    run = source_of(torch.tensor(X, device=gpu), weights).open(X[[0, 3, 2]] if case != "sentinel" else X[:3])
    start = run.centres
    n_steps = run.step(3, 0.0).n_steps
    np.testing.assert_allclose(run.centres, oracles.lloyd(X, start, n_steps, weights), rtol=3e-7)


@pytest.mark.parametrize("sums_all_rows", [True, False], ids=["summed afresh", "transferred"])
def test_moving_rows_leaves_the_sums_that_adding_them_afresh_gives(gpu, monkeypatch, sums_all_rows):
    monkeypatch.setattr(GpuRun, "_are_many", lambda run, n_moves: sums_all_rows)
    rng = np.random.default_rng(0)
    tensor, X = tensor_and_values(rng.normal(size=(250, 3)), torch.float32, gpu)
    weights = rng.lognormal(0, 4, 250)
    source = source_of(tensor, weights, cosine=True)
    run = source.open(X[:5] / np.linalg.norm(X[:5], axis=1, keepdims=True))
    lloyd(run, 3, 0.0)
    fresh = source.open(run.centres)
    fresh.relabel()
    assert torch.equal(run._sums.sum(0), fresh._sums.sum(0))
    unit = X / np.linalg.norm(X.astype(float), axis=1, keepdims=True)
    np.testing.assert_allclose(run.totals()[0], (np.eye(5)[run.labels].T * weights) @ unit, rtol=1e-7)


def test_draws_follow_weight_and_distance(gpu):
    X, rng = np.arange(4, dtype=np.float32)[:, None], np.random.default_rng(0)
    source = source_of(torch.tensor(X, device=gpu), np.array([5.0, 4, 1, 0]))
    run = source.open(X[:1])
    run.label_only()
    assert run.measure() == pytest.approx(8)
    np.testing.assert_allclose(np.bincount(run.draw(4000, rng).astype(int)[:, 0]) / 4000, [0, 0.5, 0.5], atol=0.03)
    np.testing.assert_array_equal(run.farthest(3), [[2], [1]])
    np.testing.assert_array_equal(run.draw_apart(2, rng), [[1], [2]])
    np.testing.assert_array_equal(source.draw(4, rng), X[:3])


@pytest.mark.parametrize("n", [400, 4400])
def test_seeds_find_every_group_behind_a_far_outlier(gpu, n):
    X, truth = oracles.groups(n, 2, 7, spread=1e-3, dtype=np.float32)
    X[-1], truth[-1] = 1e12, 7
    seeds = source_of(torch.tensor(X, device=gpu)).seeds(8, np.random.default_rng(0))[0]
    assert oracles.same_partition(oracles.squared_distances(X, seeds).argmin(axis=1), truth)


def test_offsets_pass_two_to_the_31(gpu):
    if gpu.type != "cuda" or torch.cuda.mem_get_info(gpu)[0] < 12e9:
        pytest.skip("needs a GPU with 12 GB free")
    X = torch.randn(2**24 + 999, 128, dtype=torch.float16, device=gpu)
    X[-500:] += 50
    run = source_of(X).open(X[[0, 1, -1]].float().cpu().numpy())
    run.step(3, 0.0)
    assert run.sizes[2] == 500
    np.testing.assert_allclose(run.centres[2], X[-500:].double().mean(0).cpu(), rtol=1e-6)
    assert run.measure() == pytest.approx(X.numel(), rel=0.02)
