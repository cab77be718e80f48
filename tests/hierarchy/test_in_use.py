import json

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_rgba
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import dendrogram as scipy_dendrogram
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import covey
from covey.cli import app
from covey.plot.style import segment_colour
from covey.plot.trees import dendrogram

X, y = make_blobs(300, n_features=3, centers=4, cluster_std=0.5, random_state=0)
METHODS = "agglomerative", "divisive"


def tick_texts(figure):
    return [label.get_text() for label in figure.axes[0].get_xticklabels()]


def test_a_small_dendrogram_is_laid_out_as_scipys():
    tree = covey.linkage(X[:25], "average")
    figure, expected = dendrogram(tree), scipy_dendrogram(tree, no_plot=True)
    assert tick_texts(figure) == expected["ivl"]
    bars = sorted(line.ravel().tolist() for line in figure.axes[0].collections[0].get_segments()[2::3])
    pairs = zip(expected["icoord"], expected["dcoord"], strict=True)
    assert_allclose(bars, sorted([(x[1] - 5) / 10, y[1], (x[2] - 5) / 10, y[2]] for x, y in pairs))


def test_a_large_dendrogram_counts_every_row_under_its_clusters_colour():
    model = covey.AgglomerativeClustering(5).fit(np.random.default_rng(0).normal(size=(100_000, 2)))
    figure = dendrogram(model)
    sizes, lines = (
        [int(text.strip("()").replace(",", "")) for text in tick_texts(figure)],
        figure.axes[0].collections[0],
    )
    assert len(sizes) == 40
    feet = [
        (int(line[0, 0]), colour)
        for line, colour in zip(lines.get_segments(), lines.get_colors(), strict=True)
        if not line[0, 1]
    ]
    totals = [sum(sizes[x] for x, colour in feet if tuple(colour) == to_rgba(segment_colour(j))) for j in range(5)]
    assert_array_equal(totals, np.bincount(model.labels_))


def test_names_stay_text_and_other_sources_are_refused():
    assert r"\$x^\$" in tick_texts(dendrogram(covey.linkage([[0], [0], [0]]), 3, names=["$x^$", "b", "c"]))
    with pytest.raises(ValueError, match="linkage matrix"):
        dendrogram(covey.AgglomerativeClustering())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("raw", [[], ["--raw"]])
def test_the_commands_fit_report_and_predict(method, raw, tmp_path):
    file, out, again = tmp_path / "rows.csv", tmp_path / "out", tmp_path / "again.csv"
    pl.DataFrame(X).write_csv(file)
    for arguments in (
        ["fit", file, "--method", method, "--out", out, *raw],
        ["predict", out / "model.covey", file, "--out", again],
    ):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert result.exit_code == 0, result.output
    labels = pl.read_csv(out / "labels.csv")["cluster"]
    assert adjusted_rand_score(labels, y) > 0.98
    assert_array_equal(pl.read_csv(again)["cluster"], labels)
    assert json.loads((out / "summary.json").read_text())["n_clusters"] == 4
    cuts = ["4"] if raw else ["4", "5"]  # a Segmenter cuts past a twig, which is no segment
    assert any(f">{cut} (chosen)" in (out / "report.html").read_text(encoding="utf-8") for cut in cuts)


def test_compare():
    table = covey.compare(X, METHODS, 4, cost="squares", n_runs=1, max_evaluations=1).table
    assert_allclose(table["median"], sum(75 * X[y == j].var(axis=0).sum() for j in range(4)))
