"""What gets sent round describes groups, not people."""

import base64
import json
import re
import zipfile

import numpy as np
import polars as pl
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import covey
from covey.methods import METHODS
from covey.report.page import render
from covey.segments.explanation import summarise
from covey.tables.columns.aggregates import group_means
from covey.tables.columns.people import Disclosure, judge_levels
from covey.tables.example import planted_customers

TABLE, TRUTH = planted_customers(400)
TABLE = TABLE.drop("customer_id", "email", "postcode", "notes")


def personal_levels(name, labels):
    return [each is not Disclosure.SHOWN for each in judge_levels(name, labels)]


def sent_round(model, table, folder):
    """The text of the page, its pictures, the summary and the model file."""
    covey.save(model, folder / "model.covey")
    page = render(model, table)
    pictures = (base64.b64decode(found).decode() for found in re.findall(r"base64,([\w+/=]+)", page))
    saved = zipfile.ZipFile(folder / "model.covey").read("model.json").decode()
    return " ".join([re.sub(r"base64,[\w+/=]+", "", page), *pictures, json.dumps(summarise(model)), saved])


@pytest.mark.parametrize(
    "labels",
    [
        "Alice Abara|Hiro Eriksen|Farid Dufresne",
        "ABARA, ALICE|ERIKSEN, HIRO",
        "Alice|Bruno|Hiro|Greta",
        "Patel|Jones|Garcia|Abara",
        "Mark Rose|Will Green|Grace Hill",
        "alice.abara|hiro.eriksen",
        "bbergstrom|heriksen|gjones",
        "A. Abara|B. Bergstrom|Dr. Okafor",
        "Tevitaa Fonuua|Xolanii Dlaminii",
        "Иван Петров|Ольга Смирнова",
        "王伟|李娜|张敏",
        "Team Alice|Team Bruno",
        "राहुल शर्मा|प्रिया वर्मा|अमित कुमार",
        "Dr Brown|Dr White|Escalated to Bill White",
        "johnsmith|smithj|maryjones",
        "example.com/in/johnsmith|14 Acacia Close|SW1A 1AA",
        "900-10-1000|900-11-1037",
        "555 0100|(555) 010-0199|+44 20 7946 0000",
        "GB29NWBK60161331926819|4111 1111 1111 1111|****1234",
        "CUST-2001|CUST-0042|CUST-4000",
        "12 Elm Street|@alice|a@example.com|192.0.2.1",
    ],
)
def test_people_are_told_by_their_values(labels):
    assert all(personal_levels("x", labels.split("|")))


@pytest.mark.parametrize(
    "labels",
    [
        "basic|plus|premium",
        "Home Office|Small Business|Consumer",
        "New York|United States|Jordan|Georgia",
        "North West|South East|North East",
        "Red|Green|Brown|Violet",
        "Ford|Honda|Toyota|BMW|Audi",
        "Iris-setosa|Iris-virginica",
        "April|May|June",
        "Black Dot|Black Plus|Black Show|White Dot|White Plus|White Show|Oak Finish",
        "Neue Kunden|Alte Kunden",
        "$0 - $24,999|$25,000 - $49,999|10001+|18-29|2024-Q1|A410|1,2,3,4",
        "男|女|普通",
        "高级|中级|初级",
        "San Jose|Santa Clara|Los Angeles",
        "janvier|février|mars|avril|mai|juin",
        "Store 1042|RTX 3060|251-1,250|0600-1400|2 wheel drive",
    ],
)
def test_ordinary_levels_are_kept(labels):
    assert not any(personal_levels("x", labels.split("|")))


def test_a_few_people_among_ordinary_levels():
    labels = ["Online", "Store", "Phone", "Partner", "Mail", "Hiro Abara", "Alice Abara", "b@example.com"]
    assert personal_levels("x", labels) == [False] * 5 + [True] * 3
    assert personal_levels("x", ["Bill Paid", "Bill Sent", "Bill Disputed", "Refund", "Bill White"])[-1]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Region", ["Alice Abara", "Hiro Eriksen", "Farid Dufresne", "Greta Bergstrom"]),
        ("Reply", ["none", "none", "none", "hiro@example.com"]),
        ("Channel", ["online", "store", "post", "Alice Abara"]),
        ("x", [48_213_377, 59_104_261, 71_882_903, 93_340_518]),
    ],
)
def test_no_person_is_in_any_file(header, cells, tmp_path):
    table = TABLE.rename({"region": "area"}).with_columns(pl.Series(header, cells).gather(np.maximum(TRUTH, 0)))
    covey.save(covey.TableClassifier(covey.NetworkClassifier(4, init="random")).fit(table, "plan"), tmp_path / "a")
    text = (tmp_path / "a").read_bytes().decode("latin-1") + sent_round(covey.Segmenter().fit(table), table, tmp_path)
    assert str(cells[-1]).lower() not in text.lower().replace(",", "")
    everything = covey.Segmenter(3, categorical="all").fit(table)
    assert str(cells[-1]) not in sent_round(everything, table, tmp_path)


@pytest.mark.parametrize(
    ("header", "cells"),
    [("Product Owner", ["Sarah", "Emma", "Priya", "Ahmed"]), ("Brand", ["Calvin Klein", "Hugo Boss", "Nike", "Puma"])],
)
def test_what_may_be_a_name_counts_but_is_not_shown(header, cells, tmp_path):
    table = TABLE.with_columns(pl.Series(header, cells).gather(np.maximum(TRUTH, 0)))
    model = covey.Segmenter().fit(table)
    assert model.columns_[-1].weight > 0.5
    assert cells[0].lower() not in sent_round(model, table, tmp_path).lower()
    assert model.assign(table.with_columns(pl.col(header).str.to_uppercase())).equals(model.assignments_)


def test_a_column_that_is_named_after_an_address_is_left_out(tmp_path):
    table = TABLE.rename({"satisfaction": "approved by ann@example.com"})
    with pytest.warns(UserWarning, match="named after email addresses"):
        model = covey.Segmenter().fit(table)
    assert "example.com" not in sent_round(model, table, tmp_path)


def test_brands_in_texts_still_tell_topics_apart():
    rng = np.random.default_rng(0)
    brands = [["Samsung", "Huawei", "Xiaomi"], ["Salesforce", "HubSpot", "Zendesk"], ["Toyota", "Nissan", "Mazda"]]
    truth = rng.integers(3, size=200)
    texts = ["my {} and the {} need help today".format(*rng.choice(brands[each], 2, replace=False)) for each in truth]
    assert adjusted_rand_score(truth, covey.Segmenter(3, text="all").fit({"message": texts}).labels_) == 1


def test_naming_a_column_lets_its_levels_in():
    table = TABLE.with_columns(x=pl.Series(["Alice Abara", "Hiro Eriksen"]).gather(TRUTH % 2))
    assert set(covey.Segmenter(2, categorical="x").fit(table).profiles_["x"]) <= set(table["x"])


@pytest.mark.parametrize(
    "form",
    ["{text}. Regards, {name}", "{text}\n{name}", "I spoke to {name} about it: {text}", "{text} thanks {lower}"],
)
def test_names_in_texts_neither_count_nor_show(form, tmp_path):
    rng = np.random.default_rng(0)
    topics = ["invoice payment refund charged", "delivery parcel late courier", "password locked account reset"]
    people = ["Alice Abara", "Hiro Zzykowa", "Mark Castellano"]
    truth = rng.integers(3, size=150)
    texts = [
        form.format(text=" ".join(rng.choice(topics[each].split(), 9)), name=people[each], lower=people[each].lower())
        for each in truth
    ]
    table = pl.DataFrame({"message": texts})
    model = covey.Segmenter(3).fit(table)
    assert adjusted_rand_score(truth, model.labels_) == 1
    words = pl.Series(["alice", "abara", "hiro", "zzykowa", "castellano"])
    assert (model.space_.vocabulary.places(words) == -1).all()
    assert not [word for word in words if word in sent_round(model, table, tmp_path).lower()]


def test_no_cell_is_quoted_whole(tmp_path):
    rng = np.random.default_rng(0)
    table = TABLE.head(101).with_columns(salary=rng.uniform(20_000, 90_000, 101).round(2))
    model = covey.Segmenter(4, weights={"salary": 0}).fit(table)
    text = re.sub(r"(?<=\d),(?=\d{3})", "", sent_round(model, table, tmp_path))
    quoted = set(map(float, re.findall(r"\d+(?:\.\d+)?", text)))
    cells = {cell for name in ("salary", "yearly_spend") for cell in table[name].drop_nulls() if cell % 1}
    assert not quoted & (cells | {round(cell) for cell in cells if cell > 10_000 and round(cell) % 100})


@pytest.mark.parametrize("method", METHODS)
def test_no_model_holds_a_row(method, tmp_path):
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2, 3], [100, 60, 40, 1])
    table = pl.DataFrame(9 * np.eye(4, 5)[truth] + rng.normal(size=(len(truth), 5)))
    table[200, "column_3"] = 4.0
    table[200, "column_0"] = -9.0
    weights = dict.fromkeys(table.columns, 1)
    model = covey.Segmenter(4 if METHODS[method].count_parameter else "auto", method=method, weights=weights).fit(table)
    covey.save(model, tmp_path / "model.covey")
    assert np.array_equal(covey.load(tmp_path / "model.covey").predict(table), model.labels_)

    rows = model.prepare(table)
    with np.load(tmp_path / "model.covey") as archive:
        arrays = [archive[name] for name in archive if name.startswith("arrays/")]
    assert all(len(model.fitted_rows_) not in array.shape for array in arrays)
    points = np.concatenate([array for array in arrays if array.ndim == 2 and array.shape[1] == 5])
    assert cdist(points, rows).min() > 0.01


def test_a_segment_of_one_row_is_not_described():
    table = pl.DataFrame({"x": [1.11, 1.23, 1.37, 1.41, 1.59, 9.87], "plan": list("aaabbb")})
    model = covey.Segmenter(2, weights={"x": 5}).fit(table)
    assert model.profiles_.row(1) == (1, "Too few rows to describe", 1, None, None)
    assert model.segments_[1].rule.conditions == ()


def test_each_dot_is_the_mean_of_several_rows():
    rows = np.eye(53)
    dots = group_means(rows)
    assert ((dots > 0).sum(axis=0) == 1).all()
    assert set((dots > 0).sum(axis=1)) <= set(range(5, 10))
    assert len(group_means(rows[:4])) == 0
