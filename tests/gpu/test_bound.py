"""The interpreter adds products as NumPy does. Tensor cores truncate, so the scores' bounds meet a model of them."""

import numpy as np
import oracles
import pytest
import torch

from covey.backends.gpu import centre_type
from covey.lloyd.gpu.source import GpuSource


def truncated(values, unit):
    return np.trunc(values / unit) * unit


def tensor_core_products(rows, centres):
    """Exact products join the total four at a time. Terms keep 25 bits of the largest, and the total keeps 24."""
    totals = np.zeros((len(rows), len(centres)))
    for first in range(0, rows.shape[1], 4):
        products = rows[:, None, first : first + 4] * centres[None, :, first : first + 4]
        terms = np.concatenate([totals[..., None], products], axis=2)
        unit = np.ldexp(1.0, np.frexp(np.abs(terms).max(axis=2, keepdims=True))[1] - 25)
        totals = truncated(terms, unit).sum(axis=2)
        totals = truncated(totals, np.ldexp(1.0, np.frexp(totals)[1] - 24))
    return totals.astype(np.float32)


def rounding_one_way(rng, shape):
    """Every value loses nearly half a step of float16 towards zero, and rows point the same way or the opposite."""
    values = 1 + rng.integers(4, size=shape) * 2.0**-10 + 0.499 * 2.0**-10
    return values * np.resize([1, -1, 0], shape[0])[:, None]


def one_large_value(rng, shape):
    """The small products are all cut off beside the first."""
    values = np.full(shape, 2.0**-12 * 0.999)
    values[:, 0] = 1
    return values * np.resize([1, -1, 0], shape[0])[:, None]


def many_scales(rng, shape):
    return rng.normal(size=shape) * 10 ** rng.uniform(-9, 4, (shape[0], 1))


@pytest.mark.parametrize("make", [rounding_one_way, one_large_value, many_scales])
@pytest.mark.parametrize(("dtype", "d"), [(torch.float32, 3), (torch.float32, 384), (torch.float16, 384)])
def test_scores_enclose_the_squared_distances(gpu, make, dtype, d):
    rng = np.random.default_rng(0)
    X, centres = torch.tensor(make(rng, (30, d))).to(gpu, dtype), make(rng, (4, d)).astype(np.float32)
    source = GpuSource(X, None, centre_type(X), 1)
    rows, shared = source.survey, source.open(centres)._shared
    panel, norms, errors = (shared[name][:4].cpu().numpy() for name in ("panel", "norms", "errors"))
    squares, reach = rows.terms.cpu().numpy().T[:, :, None]
    products = tensor_core_products(rows.packed[:, :d].double().cpu().numpy(), panel[:, :d].astype(float))

    lower = norms - 2 * products + squares - reach * errors
    upper = np.maximum(lower, 0) + 2 * reach * errors + np.float32(3 * rows.slack) * (squares + norms)
    exact = oracles.squared_distances(X.double().cpu().numpy(), centres) * float(rows.frame[-1]) ** 2
    assert lower.dtype == upper.dtype == np.float32
    assert (lower <= exact).all()
    assert (exact <= upper).all()
    if make is not many_scales:
        assert (upper - lower <= 4e-3 * (squares + norms) + 1e-9).all()
