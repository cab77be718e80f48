import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

import covey


def table_and_distances(n):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(n, 2)) * [1, 1e6], rng.integers(4, size=(n, 3))]
    X[rng.random(X.shape) < 0.2], X[0] = np.nan, np.nan
    gaps = abs(X[:, None] - X)
    gaps[..., :2] /= np.nanmax(X[:, :2], axis=0) - np.nanmin(X[:, :2], axis=0)
    gaps[..., 2:] = np.sign(gaps[..., 2:])
    distances = np.ma.masked_invalid(gaps).mean(axis=2).filled(1)
    np.fill_diagonal(distances, 0)
    return pd.DataFrame(X, columns=list("abcde")).astype(dict.fromkeys("cde", "category")), distances


def test_distances_match_the_definition():
    table, expected = table_and_distances(101)
    np.testing.assert_allclose(covey.gower_distances(table), expected, atol=1e-14)


def test_other_rows_are_matched_by_name_and_capped():
    X = pl.DataFrame({"age": [20, 40], "plan": ["a", "b"], "same": [1, 1]})
    Y = pd.DataFrame({"same": [1, 1.5], "plan": ["new", "b"], "age": [30, 400]})
    np.testing.assert_allclose(covey.gower_distances(X, Y), np.array([[1.5, 3], [1.5, 2]]) / 3)


def test_silhouettes():
    table, distances = table_and_distances(301)
    labels = np.arange(301) % 4
    expected = metrics.silhouette_samples(distances, labels, metric="precomputed")
    np.testing.assert_allclose(covey.silhouette_samples(table, labels, metric="gower"), expected, atol=1e-12)
    score = covey.silhouette_score(table.astype(float), labels, metric="gower", categorical=["c", "d", "e"])
    assert score == pytest.approx(expected.mean())
