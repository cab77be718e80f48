import gzip
import pickle

import numpy as np
import polars as pl
import pytest
from tables.small_pieces import small_pieces

from covey.tables.io.chunks import numeric_chunks

X = np.random.default_rng(0).normal(size=(900, 4)).astype(np.float32)
FRAME = pl.DataFrame(X, list("abcd"))
WRITERS = {
    "x.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X).astype(">f4")),
    "x.parquet": FRAME.write_parquet,
    "arrays.parquet": pl.DataFrame({"a": X[:, 0], "rest": X[:, 1:]}).write_parquet,
    "lists.parquet": pl.DataFrame({"vector": X}).cast(pl.List(pl.Float32)).write_parquet,
    "x.csv": FRAME.write_csv,
    "x.tsv": lambda path: FRAME.write_csv(path, separator="\t", decimal_comma=True),
    "x.jsonl": FRAME.write_ndjson,
}


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr("tempfile.tempdir", None)
    with small_pieces():
        yield folder
    assert not list(folder.iterdir())


def gathered(path, **options):
    with numeric_chunks(path, **options) as rows:
        return np.concatenate([chunk.read() for chunk in rows.chunks])


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_chunks_hold_the_numbers_and_pickle_without_them(name, in_place, tmp_path, scratch):
    WRITERS[name](tmp_path / name)
    with numeric_chunks(tmp_path / name, in_place=in_place) as rows:
        sent = [pickle.dumps(chunk) for chunk in rows.chunks]
        parts = [pickle.loads(each).read() for each in sent]
        assert any(path.is_file() for path in scratch.rglob("*")) == (not in_place and not name.endswith("npy"))
        assert len(parts) > 2
        assert max(map(len, sent)) < 2000
        assert [(part.shape[0], part.dtype) for part in parts] == [(each.n_rows, rows.dtype) for each in rows.chunks]
        assert rows.shape == X.shape
        assert rows.dtype == (np.float32 if name.endswith(("npy", "parquet")) else np.float64)
        assert rows.feature_names == (list("abcd") if name.startswith("x.") and name != "x.npy" else None)
        np.testing.assert_array_equal(np.concatenate(parts).astype(np.float32), X)


def test_a_folder_of_matrices_leaves_its_keys_out(tmp_path):
    for shard, part in enumerate(np.split(X, 3)):
        (tmp_path / f"shard={shard}").mkdir()
        np.save(tmp_path / f"shard={shard}" / "x.npy", part)
    np.testing.assert_array_equal(gathered(tmp_path), X)
    np.testing.assert_array_equal(gathered(tmp_path, columns=["column_3", "column_1"]), X[:, [2, 0]])


def test_a_zipped_matrix(tmp_path):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "x.npy.gz").write_bytes(gzip.compress((tmp_path / "x.npy").read_bytes()))
    np.testing.assert_array_equal(gathered(tmp_path / "x.npy.gz"), X)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_deep_nan_is_named_with_its_file_and_row(suffix, tmp_path):
    getattr(FRAME, f"write_{suffix}")(tmp_path / f"1.{suffix}")
    getattr(FRAME.with_columns(FRAME["c"].clone().scatter(776, np.nan)), f"write_{suffix}")(tmp_path / f"2.{suffix}")
    with pytest.raises(ValueError, match=rf"'c' has a missing .* in data row 777 of {tmp_path.name}/2\.{suffix}"):
        gathered(tmp_path)


def test_lists_of_unequal_length(tmp_path):
    pl.DataFrame({"vector": [[1.0, 2.0]] * 800 + [[1.0]]}).write_parquet(tmp_path / "x.parquet")
    with pytest.raises(ValueError, match=r"'vector' has 1 numbers in data row 801 of x\.parquet, and 2 in its first"):
        gathered(tmp_path / "x.parquet")


@pytest.mark.parametrize("name", ["x.npy", "x.parquet", "x.csv.gz"])
def test_a_truncated_file(name, tmp_path):
    path = tmp_path / name
    WRITERS.get(name, lambda path: path.write_bytes(gzip.compress(FRAME.write_csv().encode())))(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match=f"Cannot read {name}: it is cut short; copy or write it again"):
        gathered(path)
