"""The quick checks of the usual inputs give what scikit-learn's give."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from covey.core.validation import check_rows

X = np.arange(12).reshape(4, 3)
COLUMNS = {"a": X[:, 0].astype("float32"), "b": X[:, 1].astype("int8"), "c": X[:, 2].astype("float32")}
INPUTS = [
    *(X.astype(dtype) for dtype in ("int64", "uint8", "bool", "float16", "float32", ">f8")),
    np.asfortranarray(X, "float32"),
    np.arange(900_000).reshape(3, -1).T,
    pd.DataFrame(COLUMNS),
    *(frame({"a": X[:, 0], "b": X[:, 1] > 4}) for frame in (pd.DataFrame, pl.DataFrame)),
    pd.DataFrame(X),
    pd.DataFrame(COLUMNS).convert_dtypes(),
    pl.DataFrame({"a": [1, None], "b": [0.5, 2]}),
]


@pytest.mark.parametrize("rows", INPUTS)
def test_values_dtype_and_features_are_scikit_learns(rows):
    ours, theirs = BaseEstimator(), BaseEstimator()
    ours.feature_names_in_ = np.array(["from an earlier fit"], object)
    expected = validate_data(theirs, rows, dtype=[np.float64, np.float32], ensure_all_finite=False)
    for reset in (True, False):
        found = check_rows(ours, rows, reset)
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.c_contiguous
    np.testing.assert_equal(vars(ours), vars(theirs))


def test_other_features_are_named():
    estimator = BaseEstimator()
    assert check_rows(estimator, pl.DataFrame(COLUMNS), True).dtype == np.float32
    with pytest.raises(ValueError, match="same order"):
        check_rows(estimator, pd.DataFrame(COLUMNS)[["c", "b", "a"]], False)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        check_rows(estimator, X, False)
    with pytest.raises(TypeError, match="Sparse data"):
        check_rows(estimator, sp.csr_array(X), True, accept_sparse=False)
