import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from segments.given_labels import explained, names, sampled

from covey.segments.description import describe
from covey.segments.titles import column_titles

RNG = np.random.default_rng
HALVES = np.arange(300) % 2
RANK = "Please rank these films in order of preference, with 1 being your favourite: Space Saga: "
SEEN = "Which of the following films have you seen? Select all that apply.: Space Saga: "


def random_table(seed, n_rows, k):
    """Groups that overlap, in a smooth column, a count, a column of many zeros and a category. All have gaps."""
    rng = RNG(seed)
    labels = rng.permutation(np.arange(n_rows) % k)
    shifts = rng.normal(size=(4, k))[:, labels] * rng.uniform(0.3, 3) + rng.normal(size=(4, n_rows))
    columns = {
        "spend": 40 + 9 * shifts[0],
        "visits": np.round(30 + 3 * shifts[1]),
        "debt": np.maximum(shifts[2], 0) * 7.7,
        "plan": np.array(["basic", "plus", "premium"], object)[np.digitize(shifts[3], [-0.5, 0.5])],
    }
    for name, column in columns.items():
        column[rng.random(n_rows) < rng.uniform(0, 0.5, k)[labels]] = None if name == "plan" else np.nan
    return columns | {"plan": columns["plan"].tolist()}, labels


def meeting(words, cells):
    """Which cells meet words such as "at least 3 but under 7", read as a person would."""
    cells = np.array(cells)
    if cells.dtype.kind != "f":
        return np.isin(cells, re.split(", | or ", words))
    meets = np.isfinite(cells)
    for part in words.split(" but "):
        values = [float(each.replace(",", "")) for each in re.findall(r"-?\d[\d,.]*", part)]
        meets &= {
            "at least #": cells >= values[0],
            "under #": cells < values[0],
            "over #": cells > values[0],
            "# or less": cells <= values[0],
            "# to #": (cells >= values[0]) & (cells <= values[-1]),
            "# or #": np.isin(cells, values),
            "exactly #": cells == values[0],
            "#": cells == values[0],
        }[re.sub(r"-?\d[\d,.]*", "#", part)]
    return meets


tables = st.builds(random_table, st.integers(0, 999), st.integers(150, 400), st.integers(2, 7))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(tables)
def test_names_differ_and_are_true_of_most_rows(table):
    columns, labels = table
    segments = explained(columns, labels)
    assert len({frozenset(segment.name.lower().split(", ")) for segment in segments}) == len(segments)
    for segment in segments:
        is_inside = labels == segment.number
        has_name = np.ones(len(labels), bool)
        for trait, evidence in zip(segment.traits, segment.evidence, strict=True):
            name = next(name for name in columns if name in trait)
            values, own = re.match(r"(?:(.*) for )?>?(\d+)% of them", evidence).groups()
            if trait.endswith("missing"):
                holds = np.array([cell is None or cell != cell for cell in columns[name]])
            else:
                holds = meeting(values or trait.partition(": ")[2] or "0", columns[name])
            assert holds[is_inside].mean() >= 0.6
            assert holds[is_inside].mean() == pytest.approx(int(own) / 100, abs=0.0101)
            for grade, most in ("very ", 0.21), ("high ", 0.42), ("low ", 0.42), ("many ", 0.42), ("few ", 0.42):
                assert not trait.startswith(grade) or holds.sum() <= most * np.isfinite(columns[name]).sum()
            has_name &= holds | (trait not in segment.name.lower())
        assert has_name[is_inside].mean() > 0.5


@settings(max_examples=25, deadline=None, derandomize=True)
@given(tables)
def test_a_rule_means_what_it_says_and_has_no_idle_part(table):
    columns, labels = table
    for segment in explained(columns, labels):
        rule = segment.rule
        if not rule.conditions:
            continue
        is_inside = labels == segment.number
        parts = [part.split(" is ") for part in re.split(",? and ", rule.text)]
        assert len({name for name, _ in parts}) == len(parts)
        tests = np.array([meeting(words, columns[name]) for name, words in parts])
        meets = tests.all(axis=0)
        assert (rule.recall, rule.precision) == pytest.approx((meets[is_inside].mean(), is_inside[meets].mean()))
        for place in range(len(parts)):
            assert np.delete(tests, place, axis=0).all(axis=0).sum() > meets.sum()


def test_bands_of_one_column_are_graded():
    spend = RNG(0).normal(100, 10, 1000)
    labels = spend.argsort().argsort() // 200
    grades = ["Very low", "Low", "Medium", "High", "Very high"]
    assert names({"spend": spend}, labels) == [f"{grade} spend" for grade in grades]
    many = names({"spend": spend}, spend.argsort().argsort() // 100)
    assert len(set(many)) == 10
    assert all(re.fullmatch(r"[A-Za-z ]+ spend( \(typically [\d.]+\))?", name) for name in many)


def test_a_good_rating_is_never_called_low():
    stars = np.where(np.arange(300) < 60, 4, 5)
    stars[:24] = np.arange(24) % 3 + 1
    assert names({"stars": stars}, (np.arange(300) >= 60).astype(int))[0] == "Stars: lower"


def test_the_few_who_answered_do_not_name_a_segment():
    rng = RNG(0)
    is_blank = (HALVES == 0) & (rng.random(300) < 0.85)
    columns = {
        "score": np.where(is_blank, np.nan, 100 * HALVES + rng.normal(size=300)),
        "plan": np.where(is_blank, None, np.array(["basic", "plus"])[HALVES]).tolist(),
        "visits": rng.normal(size=300) + 2 * HALVES,
    }
    segment = explained(columns, HALVES)[0]
    assert set(segment.traits) <= {"low visits", "score: missing", "plan: missing"}
    assert segment.name == "Low visits"
    assert [profile.shown for profile in segment.profiles[:2]] == ["mostly missing"] * 2


def test_those_who_skipped_a_survey_are_not_named_by_their_empty_boxes():
    rng = RNG(0)
    columns = {f"answer {name}": np.where(HALVES, rng.normal(size=300), np.nan) for name in "abcdefgh"}
    columns["Seen"] = np.where(HALVES, "x", None).tolist()
    assert names(columns, HALVES)[0] == "Nearly blank rows"


def test_a_column_of_yes_and_kinds_of_no_shows_its_share_of_yes():
    answers = np.array(["Yes", "No", "No internet service", "No"])[HALVES + 2 * (np.arange(300) % 10 < 2)]
    columns = {"backup": answers, "role": np.array(["Sales_Executive", "Gentoo penguin (P. papua)"])[HALVES]}
    first, second = (segment.profiles for segment in explained(columns, HALVES))
    assert [each.shown for each in first] == ["80% yes", "Sales Executive (100%)"]
    assert [each.shown for each in second] == ["0% yes", "Gentoo penguin (100%)"]
    assert first[0].contrast > 0 > second[0].contrast


def test_a_column_that_restates_another_is_said_once():
    labels = np.arange(300) % 3
    columns = {
        "backup": np.array(["No internet service", "Yes", "No"])[(labels > 0) * (1 + HALVES)],
        "internet": np.array(["No", "Cable", "Fibre"])[labels],
    }
    segment = explained(columns, labels)[0]
    assert (segment.name, segment.traits, segment.rule.text) == ("Internet: no", ("internet: no",), "internet is No")


def test_shares_are_percentages():
    shares = RNG(0).uniform(0.01, 0.2, 300) + 0.6 * HALVES
    segment = explained({"toys share": shares}, HALVES)[0]
    assert re.fullmatch(r"toys share is under \d\d%", segment.rule.text)
    assert float(segment.profiles[0].shown.removesuffix("%")) == pytest.approx(100 * np.median(shares[::2]), abs=0.3)
    assert "%" not in explained({"earnings_per_share": shares}, HALVES)[0].rule.text


def test_a_rule_that_is_mostly_wrong_is_not_given():
    labels = (np.arange(900) % 10 == 0).astype(int)
    assert explained({"spend": RNG(0).normal(size=900) + labels / 2}, labels)[1].rule.conditions == ()


def test_rare_words_do_not_pad_a_name():
    texts = ["love"] * 55 + ["2nd kitchen"] * 6 + ["thing"] * 39 + ["broken cable"] * 100
    first, _ = explained(
        {"review": [f"It is just a {each} for me" for each in texts]}, np.arange(200) // 100, text="review"
    )
    assert first.name == "Mentions “love”"
    assert "nd" not in first.traits


def test_years_are_years():
    born = RNG(0).integers(1940, 1960, 300) + 30 * HALVES
    old, young = explained({"Year_Birth": born}, HALVES)
    assert re.fullmatch(r"Birth year: before 19\d\d", old.name)
    assert re.fullmatch(r"Year_Birth is 19\d\d or later", young.rule.text)
    assert old.profiles[0].shown == f"{np.median(born[HALVES == 0]):.0f}"
    assert explained({"price": born * 1.5}, HALVES)[0].profiles[0].shown.startswith("2,9")


def test_words_for_zeros_counts_dates_and_ranks():
    rng = RNG(0)
    days = (rng.integers(300, size=300) + 900 * HALVES).tolist()
    assert names({"debt": HALVES * rng.uniform(1, 90, 300)}, HALVES)[0] == "No debt"
    assert explained({"debt": HALVES * rng.uniform(1, 90, 300)}, HALVES)[1].rule.text == "debt is over 0"
    assert names({"NumOrders": rng.integers(1, 20, 300) + 40 * HALVES}, HALVES) == ["Few orders", "Many orders"]
    assert names({"joined": [date(2020, 1, 1) + timedelta(day) for day in days]}, HALVES)[1] == "Joined recently"
    for header, expected in {
        "recency": ["Recent activity", "Long since last activity"],
        "days_since_order": ["Recent order", "Long since order"],
        "tenure": ["Short tenure", "Long tenure"],
        "YearsInRole": ["Few years in role", "Many years in role"],
        "Body Mass (g)": ["Low body mass", "High body mass"],
        "weight (after)": ["Low weight (after)", "High weight (after)"],
        "bonus": ["Low bonus", "High bonus"],
    }.items():
        assert names({header: rng.integers(1, 20, 300) + 40 * HALVES}, HALVES) == expected
    assert names({"price rank": rng.integers(1, 4, 300) + 3 * HALVES}, HALVES)[0] == "Price rank: 1 to 3"


def test_a_rule_finds_its_column_in_a_wide_table():
    columns = {f"x{place}": RNG(place).normal(size=300) for place in range(60)}
    segments = explained(columns | {"plan": np.array(["basic", "plus"])[HALVES]}, HALVES, weights={"plan": 0.8})
    assert [each.rule.text for each in segments] == ["plan is basic", "plan is plus"]


def test_a_name_that_is_taken_gets_another_trait():
    rng = RNG(0)
    base = rng.normal(size=900) + 4 * (np.arange(900) % 2)
    table = pl.DataFrame({name: base + rng.normal(size=900) / 2 for name in ("fat", "salt", "sugar")})
    space, sample = sampled(table)
    first = [each.name for each in describe(space, sample, sample.places % 2, [0, 1])]
    for before, again in zip(first, describe(space, sample, sample.places % 2, [0, 1], first), strict=True):
        assert re.fullmatch(rf"{before}, \w+ \w+", again.name)


def test_answers_in_words():
    scale = [
        "Very dissatisfied",
        "Somewhat dissatisfied",
        "Neither satisfied nor dissatisfied (neutral)",
        "Somewhat satisfied",
        "Very satisfied",
    ]
    mood = np.array(scale)[np.where(HALVES, RNG(0).integers(3, 5, 300), RNG(0).integers(3, size=300))]
    assert names({"mood": mood}, HALVES) == ["Mood: neutral or below", "Mood: somewhat or very satisfied"]
    assert names({"Own or rent": np.array(["own", "rent"])[HALVES]}, HALVES) == ["Own", "Rent"]


def test_places_are_named_by_the_compass():
    places = RNG(0).normal(size=(2, 300)) / 9 + np.array([[51.0], [-1.0]]) + 2 * HALVES
    south, north = explained({"lat": places[0], "lon": places[1]}, HALVES)
    assert (south.name, north.name) == ("South, west", "North, east")
    assert re.fullmatch(r"lat is north of 5[\d.]+°N|lon is east of [\d.]+°[EW]", north.rule.text)


def test_an_outer_shell_is_not_called_average():
    points = RNG(0).normal(size=(300, 30)) * (1 + HALVES[:, None] / 4)
    found = names({f"x{place}": column for place, column in enumerate(points.T)}, HALVES)
    assert found[1] == "Far from the average"


def test_texts_are_named_by_what_most_of_them_say():
    rng = RNG(0)
    labels = np.arange(300) % 3
    topics = [
        ["love"],
        ["sound", "speaker", "bass"],
        [f"{a}{b}ing" for a in "bcdfgh" for b in ("ak", "ot", "ur", "el")],
    ]
    texts = [f"I don't really know, {rng.choice(topics[label])} for my kitchen" for label in labels]
    texts[0:9:3] = ["Love"] * 3
    texts[1:19:3] = ["Biscuit"] * 6
    love, sound, rest = explained({"review": texts}, labels)
    assert love.name == "Mentions “love”"
    assert (love.rule.text, love.rule.recall, love.rule.precision) == ("review mentions love", 1, 1)
    assert re.fullmatch(r"Mentions “\w+”(, “\w+”)? or “\w+”", sound.name)
    assert set(sound.traits) == set(topics[1])
    assert not rest.name.startswith("Mentions")


@pytest.mark.parametrize(
    ("headers", "titles"),
    [
        (["annual_spend", "BMI", "N2", "Delta 13 C (o/oo)"], ["annual spend", "BMI", "N2", "delta 13 C (o/oo)"]),
        (["NumWebVisits", "loan_amnt", "TOTAL_PAID"], ["number of web visits", "loan amount", "total paid"]),
        (["Date Egg", "date_of_birth", "Swing, Jazz"], ["egg date", "date of birth", "swing/jazz"]),
        (["Do you consider yourself to be a fan of Space Saga?"], ["fan of Space Saga"]),
        (
            [RANK + "Part I", RANK + "Part II", SEEN + "Part I", SEEN + "Part II"],
            ["Part I (rank)", "Part II (rank)", "Part I (seen)", "Part II (seen)"],
        ),
        (["FEATHERS", "LEGS", "AIRBORNE"], ["feathers", "legs", "airborne"]),
        (["Mg", "GDPR", "Income"], ["Mg", "GDPR", "income"]),
        (["a_b", "A B", "_"], ["a_b", "A B", "_"]),
    ],
)
def test_titles(headers, titles):
    assert column_titles(headers) == titles


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.text("aB_ :?,-[]1é", min_size=1, max_size=90), unique=True, max_size=5))
def test_titles_stay_distinct(headers):
    titles = column_titles(headers)
    assert all(titles)
    assert len(set(titles)) == len(headers)
