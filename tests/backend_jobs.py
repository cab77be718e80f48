"""Jobs that any back end must do: weighted column means, a sample, and the labels of a model that is not k-means."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import covey
from covey.backends.device import on_host
from covey.backends.inputs import open_backend


class Estimator(BaseEstimator):
    def __init__(self, device=None):
        self.device = device


def check_general_jobs(given, X, result_type, device=None):
    """`given` holds the values of `X`, three equal groups in order."""

    def column_sums(block):
        return on_host(block.weights) @ on_host(block.X)

    def apply(block, method):
        result = method(on_host(block.X))
        return result if isinstance(block.X, np.ndarray) else block.X.new_tensor(result)

    def row_numbers(block):
        return block.start + np.arange(len(block.X))

    weights = np.arange(len(X)) % 3
    with open_backend(Estimator(device), given, reset=True) as rows:
        weighted = rows.with_weights(weights)
        for each in weighted, weighted.persist(cache_bytes=0):
            np.testing.assert_allclose(each.map_reduce(column_sums) / weights.sum(), np.average(X, 0, weights))

        sample = weighted.sample(900, np.random.default_rng(0))
        assert 750 < len(sample.X) < 1050
        assert np.isin(sample.X, X[weights > 0]).all()
        assert sample.weights.sum() == pytest.approx(weights.sum(), rel=0.15)

        model = covey.GaussianMixture(3, random_state=0).fit(sample.X, sample_weight=sample.weights)
        labels = rows.map_blocks(apply, model.predict, dtype=np.intp)
        posteriors = rows.map_blocks(apply, model.predict_proba, dtype=np.float64, width=3)
        assert isinstance(labels, result_type)
        np.testing.assert_array_equal(on_host(labels), model.predict(X))
        np.testing.assert_allclose(on_host(posteriors), model.predict_proba(X), atol=1e-12)
        np.testing.assert_array_equal(rows.map_blocks(row_numbers, dtype=np.intp), np.arange(len(X)))
