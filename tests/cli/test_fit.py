import csv
import gzip
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import covey
from covey.cli import app

POINTS = "0,0\n0,1\n10,0\n10,1\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, status=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def rows(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def summary(tmp_path):
    return json.loads((tmp_path / "out/summary.json").read_text())


@pytest.mark.parametrize("name", ["plain.csv", "named.csv.gz", "points.parquet", "points.npy"])
def test_raw_numbers_in_each_format(tmp_path, name):
    points = np.loadtxt(POINTS.splitlines(), delimiter=",")
    (tmp_path / "plain.csv").write_text(POINTS)
    (tmp_path / "named.csv.gz").write_bytes(gzip.compress(b"x,y\n" + POINTS.encode()))
    pl.DataFrame(points).write_parquet("points.parquet")
    np.save("points.npy", points.astype(np.float32))
    run(f"fit {name} -k 2 --out out --search lloyd --threads 1" + " --raw" * (name != "points.npy"))
    labels = pl.read_csv("out/labels.csv")
    assert np.array_equal(labels[:, :2], points)
    assert labels["cluster"].to_list() in ([0, 0, 1, 1], [1, 1, 0, 0])
    assert (summary(tmp_path)["n_clusters"], summary(tmp_path)["inertia"]) == (2, 1)


def test_the_example_needs_no_options(tmp_path):
    run("example customers.csv --rows 600")
    printed = run("fit customers.csv --out out").stdout
    given, written = rows("customers.csv"), rows("out/labels.csv")
    assert [row[:-4] for row in written] == given
    assert written[0][-4:] == ["cluster", "cluster_name", "distance", "outlier"]
    assert [int(row[-4]) for row in written[1:]] == covey.Segmenter().fit_predict(
        covey.read_table("customers.csv")
    ).tolist()
    assert summary(tmp_path)["n_clusters"] == 4
    assert all(segment["name"] in printed for segment in summary(tmp_path)["segments"])

    run("fit out/labels.csv --out again --labels-only --format xlsx -k 3-5 --ignore region,notes")
    assert covey.read_table("again/labels.xlsx")["cluster"].to_list() == [int(row[-4]) for row in written[1:]]


def test_the_report_and_the_model_are_written(tmp_path):
    run("example customers.csv --rows 400")
    assert "labels.csv, model.covey, report.html, summary.json" in run("fit customers.csv --out out").stdout
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "4 segments in customers.csv" in page
    assert all(segment["name"] in page for segment in summary(tmp_path)["segments"])
    predicted = covey.load("out/model.covey").predict(covey.read_table("customers.csv"))
    assert predicted.tolist() == pl.read_csv("out/labels.csv")["cluster"].to_list()

    run("fit customers.csv --out bare --labels-only")
    assert sorted(path.name for path in (tmp_path / "bare").iterdir()) == ["labels.csv", "model.covey", "summary.json"]
    assert "report.html, which was from an earlier run" in run("fit customers.csv -k 3 --out out --labels-only").stderr


def test_a_raw_model_finds_its_columns_by_name(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + POINTS)
    run("fit t.csv -k 2 --raw --out out")
    pl.read_csv("t.csv").select("y", "x").write_csv("swapped.csv")
    run("predict out/model.covey swapped.csv --out new.csv")
    assert pl.read_csv("new.csv")["cluster"].equals(pl.read_csv("out/labels.csv")["cluster"])


def test_raw_categories_put_no_identifier_in_what_is_sent_round(tmp_path):
    (tmp_path / "t.csv").write_text("email,plan\n" + "".join(f"m{n}@example.com,{'ab'[n % 2]}\n" for n in range(30)))
    assert "values of 'email'" in run("fit t.csv -k 2 --raw --method kmodes --out out").stderr
    holders = [path.name for path in (tmp_path / "out").iterdir() if b"example.com" in path.read_bytes()]
    assert holders == ["labels.csv"]
    assert "model.covey" in run("fit t.csv -k 2 --raw --method kmodes --out out --ignore email").stdout


def test_a_refit_keeps_the_earlier_numbers(tmp_path):
    run("example customers.csv --rows 900")
    run("fit customers.csv --out out")
    before = pl.read_csv("out/labels.csv").filter((pl.col("cluster") > 0) | (pl.int_range(pl.len()) < 200))
    later = before[:, :-4]
    later.write_csv("later.csv")
    run("fit later.csv --out afresh --labels-only")
    run("fit later.csv --out out --labels-only --previous out/model.covey")
    assert (pl.read_csv("afresh/labels.csv")["cluster"] == before["cluster"]).mean() < 0.5
    assert (pl.read_csv("out/labels.csv")["cluster"] == before["cluster"]).mean() > 0.95

    later.with_columns(pl.col("yearly_spend") * 100).write_csv("cents.csv")
    message = run("fit cents.csv --previous out/model.covey", status=2).stderr
    assert "'yearly_spend'" in message
    assert "leave out --previous" in message


def test_a_failing_report_leaves_earlier_results_whole(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("The disk is full.")

    (tmp_path / "t.csv").write_text(POINTS)
    run("fit t.csv -k 2 --raw --out out")
    earlier = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setattr("covey.report.page.render", fail)
    run("fit t.csv -k 3 --raw --out out", status=2)
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == earlier


def test_cells_stay_as_given_and_inert(tmp_path):
    lines = [f"0{row:03};{row % 2 * 50 + row % 5},50 €;=A{row};[red]{row % 2}" for row in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(["code;price;[red]memo;cluster", *lines]), encoding="utf-8")
    assert "[red]" in run("fit t.csv -k 2 --out out").stdout
    header, first, *_ = rows("out/labels.csv")
    assert header[:5] == ["code", "price", "[red]memo", "cluster_input", "cluster"]
    assert first[:4] == ["0000", "0,50 €", "'=A0", "[red]0"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (None, "", "No such file"),
        ("", "", "empty"),
        ("id,unit\n1,kg\n2,kg\n", "", "no usable column"),
        (POINTS, "-k 9 --raw", "more clusters than rows"),
        (POINTS, "-k two", "-k takes"),
        (POINTS, "-k 2 --method best", "no method 'best'"),
        (POINTS, "-k 2 --raw --effort -1", "effort"),
        (POINTS, "-k 2 --raw --set speed=1", "no setting 'speed'"),
        (POINTS, "--previous t.csv", "not a covey model"),
        (POINTS, "--previous t.csv --raw", "--raw does not make"),
        (POINTS, "--ignore z", "no column 'z'"),
        ("x,y\n1,2\n3,\n5,6\n", "-k 2 --raw", "'y' has a missing"),
        ("x,y\n1,2\n3,inf\n5,6\n", "-k 2 --raw", "'y' has infinity"),
        ("x,y\n1,a\n3,b\n", "-k 2 --raw", "'y' does not hold numbers"),
        ("x,day\n1,01/02/2024\n2,03/04/2024\n", "", "--day-first"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_results_whole(tmp_path, text, options, cause):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/labels.csv").write_text("earlier")
    if text is not None:
        (tmp_path / "t.csv").write_text(text)
    assert cause in run(f"fit t.csv --out out {options}", status=2).stderr.splitlines()[-1]
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["earlier"]


def test_a_users_file_is_never_overwritten(tmp_path):
    (tmp_path / "labels.csv").write_text(POINTS)
    assert "overwrite the input" in run("fit labels.csv -k 2 --raw --out .", status=2).stderr
    (tmp_path / "report.html").write_text(POINTS)
    assert "overwrite the input" in run("fit report.html -k 2 --raw --out .", status=2).stderr
    assert "exists" in run("example labels.csv", status=2).stderr
    assert (tmp_path / "labels.csv").read_text() == POINTS


def test_help_loads_nothing_slow():
    script = (
        f"import sys; sys.path.insert(0, {covey.__path__[0] + '/..'!r}); from covey.cli import app\n"
        "app(['fit', '--help'], standalone_mode=False)\n"
        "assert not {'sklearn', 'numba', 'polars'} & set(sys.modules)"
    )
    assert (
        b"covey fit customers.csv"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    )


def test_help_shows_no_value_for_a_flag():
    assert "[OPTIONS] MODEL FILE" in (shown := run("predict --help").stdout + run("--help").stdout)
    assert "bool" not in shown


@pytest.mark.parametrize("raw", ["", "--raw"])
def test_a_method_s_own_setting_decides_the_count(tmp_path, raw):
    points = np.random.default_rng(0).normal(size=(90, 2)) + np.repeat([[0, 0], [30, 0], [0, 30]], 30, axis=0)
    np.savetxt("points.csv", points, delimiter=",")
    run(f"fit points.csv --method forel --set radius=1000 --labels-only --out out {raw}")
    assert summary(tmp_path)["n_clusters"] == 1
