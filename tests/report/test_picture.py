import numpy as np
from sklearn.datasets import load_digits, make_blobs

import covey
from covey.plot.findings import findings_of
from covey.plot.scatter import draw_map, view_of
from covey.report.page import render


def test_a_umap_shows_the_segments_that_a_plane_hides():
    X = load_digits().data[:600]
    model = covey.KMeans(10, random_state=0).fit(X)
    assert "this is a UMAP" in render(model, X)
    findings = findings_of(model, X, explained=False)
    axes = draw_map(findings, view_of(findings), shows_rows=False).axes[0]
    assert 600 / 9 <= sum(len(line.get_xdata()) for line in axes.lines) <= 600 / 5
    assert not len(axes.get_xticks())


def test_a_plane_stays_if_it_shows_them_or_if_nothing_does():
    for X, k in (make_blobs(400, 20, random_state=0)[0], 3), (np.random.default_rng(0).normal(size=(400, 20)), 9):
        findings = findings_of(covey.KMeans(k, random_state=0).fit(X), X, explained=False)
        assert not view_of(findings).is_umap
