"""`covey fit` and `covey predict` on input that counts as large."""

import errno
import json
import os
import socket
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli.running import refused, run
from polars.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score
from tables.small_pieces import small_pieces

import covey
from covey.tables.example import example_table

GROUPS = np.repeat(np.arange(3), 400)
POINTS = (np.random.default_rng(0).normal(size=(1200, 3)) + 12 * np.eye(3)[GROUPS]).astype(np.float32)
CUSTOMERS = example_table(1500).sort("yearly_spend", nulls_last=True)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("work"))
    monkeypatch.setenv("TMPDIR", str(scratch := tmp_path_factory.mktemp("scratch")))
    monkeypatch.setattr("tempfile.tempdir", None)
    monkeypatch.setattr("covey.backends.inputs.STREAMED_BYTES", 0)
    monkeypatch.setattr("covey.tables.frames.SAMPLE_ROWS", 600)
    yield
    assert not list(scratch.glob("covey-*"))


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address


def streamed(command, size=4096, status=0):
    with small_pieces(size):
        return run(command, status)


def summary():
    return json.loads(Path("out/summary.json").read_text())


def write_points(name):
    if name == "points.npy":
        np.save(name, POINTS)
    elif name == "points.csv":
        pl.DataFrame(POINTS, ["x", "y", "z"]).write_csv(name)
    else:
        for place, part in enumerate(np.split(POINTS, 2)):
            Path(f"{name}/shard={place}").mkdir(parents=True)
            pl.DataFrame({"vector": part}).write_parquet(f"{name}/shard={place}/part.parquet")


def check_exact_fit(labels):
    means = np.array([POINTS[labels == label].mean(axis=0, dtype=float) for label in range(3)])
    assert adjusted_rand_score(GROUPS, labels) == 1
    assert (summary()["streamed"], summary()["sizes"]) == (True, [400] * 3)
    cost = pytest.approx(np.square(POINTS - means[labels]).sum(), 1e-5)
    assert summary()["inertia"] == (cost if summary()["method"] == "kmeans" else None)


@pytest.mark.parametrize("method", ["auto", "kmeans"])
@pytest.mark.parametrize("name", ["points.npy", "points.csv", "vectors"])
def test_raw_numbers_are_fitted_and_predicted_in_pieces(name, method):
    write_points(name)
    streamed(f"fit {name} --raw --method {method} --out out --format parquet")
    written = pl.read_parquet("out/labels.parquet")
    check_exact_fit(written["cluster"].to_numpy())
    assert "1,200 rows" in Path("out/report.html").read_text(encoding="utf-8")
    assert not hasattr(covey.load("out/model.covey"), "labels_")
    for suffix in "csv", "parquet":
        run(f"predict out {name} --out whole.{suffix}")
        streamed(f"predict out {name} --out parts.{suffix}")
    assert Path("parts.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert_frame_equal(pl.read_parquet("parts.parquet"), pl.read_parquet("whole.parquet"))
    assert_frame_equal(pl.read_parquet("parts.parquet"), written)


def test_a_model_of_one_column_of_lists_takes_a_matrix():
    pl.DataFrame({"id": np.arange(1200), "vector": POINTS}).write_parquet("t.parquet")
    write_points("points.npy")
    run("fit t.parquet --raw -k 3 --ignore id --out out")
    assert json.loads(pl.read_csv("out/labels.csv")["vector"][0]) == pytest.approx(POINTS[0])
    run("predict out points.npy --labels-only")
    assert pl.read_csv("labels.csv")["cluster"].equals(pl.read_csv("out/labels.csv")["cluster"])
    pl.DataFrame({"vector": np.ones((5, 4))}).write_parquet("wider.parquet")
    assert "takes 3 numbers from each row, but the file has 4" in refused("predict out wider.parquet")


def check_exact_segments():
    model, labels = covey.load("out/model.covey"), pl.read_csv("out/labels.csv")
    table, preparation = covey.read_table("t.csv"), model.space_.preparation
    features, is_extreme = preparation.encode(preparation.read(table))
    for label, number in enumerate(model.numbering_):
        own = features[(labels["cluster"].to_numpy() == number) & ~is_extreme]
        np.testing.assert_allclose(model.estimator_.cluster_centers_[label], own.mean(axis=0), atol=0.01)
    assert summary()["sizes"] == np.bincount(labels["cluster"]).tolist()
    assert (summary()["n_clusters"], summary()["n_outliers"]) == (4, labels["outlier"].sum())


def test_a_sorted_table_is_learned_from_a_sample_and_finished_on_all_rows():
    CUSTOMERS.write_csv("t.csv")
    streamed("fit t.csv --out out", 30_000)
    check_exact_segments()
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "Sizes and outliers count all 1,500 rows" in page
    assert "come from a random sample of 600" in page
    assert f"<b>{summary()['sizes'][0]} rows</b>" in page

    # A piece of a sorted file has left the range of the whole, which is no change of units.
    assert "Warning" not in streamed("predict out t.csv --out parts.csv", 8000).stderr
    run("predict out t.csv --out whole.csv")
    assert Path("parts.csv").read_bytes() == Path("whole.csv").read_bytes() == Path("out/labels.csv").read_bytes()

    streamed("fit t.csv --out again --previous out/model.covey --seed 1 --labels-only", 30_000)
    assert (pl.read_csv("again/labels.csv")["cluster"] == pl.read_csv("whole.csv")["cluster"]).mean() > 0.97
    CUSTOMERS.with_columns(pl.col("yearly_spend") * 100).write_csv("cents.csv")
    assert "'yearly_spend' seems to have changed" in streamed("predict out cents.csv", 30_000, status=2).stderr


def test_other_methods_label_a_table_as_in_memory_and_hold_raw_numbers():
    CUSTOMERS.write_parquet("t.parquet")
    run("fit t.parquet -k 4 --method kmedoids --out whole")
    streamed("fit t.parquet -k 4 --method kmedoids --out out", 100_000)
    assert Path("out/labels.csv").read_bytes() == Path("whole/labels.csv").read_bytes()

    write_points("points.npy")
    assert (
        "needs all the rows in memory" in streamed("fit points.npy -k 3 --method kmedoids --labels-only -o out").stderr
    )
    assert not summary()["streamed"]


@pytest.mark.parametrize("name", ["KPrototypes", "TableClassifier"])
def test_other_models_predict_in_pieces(name):
    table = pl.DataFrame({"x": POINTS[:, 0], "kind": np.array(["a", "b", "c"])[GROUPS]})
    table.select("kind", "x").write_csv("t.csv")
    model = covey.KPrototypes(3).fit(table) if name == "KPrototypes" else covey.TableClassifier().fit(table, GROUPS)
    covey.save(model, "model.covey")
    streamed("predict model.covey t.csv")
    assert pl.read_csv("labels.csv").to_series(2).to_list() == model.predict(table).tolist()


def test_a_word_deep_in_a_column_of_numbers_is_remarked_on():
    cells = CUSTOMERS.cast(pl.String)
    cells.with_columns(cells["visits"].scatter([1300, 1400], "lots")).write_csv("t.csv")
    remark = "Column 'visits' has no number in data row 1,301 of t.csv and 1 more"
    assert remark in streamed("fit t.csv -k 4 --labels-only", 30_000).stderr


@pytest.mark.parametrize("size", [4096, 10**9])
def test_a_deep_nan_stops_both_commands_and_leaves_nothing(size):
    Path("data").mkdir()
    np.save("data/1.npy", POINTS)
    np.save("data/2.npy", np.where(np.arange(1200)[:, None] == 1000, np.nan, POINTS).astype(np.float32))
    covey.save(covey.KMeans(3).fit(POINTS), "model.covey")
    for command in "fit data -k 3", "fit data", "predict model.covey data":
        message = streamed(command, size, status=2).stderr.splitlines()[-1]
        assert "data/2.npy contains NaN in row 1000 (" in message or "data row 1,001 of data/2.npy" in message
    assert sorted(os.listdir()) == ["data", "model.covey"]


def test_results_may_not_go_into_the_input_folder():
    write_points("vectors")
    assert "give an --out outside it" in refused("fit vectors --raw --out vectors/out")


@pytest.mark.parametrize(
    ("failing", "remedy"),
    [
        ("covey.tables.io.disk.tempfile.mkstemp", "set TMPDIR"),
        ("polars.DataFrame.write_csv", "write them to another disk"),
    ],
)
def test_a_full_disk(failing, remedy, monkeypatch):
    def fail(*_, **__):
        raise OSError(f"{os.strerror(errno.ENOSPC)} (os error {errno.ENOSPC})")

    write_points("points.csv")
    monkeypatch.setattr(failing, fail)
    message = streamed("fit points.csv --raw -k 3 --labels-only --out out", status=2).stderr.splitlines()[-1]
    assert message.startswith("Error: There is no room for")
    assert remedy in message
    assert not list(Path().glob("out/*"))


def test_a_scheduler_s_workers_read_and_cluster_the_files(scheduler):
    write_points("vectors")
    streamed(f"fit vectors --raw -k 3 --labels-only --out out --scheduler {scheduler}")
    check_exact_fit(pl.read_csv("out/labels.csv")["cluster"].to_numpy())
    CUSTOMERS.write_csv("t.csv")
    streamed(f"fit t.csv --labels-only --out out --scheduler {scheduler}", 30_000)
    check_exact_segments()


@pytest.mark.parametrize(
    "options",
    [
        "points.npy",
        "points.npy -k 3 --method gmm",
        "points.npy -k 3 --method fuzzy",
        "t.csv",
        "t.csv --method hdbscan",
        "kinds.csv --raw -k 3 --method kprototypes",
    ],
)
def test_workers_give_the_labels_that_streaming_gives(scheduler, options):
    write_points("points.npy")
    CUSTOMERS.write_csv("t.csv")
    pl.DataFrame({"x": POINTS[:, 0], "y": POINTS[:, 1], "side": np.where(POINTS[:, 0] > 0, "a", "b")}).write_csv(
        "kinds.csv"
    )
    streamed(f"fit {options} --out here", 30_000)
    streamed(f"fit {options} --out there --scheduler {scheduler}", 30_000)
    assert adjusted_rand_score(*(pl.read_csv(f"{out}/labels.csv")["cluster"] for out in ("here", "there"))) == 1


def test_an_unreachable_scheduler(monkeypatch):
    monkeypatch.setattr("covey.backends.inputs._CONNECT_SECONDS", 0.2)
    write_points("points.npy")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
    assert f"No Dask scheduler answers at {address}" in refused(f"fit points.npy --scheduler {address}")


def test_a_missing_gpu_is_not_replaced_by_the_processor(monkeypatch):
    write_points("points.npy")
    covey.save(covey.KMeans(3).fit(POINTS), "model.covey")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    for command in "fit", "predict model.covey":
        assert "cuda" in refused(f"{command} points.npy --device cuda:99")


def test_a_missing_extra(monkeypatch):
    write_points("points.npy")
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "covey's dask extra" in refused("fit points.npy --scheduler unused")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method hdbscan --scheduler unused", "only these methods run with --scheduler: auto, kmeans"),
        ("--method gmm --device cuda", "Only the method kmeans runs with --device"),
        ("--device cuda --scheduler unused", "leave out --device or --scheduler"),
        ("--device abacus", "abacus"),
    ],
)
def test_a_place_where_the_job_cannot_run(options, message):
    write_points("points.npy")
    assert message in refused(f"fit points.npy {options}")
