import base64
import html
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.cluster import DBSCAN

import covey
from covey.methods import METHODS, build_estimator
from covey.report import write_report
from covey.report.page import render
from covey.segments.profiles import show_share
from covey.tables.example import example_table

PICTURE = r"data:image/svg\+xml;base64,([\w+/=]+)"


def text_of(page):
    """All that a reader can see, in the pictures too."""
    whole = re.sub(PICTURE, lambda match: f">{base64.b64decode(match[1]).decode()}<", page)
    return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", whole, flags=re.DOTALL)).split())


def test_the_page_explains_each_segment_in_order(fitted):
    model, table, page = fitted("customers")
    text = text_of(page)
    sections = ["segments", "levels", "picture", "profiles", "why", "outliers", "columns", "method"]
    assert re.findall(r'<section id="(\w+)"', page) == sections
    for segment in model.segments_:
        assert f"{segment.name} {segment.size} rows ({segment.share:.0%}) stable, {segment.stability:.2f}" in text
        assert f"{segment.rule.text} It finds {show_share(segment.rule.recall)} of this segment" in text
        assert ", ".join(f"row {typical.row + 1}" for typical in segment.typical_rows) in text
    assert all(f"{column.name} {column.role}" in text for column in model.columns_)
    assert f"yearly_spend is far above the rest {(table['yearly_spend'] > 1e6).sum()}" in text
    assert "natural groups" in text
    assert "continuum" not in text


def test_a_continuum_is_named_before_the_segments(fitted):
    assert "divide a continuum" in text_of(fitted("continuum")[2].partition("<main>")[0])
    table = fitted("continuum")[1]
    choice = covey.choose_k(table, range(3, 5), random_state=0)
    assert "divide a continuum" in render(covey.KMeans(choice.best_cut).fit(table), table, choice=choice)
    assert "they stay together" in render(covey.KMeans("auto", random_state=0).fit(table), table)


@pytest.mark.parametrize("name", ["customers", "continuum"])
def test_the_verdict_is_plain_and_nothing_contradicts_it(fitted, name):
    model, _, page = fitted(name)
    top, _, rest = page.partition("<main>")
    assert model.choice_.candidates[0].method not in text_of(top)
    assert model.choice_.verdict in text_of(rest)
    assert "<th>clear gaps" not in rest
    answers = re.findall(r"<td>([A-Za-z -]+)</td><td>([a-z ]+)</td><td>(\d+)</td>", rest.partition('id="why"')[2])
    assert len(set(answers)) == len(answers) > 1


def test_a_long_question_goes_by_its_item():
    question = "Please say how much you like each of the following, where 1 is the least and 9 is the most: "
    rng = np.random.default_rng(0)
    answers = 4 * (np.arange(200) % 2) + rng.integers(1, 6, (2, 200))
    table = pl.DataFrame({question + "Tea": answers[0], question + "Coffee": answers[1]})
    table = table.with_columns(pl.Series(question + "Both", answers.sum(axis=0)))
    text = text_of(render(covey.Segmenter(2).fit(table), table))
    assert re.search("follows from (Tea|Coffee)", text)
    assert "Please say" not in text


@pytest.mark.parametrize(
    ("name", "private"), [("customers", "customer_id email postcode notes"), ("documents", "ticket_id message")]
)
def test_no_identifier_or_whole_text_is_shown(fitted, name, private):
    _, table, page = fitted(name)
    text = text_of(page).replace(",", "")
    cells = {str(cell).replace(",", "") for column in private.split() for cell in table[column].drop_nulls()}
    assert not [cell for cell in cells if re.search(rf"(?<![\w.]){re.escape(cell)}(?!\w)", text)]


def test_documents_are_described_by_their_terms(fitted):
    assert {"refund", "courier"} <= set(text_of(fitted("documents")[2]).split())


@pytest.mark.parametrize("is_raw", [False, True])
@pytest.mark.parametrize("name", METHODS)
def test_every_method_has_a_page(name, is_raw):
    rng, method = np.random.default_rng(0), METHODS[name]
    group = np.arange(180) % 3
    table = pl.DataFrame(rng.normal(size=(180, 3)) + 12 * np.eye(3)[group], ["a", "b", "c"])
    if method.takes != "numbers":
        table = table.with_columns(plan=np.array(list("xyz"))[group], email=pl.format("m{}@example.com", "a"))
    k = 3 if method.count_parameter else None
    model = build_estimator(name, k, random_state=0) if is_raw else covey.Segmenter(k or "auto", method=name)
    page = render(model.fit(table), table)
    assert f"<h1>{len(set(model.labels_) - {-1})} segment" in page
    assert method.summary in text_of(page)
    assert is_raw or method.count_parameter or model.choice_.verdict in text_of(page)
    assert ('class="panel exhibit"' in page) == bool(method.exhibits)
    assert "example.com" not in text_of(page)


@pytest.mark.parametrize(("eps", "heading", "n_noise"), [(1.5, "2 segments", 1), (0.1, "0 segments", 7)])
def test_noise_from_another_librarys_clusterer(eps, heading, n_noise):
    X = pd.DataFrame({"x": [0.5, 1, 2, 10, 11, 12, 50]})
    text = text_of(render(DBSCAN(eps, min_samples=2).fit(X), X))
    assert heading in text
    assert f"Flagged: {n_noise} row" in text


@pytest.mark.parametrize("X", [[[3, 4, 5]], [[1, 1, 1]] * 9, [[1e150, 0, 1], [-1e150, 1e-150, 2]], [[True], [False]]])
def test_degenerate_rows(X):
    assert "<h1>1 segment<" in render(covey.KMeans(1).fit(X), X)


def test_raw_categories_of_which_none_may_be_shown():
    table = pl.DataFrame({"name": ["Ann", "Bo", "Cy"], "unit": ["kg"] * 3})
    text = text_of(render(covey.KModes(2, random_state=0).fit(table), table))
    assert "2 segments" in text
    assert "Ann" not in text


def test_a_saved_model_gives_the_same_page(fitted, tmp_path):
    model, table, page = fitted("continuum")
    covey.save(model, tmp_path / "model.covey")
    write_report(covey.load(tmp_path / "model.covey"), table, tmp_path / "new/page.html", title="continuum")
    assert (tmp_path / "new/page.html").read_text(encoding="utf-8") == page


def test_wrong_input_is_refused(fitted, tmp_path):
    model, table, _ = fitted("customers")
    for rows, name, cause in [
        (table.head(50), "a.html", "fitted on 600 rows"),
        (table.reverse(), "a.html", "another order"),
        (example_table(600, seed=1), "a.html", "not the rows"),
        (sp.eye_array(600), "a.html", "sparse"),
        (table, "customers.csv", "must end in .html"),
    ]:
        with pytest.raises(ValueError, match=cause):
            write_report(model, rows, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_the_plots_show_the_models_figures(fitted):
    model, table, _ = fitted("customers")
    assert {"convergence", "k_evidence", "segment_map", "segment_profiles", "segment_sizes"} <= {*covey.plot.__all__}
    sizes = np.bincount(model.labels_).tolist()
    assert [bar.get_width() for bar in covey.plot.segment_sizes(model, table).axes[0].patches] == sizes
    *dots, crosses = (line.get_xydata() for line in covey.plot.segment_map(model, table).axes[0].lines)
    assert ([*map(len, dots)], len(crosses)) == (sizes, model.outliers_.sum())
    assert covey.silhouette_score(np.concatenate(dots), np.repeat(range(4), sizes)) > 0.5
    cells = {text.get_text() for text in covey.plot.segment_profiles(model, table).axes[0].texts}
    assert {profile.shown for profile in model.segments_[0].profiles} <= cells
    assert covey.plot.k_evidence(model).axes[0].lines[-1].get_xdata() == [4, 4]
    with pytest.raises(ValueError, match="No numbers of segments were compared"):
        covey.plot.k_evidence(fitted("raw")[0])
