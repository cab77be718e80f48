"""Columns that say nothing of the rows' groups: a number in other units, and the rounds of a collection."""

import numpy as np
import polars as pl
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from covey import Segmenter

X, TRUTH = make_blobs(360, 4, centers=3, random_state=1)
TABLE = pl.DataFrame(X, ["length", "depth", "mass", "span"], orient="row")


def weights_of(model):
    return {column.name: column.weight for column in model.columns_}


def test_a_number_in_other_units_changes_nothing():
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(500, 5)) + X[:1, :1], orient="row")
    first = Segmenter().fit(table)
    second = Segmenter().fit(table.with_columns(converted=1.8 * pl.first() + 32))
    assert weights_of(second) == weights_of(first) | {"converted": 0}
    np.testing.assert_array_equal(second.labels_, first.labels_)


def test_named_rounds_of_a_study_are_no_groups():
    rng = np.random.default_rng(0)
    rounds = rng.integers(3, size=len(X))
    days = np.datetime64("2020-05-01") + 365 * rounds + rng.integers(20, size=len(X))
    model = Segmenter().fit(TABLE.with_columns(seen=days, wave=np.array(["first", "second", "third"])[rounds]))
    assert weights_of(model)["seen"] == 0
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.98


def test_a_date_with_bands_but_no_bursts_stays():
    ages = np.maximum(np.array([20, 150, 300])[TRUTH] + np.random.default_rng(0).integers(-60, 60, len(X)), 0)
    table = TABLE.with_columns(last_order=np.datetime64("2025-01-01") - ages, status=np.where(ages < 100, "on", "off"))
    assert weights_of(Segmenter().fit(table))["last_order"] > 0
