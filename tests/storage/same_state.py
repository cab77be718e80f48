"""Comparing two models value by value, by other means than the model file's."""

import dataclasses

import numpy as np
import polars as pl
import scipy.sparse as sp
from polars.testing import assert_frame_equal
from sklearn.base import BaseEstimator


def assert_same(got, wanted, place="model"):
    if sp.issparse(wanted):
        return assert_same(got.toarray(), wanted.toarray(), place)
    assert type(got) is type(wanted), place
    if isinstance(wanted, BaseEstimator):
        assert_same(dict(sorted(vars(got).items())), dict(sorted(vars(wanted).items())), place)
    elif dataclasses.is_dataclass(wanted):
        for field in dataclasses.fields(wanted):
            assert_same(getattr(got, field.name), getattr(wanted, field.name), f"{place}.{field.name}")
    elif isinstance(wanted, dict):
        assert list(got) == list(wanted), place
        for key in wanted:
            assert_same(got[key], wanted[key], f"{place}.{key}")
    elif isinstance(wanted, list | tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair, place)
    elif isinstance(wanted, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), place
        if wanted.dtype == object:
            assert_same(got.tolist(), wanted.tolist(), place)
        else:
            assert got.tobytes() == wanted.tobytes(), place
    elif isinstance(wanted, pl.DataFrame):
        assert_frame_equal(got, wanted, check_exact=True)
    else:
        assert got == wanted or (got != got and wanted != wanted), place
