import numpy as np
import polars as pl
import pytest

from covey.tables.columns.preparation import fit_preparation
from covey.tables.columns.roles import infer_roles
from covey.tables.encoders import CategoryEncoder

RNG = np.random.default_rng(0)
N = 200


def some(*choices):
    return RNG.choice(choices, N)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("x", RNG.permutation(N) + 1000, "identifier"),
        ("x", RNG.integers(10**9, 9 * 10**9, N), "identifier"),
        ("x", [f"{code:05}" for code in RNG.integers(20_000, size=N)], "identifier"),
        ("zip", RNG.integers(10_000, 99_999, N), "identifier"),
        ("CustomerID", some(11, 12, 13), "identifier"),
        ("x", some("a@example.com", "b@example.com"), "identifier"),
        ("Full name", some("Ab Cd", "Ef Gh"), "identifier"),
        ("phone", RNG.integers(10**9, 2 * 10**9, N), "identifier"),
        ("sales_rep_name", some("Ab Cd", "Ef Gh"), "identifier"),
        ("account", RNG.integers(10**6, 10**7, N), "identifier"),
        ("last_login", some("2024-01-31", "2024-02-01", "2023-05-05"), "date"),
        ("created_at", RNG.integers(1_600_000_000, 1_700_000_000, N), "number"),
        ("x", some(*RNG.integers(10**7, 9 * 10**7, 20)), "identifier"),
        ("x", 25 * RNG.integers(20_000, 20_040, N), "number"),
        ("income", RNG.integers(20_000, 200_000, N), "number"),
        ("mobile", RNG.integers(30, size=N), "number"),
        ("x", some("$1.50", "$2", "$30"), "number"),
        ("store_id", some(1, 2, 3), "category"),
        ("TrafficType", some(1, 2, 3, 4), "category"),
        ("plan_name", some("basic", "plus"), "category"),
        ("x", some("NA", "EU", "APAC"), "category"),
        ("x", some("1", "2", "3", "more"), "category"),
        ("x", some("Yes", "no", "Y", "TRUE"), "yes/no"),
        ("x", some(0, 1), "yes/no"),
        ("x", some("2024-01-31", "2024-02-01", "2023-05-05"), "date"),
        ("notes", some("call back", "moved house"), "free text"),
        ("x", [f"the parcel came {days} days late" for days in range(N)], "free text"),
        ("x", some("USD", "usd ", "USD."), "constant"),
        ("x", [None] * N, "constant"),
        ("x", [[1, 2]] * N, "ignored"),
    ],
)
def test_roles(name, cells, role):
    assert infer_roles(pl.DataFrame({name: cells}), {})[0].role == role


def test_levels_merge_spellings_and_forget_rare_values():
    levels = CategoryEncoder.fit(pl.Series("x", ["Café"] * 9 + ["cafe\u0301 ", "007", "7", "secret", None]), False)
    assert levels.labels == ("Café", "007")
    np.testing.assert_array_equal(
        levels.read(pl.Series(["CAFÉ", "7.0", "secret", "", None])), [0, 1, 2, np.nan, np.nan]
    )


def test_missing_numbers_follow_the_regression_and_chunks_agree():
    shared = RNG.normal(size=(2000, 1))
    whole = pl.DataFrame(shared + 0.3 * RNG.normal(size=(2000, 3)), schema=["a", "b", "c"])
    preparation = fit_preparation(whole, infer_roles(whole, {}))
    full = preparation.encode(preparation.read(whole))[0]
    for gaps, rest in [(["a"], [1, 2]), (["a", "b"], [2])]:
        readings = preparation.read(whole.with_columns(pl.lit(None, pl.Float64).alias(name) for name in gaps))
        filled = preparation.encode(readings)[0]
        expected = full[:, rest] @ np.linalg.lstsq(full[:, rest], full[:, 0])[0]
        np.testing.assert_allclose(filled[:, 0], expected, atol=0.03)
        np.testing.assert_allclose(preparation.encode(readings[7:9])[0], filled[7:9])
