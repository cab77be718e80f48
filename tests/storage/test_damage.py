import contextlib
import io
import json
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from storage.edits import rewrite
from storage.old_files import ESTIMATORS, HERE, answers
from storage.same_state import assert_same

import covey

POINTS = np.array([[0.0, 0], [0, 1], [10, 0], [10, 1]])
MODEL = covey.KMeans(2, init=POINTS[::2])


@pytest.fixture
def path(tmp_path):
    covey.save(MODEL.fit(POINTS), tmp_path / "model.covey")
    return tmp_path / "model.covey"


def refusal(path):
    with pytest.raises(ValueError, match=r"^model\.covey [^\n]*\.$") as caught:
        covey.load(path)
    return str(caught.value)


def test_every_cut_and_changed_byte_is_refused_or_harmless(path):
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place])
        refusal(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert_same(covey.load(path), MODEL)
        except ValueError:
            refusal(path)


def test_the_same_model_gives_the_same_bytes_and_numpy_reads_them(path):
    covey.save(covey.load(path), path.with_name("again"))
    assert path.with_name("again").read_bytes() == path.read_bytes()
    with np.load(path) as members:
        np.testing.assert_array_equal(members["arrays/0"], POINTS[::2])
    rewrite(path, compression=zipfile.ZIP_DEFLATED)
    assert_same(covey.load(path), MODEL)


def test_a_pickle_is_not_opened(path):
    path.write_bytes(pickle.dumps(MODEL))
    assert "is not a covey model" in refusal(path)


def test_an_edit_is_noticed(path):
    rewrite(path, lambda document: document["model"]["parameters"].update(metric="cosine"), seal=False)
    assert "has changed since it was written" in refusal(path)


@pytest.mark.parametrize(
    ("change", "seal"),
    [
        (lambda document: document.update(version=3, model=None), False),
        (lambda document: document["model"].update({"class": "KLater"}), True),
        (lambda document: document["model"]["parameters"].update(later=1), True),
    ],
)
def test_a_newer_file(path, change, seal):
    rewrite(path, change, seal=seal)
    assert "needs a newer covey" in refusal(path)


def test_a_parameter_that_the_file_lacks_takes_its_default(path):
    search = {"type": "record", "class": "SwarmSearch", "fields": {"n_particles": 7}}
    rewrite(path, lambda document: document["model"].update(parameters={"search": search}))
    assert covey.load(path).get_params() == covey.KMeans(search=covey.SwarmSearch(n_particles=7)).get_params()


@pytest.mark.parametrize(
    "attributes",
    [
        {"predict": 1},
        {"__class__": 1},
        {"n_features_in_": 3},
        {"cluster_centers_": "text"},
        *({"x": {"type": "estimator", "class": name, "parameters": {}, "attributes": {}}} for name in ("load", "plot")),
        *({"x": {"type": "record", "class": name, "fields": {}}} for name in ("os.system", "MemorySource", "Format")),
        {"x": {"type": "array", "number": 0}},
        {"x": {"type": "tuple", "items": {"type": "range", "items": [10**12]}}},
        {"x": {"type": "objects", "shape": [10**6, 10**6], "items": []}},
        {"x": {"type": "objects", "shape": [10**12, 0], "items": []}},
        {"x": {"type": "scalar", "dtype": "U500000000", "value": 1}},
        {"x": {"type": "sparse", "shape": [1, 2], "items": [[1.0], [99], [0, 1]]}},
        {"x": {"type": "series", "name": "x", "dtype": ["Array", 1, 10**12], "cells": [None]}},
    ],
)
def test_a_wrong_value_under_a_right_checksum(path, attributes):
    rewrite(path, lambda document: document["model"]["attributes"].update(attributes))
    refusal(path)


def header(descr, shape):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": descr, "fortran_order": False, "shape": shape})
    return stream.getvalue()


@pytest.mark.parametrize(
    "content",
    [header("<f8", (10**9,)), header("<f8", (10**12, 0)), header("|O", (1,)) + bytes(8), 20_000_000],
    ids=["too long", "empty", "objects", "compressed"],
)
def test_sizes_are_not_taken_on_trust(path, content):
    content = header("|u1", (content,)) + bytes(content) if isinstance(content, int) else content
    rewrite(path, arrays={"arrays/0.npy": content}, compression=zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    try:
        assert "is damaged" in refusal(path)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_matrix_of_the_wrong_width_never_reaches_a_kernel(name, path):
    """Each is refused, or else plays no part in predicting."""
    original = min(HERE.glob(f"version_*/{name}.covey"))
    expected = json.loads(original.with_suffix(".json").read_text())
    with np.load(original) as members:
        arrays = {key: members[key] for key in members if key.startswith("arrays/")}
    for key, array in arrays.items():
        for changed in [array[:, :-1], np.hstack([array, array])] if array.ndim == 2 else []:
            stream = io.BytesIO()
            np.save(stream, changed)
            path.write_bytes(original.read_bytes())
            rewrite(path, arrays={f"{key}.npy": stream.getvalue()})
            with contextlib.suppress(ValueError, IndexError):
                assert answers(covey.load(path), expected["rows"]).tolist() == expected["labels"], key
