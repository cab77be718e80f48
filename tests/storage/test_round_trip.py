import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from sklearn.pipeline import make_pipeline
from storage.old_files import CLASSES, ESTIMATORS, HERE, POINTS, answers
from storage.same_state import assert_same

import covey
from covey.methods import METHODS
from covey.tables.example import example_table


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.covey"


def again(model, path):
    covey.save(model, path)
    return covey.load(path)


def holding(value):
    model = covey.KMeans()
    model.held_ = value
    return model


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator(name, path):
    model = getattr(covey, name)()
    assert_same(again(model, path), model)
    model.fit(POINTS, None if name == "ConstrainedKMeans" else CLASSES)  # three classes cannot fill its clusters
    loaded = again(model, path)
    np.testing.assert_array_equal(answers(loaded, POINTS + 0.3), answers(model, POINTS + 0.3))
    if name != "Segmenter":
        assert_same(loaded, model)


@pytest.mark.parametrize("method", METHODS)
def test_a_segmenter_with_every_method(method, path):
    model = covey.Segmenter(4 if METHODS[method].count_parameter else "auto", method=method).fit(example_table(300))
    loaded, later = again(model, path), example_table(200, seed=1)
    assert_same(loaded.assign(later), model.assign(later))
    assert_same((loaded.segments_, loaded.space_, loaded.choice_), (model.segments_, model.space_, model.choice_))
    assert len(model.labels_) == len(model.outliers_) == 300


def test_a_segmenter_file_neither_grows_with_the_rows_nor_quotes_them(path):
    sizes = []
    for n_rows in 1000, 20_000:
        table = example_table(n_rows)
        covey.save(covey.Segmenter(4).fit(table), path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]
    content = path.read_bytes()
    for secret in "@example.com", *table["notes"].drop_nulls().unique():
        assert secret.encode() not in content
        assert secret.encode("utf-32-le") not in content


def test_a_loaded_segmenter_keeps_its_numbers_in_a_refit(path):
    earlier = again(covey.Segmenter(k_range=range(3, 6)).fit(example_table(400)), path)
    later = example_table(400, seed=1)
    assert np.mean(covey.Segmenter(4).fit(later, previous=earlier).labels_ == earlier.predict(later)) > 0.9


def test_texts(path):
    words = ["parcel late courier", "invoice refund charge"]
    texts = [f"my {words[i % 2]} ticket number{'abcdefg'[i % 7]} is open" for i in range(60)]
    model = covey.Segmenter(2, text="all").fit(texts)
    np.testing.assert_array_equal(again(model, path).predict(texts), model.labels_)
    assert not any(text.encode() in path.read_bytes() for text in texts)


def test_prototypes_from_a_pandas_frame(path):
    table = pd.DataFrame({"spend": [1, 2, np.nan, 101, 102, 103], "plan": ["a", None, "a", "b", "b", "b"]})
    model = covey.KPrototypes(2, categorical=table.columns[1:], init=table.iloc[[0, 3]]).fit(table)
    loaded = again(model, path)
    assert loaded.cluster_centers_.tolist() == [[1.5, "a"], [102.0, "b"]]
    assert loaded.fit(table).labels_.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    "value",
    [
        covey.SwarmSearch(n_particles=10, encoding="binary"),
        [covey.MemeticSearch(9), covey.HybridSearch(), covey.GeneticSearch(), covey.KMeans(3)],
        {1: range(2, 9, 3), (2, "a"): {3, 4}, None: [[{"type": "array"}]], "\ud800": 2**100},
        [np.nan, -np.inf, np.float32(0.1), np.float64("nan"), np.uint64(2**64 - 1), np.True_, Decimal("1.10")],
        [dt.date(2024, 2, 29), dt.datetime(2024, 1, 1, 3, tzinfo=dt.UTC), dt.time(1, 2), dt.timedelta(-1, 2, 3)],
        [np.datetime64("2024-01-31"), np.datetime64("NaT", "ns"), np.timedelta64(3, "h")],
        np.array([[1.5, "a", None], [np.nan, dt.date(2020, 1, 1), (1, 2)]], object),
        [np.empty((0, 3)), np.asfortranarray(np.eye(3, 2)), np.arange(9)[::2], np.zeros(2, "i4,f8"), np.array(["é"])],
        [sp.random_array((5, 7), density=0.3, rng=0), sp.csc_matrix(np.eye(2, dtype=np.float32))],
        pl.DataFrame(
            [
                pl.Series("n", [1, None], pl.Int16),
                pl.Series("x", [np.nan, 1], pl.Float32),
                pl.Series("day", [dt.date(2020, 1, 1), None]),
                pl.Series("at", [dt.datetime(2020, 1, 1)] * 2).dt.replace_time_zone("Europe/Paris"),
                pl.Series("kind", ["a", "b"], pl.Categorical),
                pl.Series("rank", ["a", "b"], pl.Enum(["b", "a"])),
                pl.Series("words", [["a"], []]),
            ]
        ),
    ],
)
def test_values(value, path):
    assert_same(again(holding(value), path).held_, value)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        st.none()
        | st.integers()
        | st.floats()
        | st.text("a\0é")
        | npst.arrays(npst.floating_dtypes(endianness="="), 2),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers(), inner),
        max_leaves=8,
    )
)
def test_any_nesting(path, value):
    assert_same(again(holding(value), path).held_, value)


@pytest.mark.parametrize("bits", ["PCG64", "MT19937", "Philox", "SFC64"])
def test_generators_go_on_where_they_were(bits, path):
    rng, legacy = np.random.Generator(getattr(np.random, bits)(5)), np.random.RandomState(5)
    rng.spawn(2), rng.random(3), legacy.normal()
    loaded_rng, loaded_legacy = again(holding([rng, legacy]), path).held_
    assert (loaded_rng.random(), loaded_rng.spawn(1)[0].random()) == (rng.random(), rng.spawn(1)[0].random())
    assert loaded_legacy.normal() == legacy.normal()


class OwnSearch:
    def run(self): ...


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (covey.CentroidClustering(cost=lambda X, centres: 0), "CentroidClustering.cost is a function"),
        (covey.Segmenter(method_params={"init": len}), r"method_params\['init'\] is a function"),
        (covey.KMeans(search=OwnSearch()), "KMeans.search is a OwnSearch"),
        (make_pipeline(covey.KMeans()), "not a Pipeline"),
        (type("KMeans", (covey.KMeans,), {})(), "covey's own estimators"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_earlier_file_stays(model, message, tmp_path):
    (tmp_path / "model.covey").write_text("earlier")
    with pytest.raises(ValueError, match=message):
        covey.save(model, tmp_path / "model.covey")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_an_interrupted_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "model.covey").write_text("earlier")
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        covey.save(covey.KMeans(), tmp_path / "model.covey")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("ends", [(-1, 127), (0, 128), (-129, -3), (0, 2**15), (-(2**63), 2**63 - 1)], ids=str)
def test_many_integers_take_few_bytes_and_come_back_as_they_were(ends, path):
    numbers = np.resize(np.array(ends, np.int64), (100, 500))
    assert_same(again(holding(numbers), path).held_, numbers)
    assert path.stat().st_size < 60_000 or ends != (-1, 127)


def test_lazy_labels_are_neither_computed_nor_saved(path):
    da = pytest.importorskip("dask.array")
    model = covey.KMeans(3, random_state=0).fit(POINTS)
    labels = model.labels_
    model.labels_ = da.from_array(labels).map_blocks(lambda _: 1 / 0, meta=labels)
    loaded = again(model, path)
    assert not hasattr(loaded, "labels_")
    assert isinstance(model.labels_, da.Array)
    np.testing.assert_array_equal(loaded.predict(POINTS), labels)


def test_tensors_come_back_as_arrays(path):
    torch = pytest.importorskip("torch")
    model = covey.KMeans(3, random_state=0).fit(POINTS)
    labels, start = model.labels_, torch.tensor(model.cluster_centers_, requires_grad=True)
    model.set_params(init=start, device=torch.device("cpu")).labels_ = torch.tensor(labels)
    loaded = again(model, path)
    assert_same((loaded.labels_, loaded.init, loaded.device), (labels, model.cluster_centers_, "cpu"))


def test_a_parameter_that_a_file_lacks_takes_its_default():
    old = HERE / "version_1" / "KMeans.covey"
    assert b"device" not in old.read_bytes()
    assert covey.load(old).device is None


def test_partial_fit_goes_on_after_loading(path):
    model = covey.KMeans(3, random_state=0).partial_fit(POINTS)
    loaded = again(model, path)
    assert POINTS[-1].tobytes() not in path.read_bytes()
    assert loaded.partial_fit(POINTS + 1).cluster_sizes_.sum() == 2 * len(POINTS)
