"""Each kind of cell, as the query reads it and as `predict` does."""

from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from covey.sql.features import read_value
from covey.tables.cells.spellings import infer_spellings
from covey.tables.columns.levels import digest_of
from covey.tables.encoders import (
    CategoryEncoder,
    DateEncoder,
    DurationEncoder,
    NumberEncoder,
    OptionEncoder,
    OrdinalEncoder,
    TickEncoder,
    YesNoEncoder,
)

FEW = settings(max_examples=5, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


def spelling_of(cells):
    return infer_spellings(pl.DataFrame({"x": cells}), force=True).get("x")


def assert_read_alike(database, encoder, cells, spelling=None):
    cells = pl.Series("x", cells)
    is_parsed = spelling is not None and cells.dtype == pl.String
    expected = encoder.read(spelling.parse(cells) if is_parsed else cells)
    assert not np.isnan(expected).all()
    found = database.values(cells, lambda steps: read_value(steps, encoder, spelling))
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=2e-5)


@pytest.mark.parametrize(
    "cells",
    [
        [1, -2, None, 99, 2**40],
        [1.5, 1e-7, 1e20, float("inf"), float("-inf"), float("nan")],
        ["1", " 2.50 ", "-3e2", ".5", "", " ", "NA", "n/a", "refused", "99", None, "007"],
        ["$1,234.50", "$7.25", "($30.00)", "-$5.00", "12", "USD 40"],
        ["1.234,50 €", "7,25 €", "1.234 €", "1\xa0234,00 €", "-"],
        ["12%", "7.5%", "100 %"],
        ["1.5k", "2.25M", "300", "4k", "1.2bn"],
        ["5 kg", "7.5kg", "80 kg"],
    ],
    ids=["whole", "floats", "text", "dollars", "euros", "shares", "multiples", "unit"],
)
def test_numbers(database, cells):
    assert_read_alike(database, NumberEncoder("x", missing_codes=(99.0,)), cells, spelling_of(cells))


def test_a_column_of_numbers_has_a_decimal_point_whatever_the_file_had(database):
    assert_read_alike(database, NumberEncoder("x"), [1.234, 1234.5, 7.0], spelling_of(["1.234,5", "7,25"]))


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-29", "1969-12-31", "0000-00-00", "soon", "", None],
        ["2024-01-31T10:20:30Z", "2024-01-31T23:00:00+05:30", "2024-03-01T01:00:00-08:00"],
        ["31/01/2024", "1/2/2024"] * 5 + ["31/13/2024"],
        ["01/31/2024 2:30 PM", "12/01/2024 12:05 AM", "3/4/2024 12:00 PM"],
        ["31.01.98", "15.06.03"],
        ["31-Jul-18", "1-Oct-17"],
        ["September 30, 2024", "Aug 1, 2023", "Friday, May 3, 2024"],
        ["31JAN2024", "01OCT2023"],
        ["2024-03", "2023-11"],
        ["Mar 2024", "Nov 2023"],
        ["2024年3月5日", "2023年11月25日"],
        [20240229, 202311, 45000, None],
    ],
    ids=lambda cells: ascii(cells[0]),
)
def test_dates_as_the_file_spelled_them(database, cells):
    assert_read_alike(database, DateEncoder("x"), cells, spelling_of(cells))


@FEW
@given(st.lists(st.datetimes(datetime(1000, 1, 1)), min_size=30, max_size=30))
def test_stored_dates_whatever_the_file_had(database, moments):
    assert_read_alike(database, DateEncoder("x"), moments, spelling_of(["31/01/2024"]))
    assert_read_alike(database, DateEncoder("x"), [*(each.date() for each in moments), date(2000, 2, 29), None])


def test_durations(database):
    encoder = DurationEncoder("x")
    assert_read_alike(database, encoder, [timedelta(seconds=75), timedelta(3, 3600), timedelta(1), None])
    assert_read_alike(database, encoder, [time(0, 5), time(14, 30, 15)])
    cells = ["1:15", "0:01:15.5", "2:30 PM", "12:10 AM", "-0:30", "45", "soon"]
    with pytest.warns(UserWarning, match="1h 20m counts as missing"):
        assert_read_alike(database, encoder, cells, spelling_of(cells))


def fitted(kind, levels):
    return kind.fit(pl.Series("x", levels * 10), is_named=True)


def test_levels_in_any_case_and_spacing(database):
    encoder = fitted(CategoryEncoder, ["New York", "Zürich", "Ärzte", "50 m²", "Acme Inc.", "NA"])
    cells = ["new  york", " NEW\xa0YORK\t", "ZÜRICH", "Zu\u0308rich", "Ärzte", "50 m²", "ACME INC", "Acme Inc.", "NA"]
    assert_read_alike(database, encoder, [*cells, "Bern", "", " ", None])


@pytest.mark.parametrize("cells", [[7, 12, 5, None], [7.0, 12.0, 0.5, 5.0], ["007", "7.0", "more", "5"]])
def test_levels_that_are_numbers(database, cells):
    assert_read_alike(database, fitted(CategoryEncoder, ["7", "12", "0.5", "more"]), cells)


@pytest.mark.parametrize("cells", [[True, False, None], [1, 0, 2], [1.0, 0.0], ["Y", "no", "Sí", "maybe"]])
def test_yes_and_no(database, cells):
    assert_read_alike(database, fitted(YesNoEncoder, ["yes", "no"]), cells)


@FEW
@given(st.lists(st.text("ab'\"\\%_;-?:$v1{}", min_size=1, max_size=8), min_size=8, max_size=8))
def test_levels_stay_text(database, levels):
    assert_read_alike(database, fitted(CategoryEncoder, levels[:6]), levels)


def test_masked_levels_are_found_by_their_digests(database):
    names = ["walnut", "émile", "a" * 60]
    encoder = CategoryEncoder("x", ("oak", *map(digest_of, names)), ("oak", "(value 2)", "(value 3)", "(value 4)"))
    assert_read_alike(database, encoder, ["Oak", "WALNUT", "Walnut.", "Émile", "a" * 60, "a" * 61, "tunlaw", "", None])


def test_survey_answers(database):
    scale = ("disagree", "neutral", "agree")
    assert_read_alike(database, OrdinalEncoder("x", keys=scale, labels=scale), ["Agree", "disagree ", "unsure", None])
    assert_read_alike(database, TickEncoder("x"), ["Email", "x", "", "No", "N/A", "0", None])
    option = OptionEncoder("x: tv", column="x", separator=";", option=";web tv;")
    assert_read_alike(database, option, ["Web TV", "radio ; web  tv;mail", "web tv show", "radio", " ", None])
