"""Numbers, durations and dates as people and shops write them."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import covey
from covey.tables.cells.spellings import infer_spellings, parse_columns
from covey.tables.columns.roles import infer_roles
from covey.tables.encoders.number import find_missing_codes

RNG = np.random.default_rng(0)


def read(cells, name="x", **others):
    table = pl.DataFrame({name: cells, **others})
    return parse_columns(table, infer_spellings(table))[name].to_list()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([" $1,234.00 ", " $(300.00)", " $-   ", "($5.50)"], [1234, -300, 0, -5.5]),
        ([" 1.234,50 € ", " -   € ", "-3,00 € ", "12,- €"], [1234.5, 0, -3, 12]),
        ([" 1,234.00 ", " -   ", "-", "(2.00)"], [1234, 0, None, -2]),
        (["10.50 DR", "3.25 CR", "4.00", "1.50-"], [10.5, -3.25, 4, -1.5]),
        (["'-5.5", '="12"', "'+3", "\t-2"], [-5.5, 12, 3, -2]),
        (["54.2K", "3.2M", "870", "1.1B"], [54_200, 3_200_000, 870, 1_100_000_000]),
        (["$1.2m", "$450k", "$2bn"], [1_200_000, 450_000, 2e9]),
        (["1,2 Mio. €", "300 Tsd. €", "80 €"], [1_200_000, 300_000, 80]),
        (["1.5万", "2亿", "300"], [15_000, 2e8, 300]),
        (["5 m", "12 m", "7.5 m"], [5, 12, 7.5]),
        (["300 K", "77 K"], [300, 77]),
        (["5 kg", "2 kg", "500 g"], [5, 2, 0.5]),
        (["2 MB", "3 MB", "500 KB", "1 GB"], [2, 3, 0.5, 1000]),
        (["1 day", "3 days", "2 weeks"], [1, 3, 14]),
        (["5'11\"", "6' 2\"", "5 ft 4 in"], [71, 74, 64]),
        (["4.5/5", "3/5"], [4.5, 3]),
        (["$5", "USD 6", "7 USD"], [5, 6, 7]),
        (["CHF 12.-", "CHF 3.50"], [12, 3.5]),
        (["1.2 Cr", "50 Lakh"], [12_000_000, 5_000_000]),
        (["$9.50/mo", "Free", "Free", "$20/mo"], [9.5, 0, 0, 20]),
        (["50%", "25", "0.1", "75%"], [0.5, 0.25, 0.1, 0.75]),
        (["1h41", "3.11:11:00", "1 year 6 months"], [6060, 299_460, 47_336_400]),
        (["56.24", "2:18.84"], [56.24, 138.84]),
        (["Thursday, April 11, 2024", "0000-00-00"], [date(2024, 4, 11), None]),
        (["Jun-25", "Jan-24"], [date(2025, 6, 1), date(2024, 1, 1)]),
        (["2024/01/05 2:30:00 PM GMT+1"], [datetime(2024, 1, 5, 13, 30)]),
        (["7%", "12.5 %"], [0.07, 0.125]),
        (["<0.5", "1.25", "3.5", ">100"], [0.5, 1.25, 3.5, 100]),
        (["19:10", "1:19:10", "0:59.5"], [1150, 4750, 59.5]),
        (["1h 20m", "45m", "2 hours 5 min", "PT1H30S"], [4800, 2700, 7500, 3630]),
        (["0 days 00:19:10", "2 days 03:00:00"], [1150, 183_600]),
        (["2:30 PM", "12:05 am", "12:00:30 PM"], [52_200, 300, 43_230]),
    ],
)
def test_amounts_and_durations(cells, values):
    assert read(cells) == values


@pytest.mark.parametrize(
    "cells",
    [
        ["18-24", "25-34", "65+", "<18"],
        ["1", "2", "3+", "3+", "3+", "1", "2"],
        ["1,5", "2", "2,4,5", "3"],
        ["1", "2", "3", "4", "1,2", "1,3", "2,4", "3,4", "4,1"],
        ["16:9", "4:3"],
        [*map(str, range(536_300, 536_500)), *(f"C{number}" for number in range(536_500, 536_506))],
        ['="007"', '="012"'],
        [*map(str, range(113_800, 113_830)), *(f"PC {number}" for number in range(17_590, 17_600))],
    ],
)
def test_bands_choices_and_codes_stay_text(cells):
    assert read(cells) == cells


def test_a_pair_of_choices_beside_decimal_points_is_no_decimal():
    assert read(["1,5", "5", "1"], hours=["2.5", "3.25", "4"]) == ["1,5", "5", "1"]
    assert read(["1,5", "5", "1"], hours=["2,5", "3,25", "4"]) == [1.5, 5, 1]
    assert read(["12,75", "5", "1,1"], hours=["2.5", "3.25", "4"]) == [12.75, 5, 1.1]


@pytest.mark.parametrize("others", [["refused", "ND"], ["10-20", "about 30 or so"], ["05", "07"]])
def test_a_column_that_is_mostly_numbers_is_no_identifier(others):
    cells = [*RNG.integers(10, 400, 140).astype(str), *RNG.choice(others, 60)]
    assert infer_roles(pl.DataFrame({"x": cells}), {})[0].role == "number"


def test_cells_that_are_lost_are_announced():
    cells = [*RNG.normal(50, 9, 40).round(2).astype(str), *["refused"] * 60]
    with pytest.warns(UserWarning, match="'x' has no number in 60 of 100 rows"):
        model = covey.Segmenter(2, numeric="x").fit({"x": cells})
    assert model.columns_[0].missing_share == 0.6


def test_several_currencies_are_refused():
    with pytest.raises(ValueError, match=r"'price' mixes amounts in . and in .; convert"):
        covey.Segmenter().fit({"price": [f"{'$€'[row % 2]}{row}.50" for row in range(50)]})


@pytest.mark.parametrize(
    ("name", "years", "first", "last"),
    [
        ("date_of_birth", [49, 55, 68, 70, 99, 3], 1949, 2003),
        ("DOB", [41, 45], 1941, 1945),
        ("hired", [62, 68, 75, 24], 1962, 2024),
        ("matures", [26, 35, 44, 55], 2026, 2055),
    ],
)
def test_two_digit_years_stay_together(name, years, first, last):
    days = read([f"13/03/{year:02}" for year in years], name)
    assert (min(days), max(days)) == (date(first, 3, 13), date(last, 3, 13))


@pytest.mark.parametrize(
    ("real", "codes"),
    [
        (RNG.integers(1, 6, 300), (99,)),
        (RNG.integers(1, 6, 300), (8, 9)),
        (RNG.integers(1, 3, 300), (7, 9)),
        (RNG.integers(0, 11, 300), (77, 88, 99)),
        (RNG.integers(1, 8, 300), (-9, -8, -1)),
        (RNG.integers(18, 80, 300), (-1, 999)),
        (RNG.normal(10, 8, 300), (-999.9,)),
        (RNG.integers(-3, 4, 300), (-99,)),
        (RNG.integers(1, 10, 300), ()),
        (RNG.integers(2, 6, 300), (9,)),
        (RNG.integers(0, 400, 300), (-1,)),
        (RNG.lognormal(10, 1, 300).round(), (-999,)),
        (RNG.choice([9, 19, 29, 99], 300), ()),
        (RNG.integers(0, 100, 3000), ()),
        (RNG.integers(-1, 2, 300), ()),
        (RNG.choice([9, 19, 49, 99], 300), ()),
        (RNG.choice([1, 2, 3, 7], 300), ()),
        (RNG.choice([3, 6, 9], 300), ()),
        (RNG.poisson(2, 3000), ()),
    ],
)
def test_codes_for_no_answer(real, codes):
    assert find_missing_codes(np.sort(np.r_[real, np.repeat(codes, 12)])) == codes


def test_codes_give_the_segments_that_blanks_give():
    truth = RNG.integers(3, size=300)
    means = np.array([[1, 3, 5, 1], [5, 1, 3, 5], [3, 5, 1, 3]])
    ratings = np.clip((means[truth] + RNG.normal(0, 0.5, (300, 4))).round(), 1, 5)
    is_skipped = RNG.random(ratings.shape) < 0.06
    coded, blank = (np.where(is_skipped, filler, ratings) for filler in (99, np.nan))
    model = covey.Segmenter().fit(coded)
    assert model.n_clusters_ == 3
    assert np.array_equal(model.labels_, covey.Segmenter().fit(blank).labels_)
    assert model.assign(coded[:40]).equals(model.assign(blank[:40]))
    assert "99 read as no answer" in model.columns_[0].treatment
    assert "99" not in covey.Segmenter(3, numeric="column_1").fit(coded).columns_[0].treatment
