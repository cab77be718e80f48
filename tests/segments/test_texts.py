"""Texts beside other columns, and their markup."""

import html

import numpy as np
import polars as pl
import pytest
from cli.running import refused
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import covey
from covey.segments import sentences
from covey.tables.cells.markup import without_markup

N = 360
TOPIC = np.arange(N) % 3
IS_LARGE = np.arange(N) // 3 % 2
WORDS = np.array(
    [
        ["parcel", "late", "courier", "tracking", "delivery", "address", "missing", "arrived"],
        ["invoice", "charged", "refund", "payment", "twice", "card", "receipt", "amount"],
        ["password", "login", "locked", "account", "reset", "screen", "error", "crash"],
    ]
)


def messages(topics=TOPIC):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(WORDS[topic], 10)) for topic in topics]


def tickets(**more):
    rng = np.random.default_rng(1)
    sizes = {name: rng.normal(50 + 8 * IS_LARGE, 1) for name in ("seats", "spend", "visits", "tenure")}
    return pl.DataFrame({"message": messages(), **sizes, **more})


def weights_of(model):
    return {column.name: column.weight for column in model.columns_}


def test_a_text_with_a_weight_counts_beside_numbers(tmp_path):
    table = tickets()
    model = covey.Segmenter(6, weights={"message": 1}).fit(table)
    assert adjusted_rand_score(2 * TOPIC + IS_LARGE, model.labels_) > 0.95
    assert all(any(word in segment.name for word in WORDS.flat) for segment in model.segments_)
    covey.save(model, tmp_path / "model.covey")
    assert np.array_equal(covey.load(tmp_path / "model.covey").predict(table), model.labels_)
    covey.write_report(model, table, tmp_path / "report.html")
    reversed_labels = covey.Segmenter(6, weights={"message": 1}).fit(table.reverse()).labels_[::-1]
    assert adjusted_rand_score(model.labels_, reversed_labels) == 1
    assert not model.assign(table.with_columns(message=None))["outlier"].all()


@pytest.mark.parametrize(("weight", "truth"), [(0.2, IS_LARGE), (10, TOPIC)])
def test_the_weight_says_how_much(weight, truth):
    model = covey.Segmenter(int(truth.max()) + 1, weights={"message": weight}).fit(tickets())
    assert adjusted_rand_score(truth, model.labels_) > 0.95


def test_unasked_a_text_counts_only_if_it_varies_with_a_column():
    assert weights_of(covey.Segmenter(2).fit(tickets()))["message"] == 0
    table = tickets(hours=np.random.default_rng(2).normal(20 + 2 * TOPIC, 2))
    assert weights_of(covey.Segmenter(6).fit(table))["message"] == 1
    assert weights_of(covey.Segmenter(6, weights={"message": 0}).fit(table))["message"] == 0
    assert weights_of(covey.Segmenter(6, weights={"hours": 0}).fit(table))["message"] == 0
    assert weights_of(covey.Segmenter(2, method="kprototypes").fit(table))["message"] == 0


def test_a_text_that_is_only_named_counts_alone():
    model = covey.Segmenter(3, text="message").fit(tickets())
    assert adjusted_rand_score(TOPIC, model.labels_) == 1
    assert sum(weights_of(model).values()) == 1


def test_markup_is_not_a_topic():
    template = "<html><head><style>p {{font: Arial}}</style></head><p class='body'>{}&nbsp;&quot;</p><br/></html>"
    plain = messages()
    marked = [template.format(text) if is_marked else text for text, is_marked in zip(plain, IS_LARGE, strict=True)]
    np.testing.assert_allclose(*(covey.Segmenter(3).fit(texts).prepare(texts) for texts in (plain, marked)), atol=1e-3)


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("&lt;A HREF=&quot;x&quot;&gt;shares&lt;/A&gt; fell", "shares fell"),
        ("AT&amp;amp;T&#39;s caf&eacute;", "AT&T's café"),
        ("it #39;s quot;new quot;", 'it \'s "new "'),
        ("<script>if (a < b) go()</script><!-- note -->ok", "ok"),
        ("# Title\n**bold** ![logo](a.png) [b]loud[/b]", "Title bold loud"),
        ("[url=x]link[/url] one\\ntwo_x000D_ {{ first_name }}", "link one two"),
        ("3 < 4 and 5 > 2, I <3 R&D; [sic] #1", "3 < 4 and 5 > 2, I <3 R&D; [sic] #1"),
    ],
)
def test_markup_goes_and_words_stay(marked, plain):
    assert without_markup(pl.Series([marked]))[0].split() == plain.split()


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.text("abc é'\"&>", max_size=30))
def test_an_escaped_text_comes_back(text):
    texts = pl.Series([f"<p>{html.escape(text)}</p>"])
    assert without_markup(texts)[0].split() == text.split()
    assert texts[0] == f"<p>{html.escape(text)}</p>"


def test_embed_needs_its_extra_and_a_text(tmp_path, monkeypatch):
    monkeypatch.setattr(sentences, "find_spec", lambda name: None)
    tickets().write_csv(file := tmp_path / "tickets.csv")
    fit = ["fit", str(file), "--out", str(tmp_path / "out"), "--embed", "some/model"]
    assert "pip install 'covey[text]'" in refused(fit)
    assert "no free text for --embed to read" in refused([*fit, "--ignore", "message"])
    with pytest.raises(ValueError, match="needs no sentence encoder"):
        covey.Segmenter(2).fit(tickets()).use_encoder("some/model")
