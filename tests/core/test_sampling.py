import numpy as np
import pytest

from covey.core.sampling import importance_sample


@pytest.mark.parametrize("unit", [None, 0, 1e-280, 1e280])
def test_a_sample_has_the_size_and_the_sums_of_all_rows(unit):
    rng = np.random.default_rng(0)
    weights, values = 1e20 * rng.exponential(size=100_000), rng.exponential(size=100_000)
    rows, shares = importance_sample(weights, None if unit is None else unit * values, 5000, rng)
    assert len(rows) == pytest.approx(5000, rel=0.05)
    assert (shares.sum(), shares @ values[rows]) == pytest.approx((weights.sum(), weights @ values), rel=0.05)


def test_a_heavy_row_and_a_far_one_are_kept_with_their_own_weights():
    weights, distances = np.ones((2, 10_000))
    weights[3], distances[7] = 1e4, 1e4
    rows, shares = importance_sample(weights, distances, 100, np.random.default_rng(0))
    assert shares[np.isin(rows, [3, 7])].tolist() == [1e4, 1]
