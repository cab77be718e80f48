from pkgutil import resolve_name

import numpy as np
import polars as pl
import pytest

import covey
from covey.methods import METHODS
from covey.plot.style import literal, new_axes
from covey.report.exhibits import Subject
from covey.tables.example import example_table


@pytest.mark.parametrize("n_rows", [400, 51_000])
def test_the_rows_are_those_that_the_estimator_saw(n_rows):
    table = example_table(n_rows)
    model = covey.Segmenter(4).fit(table)
    subject = Subject.of(model, table)
    assert len(subject.fitted_rows) < min(n_rows, 50_001)
    assert np.allclose(subject.features, model.prepare(table[subject.fitted_rows]))
    assert np.array_equal(subject.segment_of(subject.estimator.predict(subject.features)), subject.segments)
    assert len(subject.feature_names) == subject.features.shape[1]
    assert "plan: basic" in subject.feature_names

    assert subject.row_number(350) == f"{subject.fitted_rows[350] + 1:,}"


def test_a_raw_fit_shows_no_identifier_although_it_used_one():
    table = pl.DataFrame({"customer_id": 7000 + np.arange(60), "spend": np.arange(60) % 2 * 1000.5 + np.arange(60) % 7})
    subject = Subject.of(covey.KMeans(2, random_state=0).fit(table), table)
    assert np.array_equal(subject.estimator.predict(subject.features), subject.segments)
    assert subject.feature_names == ["customer_id", "spend"]
    assert subject.findings.preparation.names == ["spend"]


def test_dollars_are_never_mathematics():
    figure, axes = new_axes()
    axes.set_title(literal(r"$\nonsense{$ and \$5"))
    figure.draw_without_rendering()


@pytest.mark.parametrize("method", [name for name, row in METHODS.items() if row.exhibits])
def test_a_loaded_segmenter_gets_the_same_exhibits(method, tmp_path):
    table = example_table(300)
    model = covey.Segmenter(method=method).fit(table)
    covey.save(model, tmp_path / "model.covey")
    exhibits = resolve_name(f"covey.{METHODS[method].exhibits}")
    fitted, loaded = (exhibits(Subject.of(each, table)) for each in (model, covey.load(tmp_path / "model.covey")))
    assert fitted
    assert [each._replace(figure=None) for each in loaded] == [each._replace(figure=None) for each in fitted]
