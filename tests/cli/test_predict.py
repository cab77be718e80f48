from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli.running import refused, run
from sklearn.metrics import adjusted_rand_score

import covey
from covey.tables.example import example_table, planted_customers

LATER, TRUTH = planted_customers(500, seed=1)
POINTS = np.array([[0.0, 0], [0, 1], [10, 0], [10, 1]])


@pytest.fixture(scope="module")
def segmenter():
    return covey.Segmenter().fit(example_table(1500))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, segmenter):
    monkeypatch.chdir(tmp_path)
    covey.save(segmenter, "model.covey")
    LATER.write_csv("later.csv")


def as_text(path):
    return pl.read_csv(path, infer_schema=False)


def test_next_month_keeps_its_cells_and_gets_its_segments(segmenter):
    later = LATER.select(*reversed(LATER.columns), cluster=pl.lit("mine"), remark=pl.lit("=1+1"))
    later.write_csv("later.csv")
    assert "4 of 500 rows are unlike any segment" in run("predict model.covey later.csv").stdout
    assert as_text("labels.csv")[LATER.columns].equals(as_text("later.csv")[LATER.columns])
    labels = pl.read_csv("labels.csv")
    assert labels.row(0)[-6:-4] == ("mine", "'=1+1")
    assert labels[:, -4:].equals(segmenter.assign(LATER))
    assert adjusted_rand_score(TRUTH[TRUTH >= 0], labels["cluster"].to_numpy()[TRUTH >= 0]) > 0.95
    assert labels["outlier"].to_list() == (TRUTH < 0).tolist()


@pytest.mark.parametrize("name", ["labels.parquet", "deep/er/labels.xlsx", "labels.tsv"])
def test_formats(name, segmenter):
    run(f"predict . later.csv --out {name} -q")
    labels = covey.read_table(name)
    assert labels["cluster"].to_list() == segmenter.predict(LATER).tolist()
    assert labels["postcode"].to_list() == LATER["postcode"].to_list()


def test_dates_that_a_spreadsheet_shows_as_numbers(segmenter):
    LATER.with_columns((pl.col("joined") - pl.date(1899, 12, 30)).dt.total_days()).write_csv("later.csv")
    run("predict model.covey later.csv --labels-only")
    assert pl.read_csv("labels.csv").equals(segmenter.assign(LATER))


def test_one_row(segmenter):
    LATER.head(1).write_csv("later.csv")
    run("predict model.covey later.csv --labels-only")
    assert pl.read_csv("labels.csv").equals(segmenter.assign(LATER).head(1))


def test_cents_stop_the_run_and_leave_earlier_labels():
    Path("labels.csv").write_text("earlier")
    LATER.with_columns(pl.col("yearly_spend") * 100).write_csv("later.csv")
    assert "'yearly_spend' seems to have changed" in refused("predict model.covey later.csv")
    assert Path("labels.csv").read_text() == "earlier"
    run("predict model.covey later.csv --accept-changes")
    assert pl.read_csv("labels.csv").height == 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.covey later.csv --out later.csv", "would overwrite the input"),
        ("model.covey later.csv --out model.covey", "would overwrite the input"),
        ("model.covey later.csv --out labels.txt", "suffix must be"),
        ("model.covey later.csv --ignore visits", "no column 'visits'"),
        ("model.covey bare.csv", "has no header"),
        ("later.csv model.covey", "later.csv is not a covey model"),
        ("absent.covey later.csv", "No such file"),
        ("half.covey later.csv", "half.covey is damaged"),
        ("unfitted.covey later.csv", "before it was fitted"),
    ],
)
def test_bad_input(arguments, message):
    LATER.write_csv("bare.csv", include_header=False)
    Path("half.covey").write_bytes(Path("model.covey").read_bytes()[:5000])
    covey.save(covey.KMeans(), "unfitted.covey")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in refused(f"predict {arguments}")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.filterwarnings("always:The model has no column names")
def test_a_raw_model_takes_columns_by_place():
    covey.save(covey.KMeans(2, init=POINTS[::2]).fit(POINTS), "model.covey")
    np.save("new.npy", POINTS[::-1])
    run("predict model.covey new.npy --labels-only")
    assert Path("labels.csv").read_text() == "cluster\n1\n1\n0\n0\n"
    Path("new.csv").write_text("id,x,y\n7,9,0\n8,1,1\n")
    assert "takes 2 columns by their places, but the file has 3" in refused("predict model.covey new.csv")
    assert "order of its fit" in run("predict model.covey new.csv --ignore id").stderr
    assert Path("labels.csv").read_text() == "id,x,y,cluster\n7,9,0,1\n8,1,1,0\n"


@pytest.mark.parametrize("name", ["KMeans", "KPrototypes"])
def test_a_model_fitted_on_a_frame_takes_columns_by_name(name):
    table = pl.DataFrame(POINTS, ["x", "y"])
    covey.save(getattr(covey, name)(2, init=table[::2]).fit(table), "model.covey")
    Path("new.csv").write_text("Y,who,X\n0,a,9\n9,b,1\n")
    run("predict model.covey new.csv")
    assert pl.read_csv("labels.csv")["cluster"].to_list() == [1, 0]


def test_a_category_that_passes_for_numbers_in_the_new_file():
    children = np.tile(["1", "2", "3 or more"], 40)
    table = pl.DataFrame({"children": children, "row": np.arange(120), "home": np.where(children == "2", "a", "b")})
    covey.save(covey.TableClassifier(ignore="home").fit(table, np.where(children == "3 or more", "van", "car")), "m")
    table.filter((pl.col("children") != "3 or more") | (pl.col("row") == 119)).write_csv("new.csv")
    run("predict m new.csv")
    assert pl.read_csv("labels.csv", infer_schema=False)["predicted"].to_list() == ["car"] * 80 + ["van"]


def test_a_raw_fit_then_moved_columns():
    Path("points.csv").write_text("id,x,y\n1,0,0\n2,0,1\n3,10,0\n4,10,1\n")
    run("fit points.csv --raw -k 2 --ignore id --labels-only --out out")
    pl.read_csv("points.csv")["y", "id", "x"].write_csv("new.csv")
    run("predict out new.csv --labels-only")
    assert Path("labels.csv").read_text() == Path("out/labels.csv").read_text()
