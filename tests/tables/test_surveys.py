"""Ordered answers, tick boxes, lists of options, long answers and skipped questions."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score

import covey
from covey.plot.findings import findings_of
from covey.report.sections import outliers_of
from covey.tables.columns.levels import count_levels
from covey.tables.columns.roles import infer_roles
from covey.tables.columns.scales import find_scale

AGREEMENT = np.array(["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"])
OPTIONS = np.array(["Email", "Phone", "Social media (posts, messages)", "Letter", "Shop", "App"])
N = 300
TRUTH = np.arange(N) % 3


def ratings(seed=0):
    rng = np.random.default_rng(seed)
    means = np.array([[1, 5, 3, 1, 5, 3], [5, 3, 1, 3, 1, 5], [3, 1, 5, 5, 3, 1]])[TRUTH]
    return np.clip(np.round(rng.normal(means, 0.7)), 1, 5).astype(int)


def in_words(numbers):
    return pl.DataFrame({f"q{place}": AGREEMENT[column - 1] for place, column in enumerate(numbers.T)})


def ticks():
    return np.random.default_rng(0).random((N, 6)) < np.where(np.arange(6) // 2 == TRUTH[:, None], 0.95, 0.03)


def as_lists(ticked, separator, options=OPTIONS):
    return pl.Series("channels", [separator.join(options[row]) or None for row in ticked])


def scale_of(answers):
    cells = pl.Series(sorted(answers) * 5)
    return [level.label for level in find_scale(count_levels(cells), len(cells))]


def roles_of(table):
    return [column.role for column in infer_roles(pl.DataFrame(table), {})]


@pytest.mark.parametrize(
    "scale",
    [
        "Strongly disagree|Disagree|Slightly disagree|Slightly agree|Agree|Strongly agree",
        "Disagree strongly|Disagree a little|Neutral|Agree a little|Agree strongly",
        "Very Inaccurate|Moderately Inaccurate|Slightly Inaccurate|Slightly Accurate|Moderately Accurate|Very Accurate",
        "Not at all important|Not very important|Somewhat important|Very important|Extremely important",
        "Extremely dissatisfied|Somewhat dissatisfied|Neither satisfied nor dissatisfied|Extremely satisfied",
        "Not like me at all|Not like me|A little like me|Somewhat like me|Like me|Very much like me",
        "None at all|A little|A moderate amount|A lot|A great deal",
        "Not at all|A little bit|Moderately|Quite a bit|Extremely",
        "Never|Almost never|Rarely|Occasionally|Sometimes|Often|Very often|Almost always|Always",
        "Definitely not|Probably not|Might or might not|Probably yes|Definitely yes",
        "Terrible|Very poor|Poor|Fair|Good|Very good|Excellent",
        "Very difficult|Difficult|Neutral|Easy|Very easy",
        "Much worse|Worse|About the same|Better|Much better",
        "Far too little|Too little|About right|Too much|Far too much",
        "Low|Medium|High|Very_High",
        "StronglyDisagree|Disagree|Agree|StronglyAgree",
        "Never|Less than once a month|Monthly|2-3 times a month|Once a week|Several times a week|Every day",
        "1 - Not at all likely|2|3|4|5 - Extremely likely",
        "1. Poor|2. Passable|3. Decent|4. Excellent",
        "Disagree (1)|Lean against (2)|Lean for (3)|Agree (4)",
        "Under 18|18-24|25\u201334|35 to 64|65 or older",
        "$0 - $24,999|$25,000 - $49,999|$100,000 - $149,999|$150,000+",
        "<25k|25-50k|50k-100k|over 100k",
        "Less than 6 months|6 months to 1 year|1-2 years|More than 2 years",
        "0|1|2|3+",
        "None of the time|A little of the time|Some of the time|Most of the time|All of the time",
        "Not at all|Several days|More than half the days|Nearly every day",
        "Unimportant|Of little importance|Moderately important|Important|Very important",
        "Very untrue of me|Untrue of me|Somewhat untrue of me|Neutral|Somewhat true of me|True of me",
        "Not at all|To a small extent|To some extent|To a moderate extent|To a great extent|To a very great extent",
        "Well below expectations|Below expectations|Meets expectations|Exceeds expectations",
        "Never|Less than monthly|Monthly|Weekly|Daily or almost daily",
        "No, never|Yes, sometimes|Yes, often",
        "Less than high school|High school degree|Some college or Associate degree|Bachelor degree|Graduate degree",
        "★|★★|★★★",
    ],
)
def test_answers_are_put_in_order(scale):
    assert scale_of(scale.split("|")) == scale.split("|")
    assert scale_of([*scale.split("|"), "Don't know"]) == scale.split("|")


@pytest.mark.parametrize(
    "levels",
    [
        "Yes|No|Don't know",
        "Yes|No|No phone service",
        "High Street|Middle Lane|Low Road",
        "Left|Right|Both",
        "Low|High|Other",
        "1. North|2. South|3. East",
        "Married|Never married|Divorced",
        "2024-01|2024-02|2024-03",
        "0-1|0-2|1-1|2-1",
        "A1|A2|A3",
        "1,2|1,3|2",
    ],
)
def test_other_levels_have_no_order(levels):
    assert scale_of(levels.split("|")) == []


def test_answers_in_words_give_the_segments_of_their_numbers(tmp_path):
    numbers = ratings()
    numbers[numbers[:, 0] == 2, 0] = 1  # Nobody gave this answer, and the ranks above it must stay.
    words = in_words(numbers)
    plain = pl.DataFrame(numbers, words.columns, orient="row")
    is_skipped = pl.int_range(N) % 17 == 0
    words = words.with_columns(q1=pl.when(is_skipped).then(pl.lit("Don't know")).otherwise("q1"))
    plain = plain.with_columns(q1=pl.when(~is_skipped).then("q1"))
    model = covey.Segmenter().fit(words)
    np.testing.assert_allclose(model.prepare(words), covey.Segmenter().fit(plain).prepare(plain))
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.95
    covey.save(model, tmp_path / "model.covey")
    shouted = words.select(pl.all().str.to_uppercase())
    assert np.array_equal(covey.load(tmp_path / "model.covey").predict(shouted), model.labels_)
    with pytest.warns(UserWarning, match="Check the answers in column 'q0'"):
        model.predict(words.with_columns(pl.col("q0").replace("Strongly agree", "Agree very much")))
    with pytest.raises(ValueError, match="'q0' seems to have changed"):
        model.predict(words.with_columns(q0=pl.lit("D'accord")))


def test_numbered_answers_are_no_amounts(tmp_path):
    answers = np.array(["1. Never", "2. Sometimes", "3. Often"])[np.minimum(np.arange(60) % 6, 2)]
    pl.DataFrame({"a": answers, "b": np.arange(60) % 7}).write_csv(tmp_path / "survey.csv")
    assert roles_of(covey.read_table(tmp_path / "survey.csv"))[0] == "ordinal"


def test_numbered_answers_that_many_questions_share_are_a_scale_in_any_language():
    answers = np.array(["1 = nie", "2 = selten", "3 = manchmal", "4 = oft", "5 = immer"])
    words = pl.DataFrame(answers[ratings() - 1].tolist(), orient="row")
    plain = pl.DataFrame(ratings(), words.columns, orient="row")
    np.testing.assert_allclose(*(covey.Segmenter(3).fit(table).prepare(table) for table in (words, plain)))
    assert roles_of(words[:, :2]) == ["category"] * 2


def test_a_rare_answer_is_no_outlier():
    numbers = np.maximum(ratings(), 4)
    numbers[0, 0] = 1
    preparation = covey.Segmenter(2).fit(in_words(numbers).with_columns(x=numbers[:, 0])).space_.preparation
    assert not preparation.are_extreme(preparation.read(in_words(numbers).with_columns(x=numbers[:, 0]))).any()


@pytest.mark.parametrize(
    "form",
    [
        lambda ticked: {name: np.where(box, "x", None) for name, box in zip(OPTIONS, ticked.T, strict=True)},
        lambda ticked: {
            f"Which? {name}": np.where(box, name, None) for name, box in zip(OPTIONS, ticked.T, strict=True)
        },
        lambda ticked: {f"Q5_{at}": np.where(box, 10.0 * at + 10, np.nan) for at, box in enumerate(ticked.T)},
        lambda ticked: {"channels": as_lists(ticked, ";")},
        lambda ticked: {"channels": as_lists(ticked, ", ")},
        lambda ticked: {"channels": as_lists(ticked[:, ::-1], "|", OPTIONS[::-1])},
        lambda ticked: {"channels": as_lists(ticked, ",", np.array(["1", "2", "3", "10", "11", "12"]))},
    ],
)
def test_every_form_of_ticks_gives_the_segments(form, tmp_path):
    table = pl.DataFrame({name: list(cells) for name, cells in form(ticks()).items()})
    model = covey.Segmenter(3).fit(table)
    assert {column.role for column in model.columns_} <= {"tick box", "multi-select"}
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.9
    shares = sorted(profile.overall_shares[1] for profile in model.segments_[0].profiles)
    np.testing.assert_allclose(shares, np.sort(ticks().mean(axis=0)), atol=0.01)
    covey.save(model, tmp_path / "model.covey")
    assert np.array_equal(covey.load(tmp_path / "model.covey").predict(table), model.labels_)


def test_a_list_takes_one_weight_and_shows_no_person():
    options = np.array([*OPTIONS[:5], "Alice Abara"])
    table = in_words(ratings()).with_columns(as_lists(ticks(), "; ", options))
    model = covey.Segmenter(3, weights={"channels": 2}).fit(table)
    assert model.columns_[-1].weight == 2
    assert [profile.column for profile in model.segments_[0].profiles[6:]] == [
        f"channels: {option}" for option in sorted(OPTIONS[:5])
    ]


def test_what_only_looks_like_ticks():
    rng = np.random.default_rng(0)
    gaps = rng.random(N) < 0.3
    table = {
        "currency": np.where(gaps, None, "EUR").tolist(),
        "unit": np.where(gaps, None, "kg").tolist(),
        "variant": np.char.add(rng.choice(["red, ", "blue, ", "grey, "], N), rng.choice(["cotton", "wool", "silk"], N)),
    }
    assert roles_of(table) == ["constant", "constant", "category"]


def test_long_answers_and_questions_are_categories():
    answers = np.array(
        [
            "I compare prices in several shops before I buy anything at all",
            "I buy whatever I bought the last time without thinking about it",
            "I ask my friends and family what they would choose in my place",
        ]
    )[TRUTH].tolist()
    answers[:20] = [f"Other: it depends on reason {row}" for row in range(20)]
    assert roles_of({"q7": answers, "Which description fits you best?": answers}) == ["category"] * 2
    assert roles_of({"How often do you read your email": AGREEMENT[TRUTH]}) == ["ordinal"]
    items = dict(zip([*"abcde", "I trust the brand"], ratings().T, strict=True))
    assert roles_of(items) == ["number"] * 6


@pytest.mark.parametrize("name", ["rownames", "row.names", "X", "column_1"])
def test_stored_row_names_are_not_clustered(name):
    assert roles_of({name: np.random.default_rng(0).choice(4 * N, N, replace=False) + 60_000}) == ["identifier"]


def test_nearly_blank_rows_are_flagged_and_shape_no_segment():
    table = in_words(ratings())
    is_blank = np.arange(N) >= 276
    gappy = table.with_columns(pl.when(pl.Series(~is_blank)).then(pl.exclude("q0")))
    model = covey.Segmenter().fit(gappy)
    assert model.outliers_[is_blank].all()
    assert model.outliers_[~is_blank].mean() < 0.02
    assert adjusted_rand_score(TRUTH[~is_blank], model.labels_[~is_blank]) > 0.95
    assert model.assign(gappy).equals(model.assignments_)
    assert ["they are nearly blank", str(is_blank.sum())] in outliers_of(findings_of(model, gappy)).rows


def test_many_who_skipped_the_questions_do_not_swamp_a_segment():
    is_blank = np.arange(N) >= 210
    table = in_words(ratings()).select(pl.when(pl.Series(~is_blank)).then(pl.all()))
    model = covey.Segmenter(4).fit(table)
    assert model.outliers_[is_blank].all()
    assert adjusted_rand_score(np.where(is_blank, 3, TRUTH), model.labels_) > 0.95
