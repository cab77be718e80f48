import json

import numpy as np
import polars as pl
import pytest
from cli.running import refused, run
from report.test_page import text_of
from scipy import stats
from tables.small_pieces import small_pieces

import covey
from covey.report.page import render
from covey.segments.outcomes import fit_outcomes, measure_outcomes
from covey.tables.example import planted_customers

PLAIN, TRUTH = planted_customers(600)
_RNG = np.random.default_rng(0)
TABLE = PLAIN.with_columns(
    Churn=np.where(_RNG.random(600) < np.array([0.1, 0.3, 0.7, 0.0])[TRUTH], "Yes", "No"),
    revenue=pl.Series(
        np.where(_RNG.random(600) < 0.1, np.nan, np.where(TRUTH < 0, 9e5, _RNG.gamma(2, 50, 600)))
    ).fill_nan(None),
)


@pytest.fixture(scope="module")
def model():
    return covey.Segmenter(4, method="kmeans", outcomes=["churn", "revenue"]).fit(TABLE)


def measured(cells, labels, numbers, **roles):
    table = pl.DataFrame({"y": cells})
    preparation = fit_outcomes(table, "y", roles.get("numeric"), roles.get("categorical"), {})
    return measure_outcomes(preparation, table, np.asarray(labels), numbers)


def test_outcomes_change_no_label_and_predict_needs_none(model, tmp_path):
    assert np.array_equal(model.labels_, covey.Segmenter(4, method="kmeans").fit(PLAIN).labels_)
    covey.save(model, tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    assert np.array_equal(loaded.predict(PLAIN), model.labels_)
    assert [each.outcomes for each in loaded.segments_] == [each.outcomes for each in model.segments_]
    assert not [each for each in model.segments_ if "churn" in (each.name + each.rule.text).lower()]


def test_the_figures_agree_with_scipy_and_count_outliers(model):
    for segment, profile in zip(model.segments_, model.profiles_.iter_rows(named=True), strict=True):
        rows = TABLE.filter(model.labels_ == segment.number)
        churn, revenue = segment.outcomes
        n_yes = (rows["Churn"] == "Yes").sum()
        assert (churn.mean, churn.share) == pytest.approx(
            (n_yes / rows.height, n_yes / (TABLE["Churn"] == "Yes").sum())
        )
        assert (churn.low, churn.high) == pytest.approx(
            stats.binomtest(n_yes, rows.height).proportion_ci(method="wilson")
        )
        known = rows["revenue"].drop_nulls().to_numpy()
        low, high = stats.ttest_1samp(known, 0).confidence_interval()
        assert (revenue.n_known, revenue.mean) == pytest.approx((len(known), known.mean()))
        assert (revenue.low, revenue.high) == pytest.approx((max(low, 0), high))
        assert revenue.share == pytest.approx(known.sum() / TABLE["revenue"].sum())
        assert (profile["Churn"], profile["revenue"]) == (churn.mean, revenue.mean)


def test_the_report_opens_with_them_the_highest_first(model):
    page = render(model, TABLE)
    assert page.index('id="outcomes"') < page.index('id="segments"')
    text = text_of(page)
    places = []
    for segment in sorted(model.segments_, key=lambda each: -each.outcomes[0].mean):
        churn = segment.outcomes[0]
        places.append(text.index(f"{segment.name} {churn.show(churn.mean)} {churn.show(churn.low)} to "))
    assert places == sorted(places)


def test_a_yes_or_no_is_coloured_by_its_yes(model):
    rates = [TABLE["newsletter"].filter(model.labels_ == each.number).cast(pl.String) for each in model.segments_]
    rates = np.array([each.drop_nulls().str.to_lowercase().is_in(["yes", "true"]).mean() for each in rates])
    profiles = [next(each for each in segment.profiles if each.column == "newsletter") for segment in model.segments_]
    assert profiles[rates.argmin()].contrast < 0 < profiles[rates.argmax()].contrast
    assert [int(each.shown.removesuffix("% yes")) for each in profiles] == pytest.approx(100 * rates, abs=3)


@pytest.mark.parametrize(
    ("cells", "roles", "expected"),
    [
        ([0, 0, 0, 1], {}, [("yes", 0.25)]),
        ([True, False, None, False], {}, [("yes", 1 / 3)]),
        (["stayed", "stayed", "stayed", "left"], {}, [("left", 0.25)]),
        (["won", "won", "lost", "open"], {}, [("won", 0.5), ("lost", 0.25), ("open", 0.25)]),
        (["$1.50", "$2.50", "$1,000.00", "$0.00"], {}, [(None, 251)]),
        ([1, 2, 2, 3], {"categorical": "y"}, [("2", 0.5), ("1", 0.25), ("3", 0.25)]),
        ([1, 2, 2, 3], {"categorical": "all"}, [(None, 2)]),
    ],
)
def test_kinds_of_outcome(cells, roles, expected):
    (outcomes,) = measured(cells * 10, np.zeros(40, int), [0], **roles)
    assert [(each.level, pytest.approx(each.mean)) for each in outcomes] == expected


def test_a_tiny_segment_cannot_be_worked_out():
    (large,), (tiny,) = measured([1.5, 2.5] * 10 + [777.25], [0] * 20 + [1], [0, 1], numeric="y")
    assert (large.overall, large.share) == (2, 1)
    assert np.isnan([tiny.mean, tiny.low, tiny.high, tiny.share]).all()


def test_rates_keep_two_digits_and_nothing_is_nothing():
    (none,), _ = measured([0.0, 0.37, 0.0, 0.91] * 5, [0, 1] * 10, [0, 1])
    assert (none.mean, none.low, none.high, none.share) == (0, 0, 0, 0)
    rate = none._replace(kind="rate")
    assert list(map(rate.show, [0, 0.0013, 0.01, 0.0999, 0.45, 0.987])) == [
        "0%",
        "0.13%",
        "1.0%",
        "10%",
        "45%",
        "98.7%",
    ]


def test_losses_have_no_share_and_large_numbers_keep_their_spread():
    (loss,), (gain,) = measured([-3.5, 9.5, -1.5, 8.5] * 5, [0, 1] * 10, [0, 1])
    assert np.isnan([loss.share, gain.share]).all()
    ((large,),) = measured([1e9 + 0.25, 1e9 + 1.25] * 10, [0] * 20, [0], numeric="y")
    assert large.high - large.low == pytest.approx(np.ptp(stats.ttest_1samp([0, 1] * 10, 0).confidence_interval()))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"outcomes": "Chrun"}, "nearest is 'Churn'"),
        ({"outcomes": "email"}, "'email' is read as identifier"),
        ({"outcomes": "joined"}, "'joined' is read as date"),
        ({"outcomes": "Churn", "weights": {"Churn": 1}}, "an outcome"),
        ({"outcomes": ["Churn"] * 21}, "at most 20"),
        ({"show": "mail"}, "no column 'mail'"),
        ({"show": ["email"]}, "one column"),
    ],
)
def test_bad_input_names_the_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        covey.Segmenter(**settings).fit(TABLE)


def test_show_names_typical_rows_and_nothing_else_does(model):
    table = TABLE.with_columns(product=pl.format("<b>Kettle {}", pl.int_range(pl.len()) // 2))
    named = covey.Segmenter(4, method="kmeans", show="product").fit(table)
    page = render(named, table)
    for segment in named.segments_:
        assert len({row.name for row in segment.typical_rows}) == 6
        for row in segment.typical_rows:
            assert (row.name, named.labels_[row.row]) == (table[row.row, "product"], segment.number)
            assert row.name in text_of(page)
    assert page.count("Kettle") == 24
    assert "<b>Kettle" not in page
    assert "Kettle" not in render(covey.Segmenter(4, method="kmeans").fit(table), table)


def test_the_command_in_memory_and_streamed(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("in.csv")
    assert "Churn" in run("fit in.csv -k 4 --method kmeans --outcome Churn,revenue --show customer_id -o a").stdout
    monkeypatch.setattr("covey.tables.frames.SAMPLE_ROWS", 300)
    with small_pieces(4096):
        run("fit in.csv -k 4 --method kmeans --outcome Churn --outcome revenue -o b")
    for out in "ab":
        summary = json.loads((tmp_path / out / "summary.json").read_text())
        assert summary["streamed"] == (out == "b")
        labelled = pl.read_csv(tmp_path / out / "labels.csv")
        for segment in summary["segments"]:
            rows = labelled.filter(cluster=segment["cluster"])
            expected = [(rows["Churn"] == "Yes").mean(), rows["revenue"].mean()]
            assert [each["mean"] for each in segment["outcomes"]] == pytest.approx(expected)
            assert segment["outcomes"][1]["high"] == pytest.approx(
                stats.ttest_1samp(rows["revenue"].drop_nulls(), 0).confidence_interval().high
            )
            assert ("name" in segment["typical_rows"][0]) == (out == "a")
    assert "no column 'lost'" in refused("fit in.csv --outcome lost")
    assert "--numeric" in refused("fit in.csv --outcome email")
    assert "--raw" in refused("fit in.csv --raw --show plan")
