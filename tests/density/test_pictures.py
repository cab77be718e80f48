import io

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import covey
from covey.report.exhibits import Subject, condensed_exhibits

X = make_blobs(600, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)[0]


def test_each_selected_cluster_carries_its_segments_number():
    model = covey.Segmenter(method="hdbscan").fit(X)
    (exhibit,) = condensed_exhibits(Subject.of(model, X))
    for figure in exhibit.figure, covey.plot.condensed_tree(model):
        assert sorted(text.get_text() for text in figure.axes[0].texts) == ["0", "1", "2"]


@pytest.mark.parametrize("rows", [np.ones((30, 2)), X[:6], X.round(), np.random.default_rng(0).random((20_000, 2))])
def test_any_tree_is_drawn_with_few_branches(rows):
    figure = covey.plot.condensed_tree(covey.HDBSCAN().fit(rows))
    figure.savefig(io.BytesIO(), format="svg")
    assert 1 <= len(figure.axes[0].collections[1].get_paths()) <= 145


def test_another_method_is_refused():
    with pytest.raises(ValueError, match="Only HDBSCAN"):
        covey.plot.condensed_tree(covey.DBSCAN().fit(X))
