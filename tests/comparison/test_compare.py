import json

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn.cluster
from cli.running import run
from scipy.stats import kruskal
from sklearn.datasets import make_circles
from sklearn.metrics import silhouette_score
from typer.testing import CliRunner

import covey
from covey.cli import app
from covey.methods import METHODS
from covey.tables.example import example_table

CLOUD = np.random.default_rng(0).normal(size=(300, 2))
GROUPS = np.repeat([[0, 0], [9, 0], [0, 9]], 100, axis=0) + CLOUD
PAIRS = np.array([[0.0, 0], [0, 1], [9, 0], [9, 1]])
PUBLISHED = covey.SwarmSearch(n_particles=10, encoding="binary")


@pytest.fixture(scope="module")
def found():
    entries = {"memetic": "memetic", "lloyd": "lloyd", "published $": PUBLISHED, "maximin": "maximin"}
    return covey.compare(CLOUD, entries, 20, n_runs=5, max_evaluations=40)


def test_ranks_the_entries_by_their_runs(found):
    assert found.table["method"].to_list() == ["memetic", "lloyd", "published $", "maximin"]
    costs = [found.runs.filter(method=name)["cost"].to_numpy() for name in found.table["method"]]
    expected = [[each.min(), np.median(each), each.max()] for each in costs]
    assert found.table.select("min", "median", "max").to_numpy() == pytest.approx(np.array(expected))
    assert found.p_value == pytest.approx(kruskal(*costs).pvalue, rel=0.05)
    assert "the costs differ" in repr(found)


def test_every_run_gets_the_same_evaluations(found):
    assert found.runs["evaluations"].is_between(38, 42).all()
    assert (found.runs["evaluations_to_best"] <= found.runs["evaluations"]).all()


def test_a_seed_repeats_a_comparison_by_evaluations():
    one, two = (covey.compare(CLOUD, ["genetic", "forel"], 9, n_runs=2, max_evaluations=5) for _ in range(2))
    assert one.runs["cost"].equals(two.runs["cost"])


def test_a_time_limit_restarts_methods_that_have_no_search():
    result = covey.compare(CLOUD, ["lloyd", "maximin", "swarm"], 5, n_runs=1, time_limit=0.1)
    assert (result.runs["evaluations"] > 1).all()
    assert result.budget == "0.1 s"


def test_searches_of_one_model_keep_its_cost():
    result = covey.compare(PAIRS, ["kmedians", "KMedians:swarm"], 2, n_runs=3, max_evaluations=5)
    assert result.table["median"].to_list() == [2, 2]
    assert result.p_value == 1


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pl.DataFrame])
def test_methods_that_seek_the_squared_error_are_ranked_by_it(form):
    estimator = sklearn.cluster.KMeans(2)
    result = covey.compare(form(PAIRS), ["exact", "automata", estimator], 2, n_runs=2, max_evaluations=2)
    assert result.runs["cost"].to_list() == pytest.approx([1] * 6)
    assert estimator.random_state is None


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("cost", ["auto", "squares"])
def test_calling_a_group_noise_earns_nothing(form, cost):
    X, labels = np.r_[PAIRS, [[0, 30], [0, 33]]], [0, 0, 1, 1, 2, 2]
    entries = {name: sklearn.cluster.DBSCAN(eps, min_samples=2) for name, eps in [("no", 0.1), ("some", 2), ("all", 4)]}
    result = covey.compare(form(X), entries, cost=cost, n_runs=1, max_evaluations=1)
    assert result.table["method"].to_list() == ["all", "some", "no"]
    assert result.table["noise"].to_list() == pytest.approx([0, 1 / 3, 1])
    squares = np.square(X - X.mean(axis=0)).sum(axis=1)
    silhouettes = [silhouette_score(X, labels), silhouette_score(PAIRS, labels[:4]) * 2 / 3, 0]
    expected = 1 - np.array(silhouettes) if cost == "auto" else [5.5, 1 + squares[4:].sum(), squares.sum()]
    assert result.table["median"].to_list() == pytest.approx(expected)
    assert "33.3%" in repr(result)


def test_more_clusters_do_not_win_by_their_number():
    result = covey.compare(GROUPS, {str(k): covey.KMeans(k) for k in (9, 3, 2)}, n_runs=1, max_evaluations=2)
    assert result.table["method"][0] == "3"


def test_rings_rank_above_the_slices_that_the_silhouette_prefers():
    X = make_circles(600, noise=0.04, factor=0.4, random_state=0)[0]
    settings = {"n_runs": 1, "max_evaluations": 2}
    assert covey.compare(X, ["kmeans", "genie"], 2, **settings).table["method"][0] == "genie"
    assert covey.compare(X, ["kmeans", "genie"], 2, cost="silhouette", **settings).table["method"][0] == "kmeans"


def test_every_method_is_ranked_by_the_same_silhouette():
    names = [name for name, method in METHODS.items() if method.takes == "numbers"]
    result = covey.compare(GROUPS, names, 3, n_runs=1, max_evaluations=2, cost="silhouette")
    costs, least = dict(result.table["method", "median"].rows()), 1 - silhouette_score(GROUPS, np.arange(300) // 100)
    assert costs.keys() == set(names)
    assert [costs[name] for name in ("kmeans", "kmedians", "gmm", "som")] == pytest.approx([least] * 4)
    assert result.table["median"].is_between(least - 0.02, 1.2).all()


def test_restarts_are_chosen_without_sight_of_the_cost():
    seen = []
    entry = sklearn.cluster.KMeans(9, init="random", n_init=1)
    result = covey.compare(CLOUD, [entry], cost=lambda labels: seen.append(labels) or 7, n_runs=1, max_evaluations=20)
    assert result.runs["cost", "evaluations"].rows() == [(7, 20)]
    assert len(seen) == 2  # the warm-up and the result


def test_estimators_keep_their_own_k_and_names_get_a_chosen_one():
    result = covey.compare(GROUPS, {"own": covey.KMeans(5), "chosen": "memetic"}, n_runs=1, max_evaluations=2)
    assert result.runs["clusters"].to_list() == [5, 3]


def test_compares_searches_on_an_objective():
    def sphere(points):
        return np.square(points).sum(axis=1) - 3

    result = covey.compare(sphere, bounds=[(-5, 5)] * 3, vectorized=True, n_runs=2, max_evaluations=2000)
    assert result.table["max"].to_list() == pytest.approx([-3] * 3, abs=1e-3)
    assert result.runs["evaluations"].max() <= 2000
    assert len(covey.plot.convergence(result).axes[0].lines) == 3


def test_an_objective_that_is_never_finite_is_refused():
    with pytest.raises(ValueError, match="NaN or infinite"):
        covey.compare(lambda point: np.nan, bounds=[(0, 1)], n_runs=1, max_evaluations=10)


def test_a_mixed_table_is_prepared():
    result = covey.compare(example_table(), ["kmeans", "kprototypes", "kmodes"], n_runs=1, max_evaluations=3)
    assert result.table["clusters"].to_list() == [4, 4, 4]
    assert result.table["method"][-1] == "kmodes"


def test_the_plot_ends_at_each_median(found, tmp_path):
    figure = covey.plot.convergence(found)
    for axes in figure.axes:
        ends = np.array([line.get_ydata()[-1] for line in axes.lines])
        assert ends == pytest.approx(found.table["median"].to_numpy() / found.table["min"].min() - 1, abs=1e-8)
    figure.savefig(tmp_path / "convergence.png")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["swam"]}, "no method 'swam'.*swarm"),
        ({"methods": ["swarm", "swarm"]}, "twice"),
        ({"methods": []}, "no method"),
        ({"methods": [covey.KMeans]}, "Cannot compare"),
        ({"methods": ["forel:swarm"]}, "no setting 'search'"),
        ({"methods": ["kmeans:swam"]}, "search"),
        ({"time_limit": 1, "max_evaluations": 9}, "not both"),
        ({"n_clusters": 5}, "more clusters than rows"),
        ({"cost": "best"}, "cost"),
        ({"bounds": [(0, 1)]}, "bounds"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        covey.compare(PAIRS, **{"n_clusters": 2} | options)


def test_the_command_prints_and_writes_the_ranking(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("pairs.csv", PAIRS, delimiter=",")
    result = CliRunner().invoke(app, "compare pairs.csv -k 2 --raw -m swarm,forel --runs 2 --evaluations 3 -o out")
    assert result.exit_code == 0, result.output
    assert "Every run reached the same cost" in result.stdout
    summary = json.loads((tmp_path / "out/comparison.json").read_text())
    assert {row["method"]: row["median"] for row in summary["ranking"]} == {"swarm": 1, "forel": 1}
    assert pl.read_csv("out/runs.csv").height == 4
    assert (tmp_path / "out/convergence.png").read_bytes().startswith(b"\x89PNG")
    assert CliRunner().invoke(app, "compare out/runs.csv -o out").exit_code == 2
    assert CliRunner().invoke(app, "compare pairs.csv -k 0").exit_code == 2


@pytest.mark.parametrize(
    ("cost", "expected"), [("squares", 1), ("silhouette", 1 - silhouette_score(PAIRS, [0, 0, 1, 1]))]
)
def test_the_command_ranks_by_a_named_cost(tmp_path, monkeypatch, cost, expected):
    monkeypatch.chdir(tmp_path)
    np.savetxt("pairs.csv", PAIRS, delimiter=",")
    run(f"compare pairs.csv -k 2 --raw -m kmeans,kmedians --runs 1 --evaluations 3 --cost {cost} -o out")
    assert pl.read_csv("out/runs.csv")["cost"].to_list() == pytest.approx([expected, expected])


def test_the_command_takes_columns_as_fit_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for year, rows in (("1", PAIRS[::2]), ("1000", PAIRS[1::2])):
        (tmp_path / f"pairs/year={year}").mkdir(parents=True)
        np.savetxt(f"pairs/year={year}/rows.csv", rows, delimiter=",", header="x,y", comments="")
    run("compare pairs -k 2 --raw -m kmeans --runs 1 --evaluations 3 -o out")
    assert pl.read_csv("out/runs.csv")["cost"].to_list() == pytest.approx([1])
    run("compare pairs -k 2 -m kmeans --runs 1 --evaluations 3 --categorical all --numeric x")
