import re

import numpy as np
import polars as pl
import pytest
import sklearn
from report.test_page import text_of
from segments.given_labels import sampled

import covey
from covey.plot.levels import lay_out
from covey.report.page import render
from covey.segments.levels import describe_levels

LEAVES = np.arange(600) % 5
TABLE = pl.DataFrame(
    np.array([[0, 0, 0], [0, 0, 5], [0, 14, 0], [40, 0, 0], [40, 0, 5]])[LEAVES]
    + np.random.default_rng(0).normal(size=(600, 3)) / 2,
    ["spend", "visits", "<i>returns"],
)


def with_levels(coarser, finer):
    """A model of three segments, and levels from labels of the table's rows."""
    model = covey.Segmenter(3, method="kmeans", weights={"<i>returns": 0.2}).fit(TABLE)
    space, sample = sampled(TABLE)
    given = (None if labels is None else labels[sample.places] for labels in (coarser, finer))
    model.levels_ = describe_levels(space, sample, model.segments_, model.labels_[sample.places], *given)
    return model


@pytest.fixture(scope="module")
def model():
    return with_levels(7 * (LEAVES >= 3), LEAVES)


def test_groups_are_counted_and_named_apart(model):
    coarser, finer = model.levels_
    assert (coarser.kind, finer.kind, finer.sizes) == ("coarser", "finer", (240, 240, 120, 0))
    assert [group.counts for group in finer.groups] == [
        tuple(np.bincount(model.labels_[leaf == LEAVES], minlength=4)) for leaf in range(5)
    ]
    assert [group.same_as for group in coarser.groups] == [None, model.labels_[3]]
    assert [group.same_as for group in finer.groups] == [None, None, 2, None, None]
    new = [group.name for level in model.levels_ for group in level.groups if group.same_as is None]
    assert len({*new, *model.names_.values()}) == 5 + 3
    assert min(group.rule.f1 for group in finer.groups) > 0.95


def test_each_block_lies_under_its_parent(model):
    lines = lay_out(model.segments_, model.levels_)
    assert [block.label for block in lines["coarser"]] == ["A", "B"]
    assert [block.label[0] for block in lines["segments"]] == list(
        dict.fromkeys(each.label[0] for each in lines["finer"])
    )
    assert lines["segments"][-1].label == str(model.labels_[3])
    assert len(covey.plot.segment_levels(model).axes[0].collections) == 3 + 5


def test_the_page_and_a_saved_model_show_them(model, tmp_path):
    covey.save(model, tmp_path / "model.covey")
    loaded = covey.load(tmp_path / "model.covey")
    assert loaded.levels_ == model.levels_
    loaded.segments_ = (*loaded.segments_[:2], loaded.segments_[2]._replace(name="Regulars"))
    page = render(loaded, TABLE)
    text = text_of(page)
    assert f"60% of the rows, holding all of segments {model.labels_[0]} and 2." in text
    assert "2a Regulars The same rows as segment 2." in text
    assert f"{model.levels_[1].groups[0].name} 20% of the rows, holding 50% of segment {model.labels_[0]}." in text
    assert "<i>returns" not in page


def test_a_level_that_is_none_is_left_out():
    assert [level.kind for level in with_levels(None, np.where(LEAVES == 4, -1, LEAVES)).levels_] == ["finer"]
    model = with_levels(np.zeros(600, int), LEAVES % 3)
    assert model.levels_ == ()
    assert 'id="levels"' not in render(model, TABLE)
    with pytest.raises(ValueError, match="no coarser or finer level"):
        covey.plot.segment_levels(model)


def test_a_notebook_shows_the_cards_of_the_page(model):
    def cards(html):
        return [text_of(each) for each in re.findall(r'<details class="segment".*?</details>', html, re.DOTALL)]

    html = model._repr_mimebundle_()["text/html"]
    assert len(cards(html)) == 3
    assert cards(html) == cards(render(model, TABLE))
    assert "Finer: 5 groups" in text_of(html)
    assert "sk-" in covey.Segmenter()._repr_html_()
    with sklearn.config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]
