import csv
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import covey
from covey.cli import app

EDGES = [("Anneke", "Bodil"), ("Bodil", "Cyrus"), ("Cyrus", "Anneke"), ("Cyrus", "007"), ("007", "7"), ("7", "NA")]
EDGES += [("NA", "007")]
CLUSTERS = {"Anneke": 0, "Bodil": 0, "Cyrus": 0, "007": 1, "7": 1, "NA": 1}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, status=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def write(header="source,target\n", line="{0},{1}\n", name="edges.csv"):
    Path(name).write_text(header + "".join(line.format(*edge) for edge in EDGES))


def labels(path="out/labels.csv"):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return {row["vertex"]: int(row["cluster"]) for row in csv.DictReader(file)}


def summary():
    return json.loads(Path("out/summary.json").read_text())


@pytest.mark.parametrize("option", ["--edges", "--method leiden"])
def test_only_the_labels_and_the_model_name_the_vertices(option):
    write()
    assert "holds the vertices' names" in run(f"fit edges.csv {option} -o out")
    assert labels() == CLUSTERS
    assert (summary()["n_edges"], summary()["modularity"]) == (7, pytest.approx(6 / 7 - 1 / 2))
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "86% of the edges' weight lies within clusters, where chance would put 50%" in page
    assert not any(name in page + str(summary()) for name in ("Anneke", "Bodil", "Cyrus"))


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{0},{1}\n"),
        ("", "{0} {1} 2.5\n"),
        ("who;whom;calls\n", "{0}; {1};1,5\n"),
        ("Id,Weight,Source,Type,Target\n", "1,3,{0},x,{1}\n"),
        ("# friends\nfrom\tto\n", "{0}\t{1}\n{1}\t{0}\n"),
    ],
)
def test_other_layouts(header, line):
    write(header, line)
    run("fit edges.csv --edges -o out --labels-only")
    assert labels() == CLUSTERS
    assert summary()["modularity"] == pytest.approx(6 / 7 - 1 / 2)


def test_repeats_add_up_a_loop_counts_twice_and_a_lone_vertex_stays():
    table = {"a": [1.0, 2, 3, 9, 2], "b": [2, 1, 3, None, 3], "w": [1.0, 2, 4, None, 0.5]}
    pl.DataFrame(table).write_parquet("edges.parquet")
    run("fit edges.parquet --edges -o out --labels-only")
    assert labels() == {"1": 0, "2": 0, "3": 1, "9": 2}
    expected = covey.Leiden(affinity="precomputed").fit([[0, 3, 0], [3, 0, 0.5], [0, 0.5, 8]]).modularity_
    assert summary()["modularity"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "names", "is_noted"),
    [
        ("1,2.0\n2,3.0\n3,\n", ["1", "2", "3"], False),
        ("1,1.0\n2,1.1\n", ["1", "1.0", "2", "1.1"], False),
        ("Zo\u00eb,a\na,Zoe\u0308\n", ["Zo\u00eb", "a"], False),
        ("Ann,b\nb,ANN\n", ["Ann", "b", "ANN"], True),
    ],
)
def test_which_spellings_are_one_vertex(text, names, is_noted):
    Path("edges.csv").write_text("source,target\n" + text, encoding="utf-8")
    assert ("separate vertices" in run("fit edges.csv --edges --labels-only -o out")) == is_noted
    assert list(labels()) == names


def test_settings_reach_the_method():
    write()
    run("fit edges.csv --edges -k 4 --effort 2 -o out --labels-only")
    assert len(set(labels().values())) == 4
    run("fit edges.csv --edges --set resolution=0.1 -o out --labels-only")
    assert summary()["n_clusters"] == 1


def test_new_vertices_follow_their_edges():
    write()
    run("fit edges.csv --edges -o out --labels-only")
    Path("new.csv").write_text("source,target,weight\nAnneke,Dee,1\nDee,7,2\nEd,Dee,1\nFay,Gus,1\nAnneke,7,9\n")
    run("predict out new.csv -o new-labels.csv")
    assert labels("new-labels.csv") == {"Anneke": 0, "Dee": 1, "7": 1, "Ed": 1, "Fay": -1, "Gus": -1}
    Path("new.csv").write_text("x,y\n1.5,2.5\n")
    assert "none of its vertices" in run("predict out new.csv", status=2)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("source,target,weight\na,b,1\nb,c,-2\n", "", "Row 2 of edges.csv has the negative weight -2"),
        ("source,target,weight\na,b,1\nb,c,\nc,d,1\n", "", "data row 2"),
        ("source,target,kind\na,b,x\n", "", "'kind' does not hold numbers. If it is not the edges' weight"),
        ("source\na\nb\n", "", "two ends"),
        ("target,weight\na,1\nb,2\n", "", "two ends"),
        ("source,target\na,b\n", "-k 3", "only 2 vertices"),
        ("source,target\na,b\n", "-k 2-3", "no range"),
        ("source,target\na,b\n", "--method dbscan", "leiden, not dbscan"),
    ],
)
def test_bad_input_is_named(text, options, message):
    Path("edges.csv").write_text(text)
    assert message in run(f"fit edges.csv --edges {options}", status=2)


def test_rows_are_counted_by_the_method_itself():
    np.save("rows.npy", np.eye(5).repeat(20, axis=0))
    run("fit rows.npy --method leiden -o out")
    assert summary()["n_clusters"] == 5
    assert "found 5 segments by itself" in Path("out/report.html").read_text(encoding="utf-8")


def test_an_edge_list_that_is_read_as_rows_gets_a_note():
    Path("edges.csv").write_text("source,target\n1,2\n2,3\n7,8\n")
    assert "give --edges" in run("fit edges.csv --raw -k 2 --labels-only -o out")
