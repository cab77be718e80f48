import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey.methods import METHODS
from covey.segments.explanation import summarise
from covey.tables.example import planted_customers

TABLE, TRUTH = planted_customers(1200)
NEW, NEW_TRUTH = planted_customers(400, seed=1)


@pytest.fixture(scope="module")
def model():
    return covey.Segmenter().fit(TABLE)


def agreement(truth, labels):
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def blobs(n=600, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=n)
    values = np.array([[0, 0, 7], [7, 0, 0], [0, 7, 7]])[truth] + rng.normal(size=(n, 3))
    return pl.DataFrame(values, schema=["a", "b", "c"]), truth


def test_planted_segments_and_outliers_are_found(model):
    assert model.n_clusters_ == 4
    assert model.choice_.is_clear
    assert agreement(TRUTH, model.labels_) > 0.97
    assert model.outliers_[TRUTH < 0].all()
    assert model.outliers_[TRUTH >= 0].mean() < 0.01
    assert [segment.size for segment in model.segments_] == sorted(np.bincount(model.labels_), reverse=True)
    assert {column.name for column in model.columns_ if not column.weight} == {
        *("customer_id", "email", "postcode", "region", "satisfaction", "notes")
    }


def test_explanations_match_the_rows(model):
    assert len(set(model.names_.values())) == 4
    assert "high yearly spend" in model.names_[3].lower()
    for segment, profile in zip(model.segments_, model.profiles_.iter_rows(named=True), strict=True):
        is_inside = model.labels_ == segment.number
        assert profile["visits"] == pytest.approx(TABLE["visits"].filter(is_inside).median(), abs=0.5)
        assert all(is_inside[typical.row] for typical in segment.typical_rows)
        assert segment.stability > 0.9
        meets = np.ones(len(is_inside), bool)
        for column, operator, value, _ in segment.rule.conditions:
            cells = TABLE[column].to_physical()
            test = cells.is_in(value) if operator == "in" else cells < value if operator == "<" else cells >= value
            meets &= test.fill_null(False).to_numpy()
        assert segment.rule.accuracy == pytest.approx(np.mean(meets == is_inside), abs=0.005)
        assert min(segment.rule.precision, segment.rule.recall) > 0.8


def test_new_rows_are_assigned_by_column_name(model):
    assert model.assign(TABLE).equals(model.assignments_)
    labels = model.predict(NEW)
    assert agreement(NEW_TRUTH, labels) > 0.97
    moved = NEW.drop("region", "email", "satisfaction").rename(str.upper).select(pl.all().reverse()).cast(pl.String)
    assert np.array_equal(model.predict(moved[:, ::-1]), labels[::-1])
    assert [model.predict(NEW[row])[0] for row in range(5)] == labels[:5].tolist()
    with pytest.raises(ValueError, match="no column 'visits'"):
        model.predict(NEW.drop("visits"))


def test_rows_unlike_any_segment_are_flagged(model):
    odd = NEW.head(2).with_columns(yearly_spend=5000.0, visits=0, days_since_visit=900, discount_share=0.9)
    assert model.assign(odd)["outlier"].all()
    assert model.assign(NEW)["outlier"].filter(NEW_TRUTH >= 0).mean() < 0.01


@pytest.mark.parametrize(
    "change",
    [
        pl.col("yearly_spend") * 100,
        pl.col("yearly_spend") / 1000,
        pl.col("discount_share") * 100,
        pl.col("discount_share") / 100,
        pl.col("days_since_visit") * 24,
        pl.col("plan").str.head(2),
        pl.lit("some").alias("visits"),
    ],
    ids=str,
)
def test_a_changed_column_stops_prediction(model, change):
    with pytest.raises(ValueError, match=f"'{change.meta.output_name()}' seems to have changed"):
        model.predict(NEW.with_columns(change))
    assert len(model.predict(NEW.with_columns(change), accept_changes=True)) == NEW.height


@pytest.mark.filterwarnings("ignore:Check the units")
def test_a_subset_or_a_later_month_is_no_change(model):
    for segment in range(4):
        assert len(set(model.predict(NEW.filter(segment == NEW_TRUTH)))) <= 2
    model.predict(NEW.with_columns(pl.col("joined").dt.offset_by("1mo")))
    assert model.assign(NEW.with_columns(pl.col("satisfaction") * 100)).equals(model.assign(NEW))


@pytest.mark.filterwarnings("ignore:Check the units")
def test_a_refit_keeps_numbers(model):
    reshaped = pl.concat([NEW.filter(NEW_TRUTH == 3), planted_customers(900, 2)[0].filter(pl.col("visits") > 15), NEW])
    refit = covey.Segmenter().fit(reshaped, previous=model)
    assert refit.segments_[0].size < refit.segments_[3].size
    assert np.mean(refit.predict(TABLE) == model.labels_) > 0.95
    assert list(covey.Segmenter(5).fit(TABLE, previous=model).names_) == [0, 1, 2, 3, 4]


def test_every_form_of_a_table_gives_the_same_segments(model):
    frame = pd.DataFrame(TABLE.to_dict(as_series=False))
    for form in [frame, TABLE[:, ::-1], TABLE.cast(pl.String), TABLE.lazy()]:
        assert np.array_equal(covey.Segmenter(n_jobs=1).fit_predict(form), model.labels_)
    assert np.array_equal(make_pipeline(clone(model)).fit(frame).predict(NEW), model.predict(NEW))


def test_fitted_state_holds_no_identifier_or_text(model):
    state = pickle.dumps(model) + repr(summarise(model)).encode()
    assert not [text for text in [b"example.com", b"500001", b"invoice", b"voucher"] if text in state]


def test_a_continuum_gets_a_useful_cut_and_says_so():
    rng = np.random.default_rng(0)
    model = covey.Segmenter().fit(np.exp(rng.normal(size=(800, 4)) + rng.normal(size=(800, 1))))
    assert not model.choice_.is_clear
    assert "continuum" in model.choice_.verdict
    assert 3 <= model.n_clusters_ <= 8


def test_unrelated_categories_are_no_natural_groups():
    rng = np.random.default_rng(0)
    assert not covey.Segmenter().fit({name: rng.choice(list("abc"), 500) for name in "xyz"}).choice_.is_clear


@parametrize_with_checks([covey.Segmenter()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_related_noise_and_copies_do_not_hide_segments():
    table, truth = blobs()
    rng = np.random.default_rng(1)
    size = rng.normal(size=table.height)
    body = {name: size + 0.4 * rng.normal(size=table.height) for name in ("height", "span", "shoe")}
    office = rng.choice(list("wxyz"), table.height)
    model = covey.Segmenter().fit(table.with_columns(**body, office=office, site=np.char.add(office, "1")))
    assert model.n_clusters_ == 3
    assert agreement(truth, model.labels_) > 0.98


def test_small_groups_within_a_family_are_found():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(4), [2000, 2000, 200, 200])
    means = 50 + np.array([[0, 0, 0, 0], [9, 9, 0, 9], [0, 9, 9, 4], [4, 13, 13, 0]])
    model = covey.Segmenter().fit(means[truth] + rng.normal(size=(len(truth), 4)))
    assert agreement(truth, model.labels_) > 0.99
    assert model.n_clusters_ == 4


def test_a_hump_across_zero_is_not_split():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1], [1800, 200])
    model = covey.Segmenter().fit(10 * truth[:, None] + rng.normal(size=(2000, 2)))
    assert agreement(truth, model.labels_) == 1


def test_one_column_with_humps_is_enough():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=600)
    model = covey.Segmenter().fit(np.c_[6 * truth + rng.normal(size=600), rng.normal(size=(600, 4))])
    assert agreement(truth, model.labels_) > 0.95


def test_three_outliers_are_not_a_segment():
    table, truth = blobs(90)
    table[[0, 1, 2], "a"] = 1e6
    model = covey.Segmenter().fit(table)
    assert np.flatnonzero(model.outliers_).tolist() == [0, 1, 2]
    assert agreement(truth[3:], model.labels_[3:]) == 1


def test_a_large_table_is_learnt_from_a_sample(monkeypatch):
    monkeypatch.setattr("covey.tables.frames.SAMPLE_ROWS", 500)
    monkeypatch.setattr("covey.tables.columns.preparation.CHUNK_CELLS", 1)
    table, truth = blobs(3500)
    model = covey.Segmenter().fit(table[np.argsort(truth)])
    assert agreement(np.sort(truth), model.labels_) > 0.99
    assert sum(segment.size for segment in model.segments_) == 3500


def test_overrides():
    model = covey.Segmenter(3, ignore="visits", categorical=["satisfaction"], weights={"region": 20}).fit(TABLE)
    roles = {column.name: column.role for column in model.columns_}
    assert (roles["visits"], roles["satisfaction"]) == ("ignored", "category")
    assert adjusted_rand_score(TABLE["region"], model.labels_) == 1
    mixed = covey.Segmenter(4, categorical="all", numeric=["visits", "yearly_spend"]).fit(TABLE)
    assert {column.name for column in mixed.columns_ if column.role != "category"} == {"visits", "yearly_spend"}
    assert covey.Segmenter(k_range=(6, 7)).fit(TABLE).n_clusters_ in (6, 7)


def test_documents_are_named_by_their_terms():
    rng = np.random.default_rng(0)
    topics = [
        ["invoice", "refund", "charged", "payment", "card"],
        ["parcel", "courier", "tracking", "delivery", "late"],
        ["password", "login", "locked", "reset", "browser"],
    ]
    filler = ["the", "please", "today", "help", "again", "thanks", "problem", "week", "my"]
    truth = rng.integers(3, size=300)
    texts = [" ".join([*rng.choice(topics[topic], 4), *rng.choice(filler, 6)]) for topic in truth]
    names = np.where(truth == 0, "Quillon", "Marrowby")
    texts = [f"{text} {name}" for text, name in zip(texts, names, strict=True)]
    texts[:2] = ["refund", None]
    model = covey.Segmenter().fit({"name": names, "message": texts, "stars": rng.integers(1, 6, 300)})
    assert agreement(truth[2:], model.labels_[2:]) == 1
    assert model.outliers_.tolist()[:3] == [False, True, False]
    for segment in model.segments_:
        assert (
            set()
            < set(segment.name.replace("”", "“").split("“")[1::2])
            < set(topics[truth[segment.typical_rows[0].row]])
        )
        assert segment.rule.accuracy > 0.9
    assert model.predict({"message": ["Locked out, no password"]})[0] == model.labels_[2:][truth[2:] == 2][0]
    assert not [word for word in [b"please", b"quillon"] if word in pickle.dumps(model).lower()]


@pytest.mark.parametrize(
    ("table", "n_segments"),
    [
        ({"spend": [1, 2, None, 101, 102, 103], "plan": ["a", None, "a", "b", "b", "b"]}, 2),
        ({"colour": ["red", "blue"] * 20}, 2),
        ({"x": [1.5, 2.5]}, 1),
        ({"x": [1e300, -1e300, 1.0, float("inf"), 2e300, -2e300]}, None),
        ({"a.*": [0.0] * 98 + [1.0, 5.0], "^b$": np.arange(100) % 7}, None),
    ],
)
def test_tiny_and_odd_tables(table, n_segments):
    model = covey.Segmenter().fit(table)
    assert model.n_clusters_ == (n_segments or model.n_clusters_)
    assert np.array_equal(model.predict(table), model.labels_)


@pytest.mark.parametrize(
    ("table", "settings", "cause"),
    [
        ({"x": []}, {}, "empty"),
        ({"id": [1, 2, 3], "unit": ["kg"] * 3}, {}, "no usable column"),
        ({"x": [1, 2, 4]}, {"n_clusters": 4}, "more segments"),
        (TABLE, {"ignore": ["regoin"]}, "nearest is 'region'"),
        (TABLE, {"numeric": ["email"]}, "'email' holds no numbers"),
        (TABLE, {"numeric": "visits", "categorical": "visits"}, "both"),
        (TABLE, {"weights": {"visits": -1}}, "from 0 up"),
        (TABLE, {"method": "best"}, "no method 'best'"),
        (TABLE, {"method_params": {"speed": 2}}, "no setting 'speed'"),
    ],
)
def test_bad_input_names_the_cause(table, settings, cause):
    with pytest.raises(ValueError, match=cause):
        covey.Segmenter(**settings).fit(table)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_segments_a_table(method):
    table, truth = blobs(300)
    model = covey.Segmenter(3 if METHODS[method].count_parameter else "auto", method=method).fit(table)
    assert agreement(truth, model.labels_) > 0.9
    assert np.mean(model.predict(table) == model.labels_) > 0.9
