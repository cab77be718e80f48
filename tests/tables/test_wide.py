"""Tables with many features."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics import adjusted_rand_score

import covey
from covey.tables.columns import covariance, relevance

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("n_features", [12, 300])
def test_gaps_are_filled_by_regression(n_features):
    rows = RNG.normal(size=(400, 3)) @ RNG.normal(size=(3, n_features)) + RNG.normal(size=(400, n_features))
    precision = covariance.precision_of(rows)
    assert isinstance(precision, covariance.LowRank) == (n_features == 300)
    dense = np.eye(n_features) @ precision
    np.testing.assert_allclose(dense @ covariance.inverse(precision), np.eye(n_features), atol=1e-9)

    is_gap = RNG.random((30, n_features)) < np.linspace(0, 1, 30)[:, None]
    filled = np.where(is_gap, np.nan, rows[:30])
    covariance.estimate_missing(filled, precision)
    for row, gaps, estimate in zip(rows, is_gap, filled, strict=False):
        expected = -np.linalg.solve(dense[gaps][:, gaps], dense[gaps][:, ~gaps] @ row[~gaps])
        np.testing.assert_allclose(estimate[gaps], expected, atol=1e-7)
        assert np.array_equal(estimate[~gaps], row[~gaps])


def test_links_between_columns_are_chi_squared_tests_in_any_blocks(monkeypatch):
    shared = RNG.integers(3, size=(900, 1))
    codes = np.where(RNG.random((900, 5)) < [0.9, 0.6, 0.5, 0, 0], shared, RNG.integers(3, size=(900, 5)))
    codes[RNG.random(codes.shape) < 0.1] = -1
    both = codes[(codes[:, :2] >= 0).all(axis=1)]
    statistic = chi2_contingency(np.histogram2d(both[:, 0], both[:, 1], 3)[0]).statistic
    strength = relevance._Links(codes, 5).of(slice(0, 5))[0]
    assert strength[0, 1] == pytest.approx(np.sqrt((statistic - 4) / len(both)), rel=1e-4)

    scores = np.c_[shared + RNG.normal(size=(900, 3)), np.where(codes < 0, np.nan, codes)]
    whole = relevance.judge_columns(list("abcdefgh"), scores, np.arange(8) < 3)
    monkeypatch.setattr(relevance, "BLOCK_CELLS", 1)
    in_blocks = relevance.judge_columns(list("abcdefgh"), scores, np.arange(8) < 3)
    assert [each.weight for each in in_blocks[0]] == pytest.approx([each.weight for each in whole[0]], rel=1e-4)
    assert whole.blocks.tolist() == in_blocks.blocks.tolist() == [0, 0, 0, 0, 0, 0, 1, 2]


def test_the_model_grows_in_step_with_the_features(tmp_path):
    truth, sizes = RNG.integers(3, size=200), []
    for width in 300, 900:
        model = covey.Segmenter(3).fit(RNG.normal(size=(3, width))[truth] + RNG.normal(size=(200, width)))
        assert adjusted_rand_score(truth, model.labels_) == 1
        covey.save(model, tmp_path / "model.covey")
        sizes.append((tmp_path / "model.covey").stat().st_size)
    assert sizes[1] < 3.3 * sizes[0]


def test_too_many_features_are_refused():
    levels = pl.DataFrame({f"q{place}": np.char.add("v", (np.arange(150) % 50).astype(str)) for place in range(170)})
    with pytest.raises(ValueError, match="over 8,192 features"):
        covey.Segmenter().fit(levels)
    with pytest.raises(ValueError, match="over 8,192 columns"):
        covey.Segmenter().fit(np.zeros((3, 8193)))
