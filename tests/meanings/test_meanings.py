"""Grouping texts by their meaning."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from cli.running import refused, run
from huggingface_hub import try_to_load_from_cache
from sklearn.metrics import adjusted_rand_score
from tokenizers import Tokenizer

import covey
from covey.segments.sentences import open_encoder

# The texts of a topic share few words, and those of different topics share their frames.
TOPICS = [
    "dog puppy kitten cat hamster rabbit parrot pony goldfish terrier spaniel labrador",
    "pizza pasta soup salad burger sandwich curry omelette lasagne steak risotto stew",
    "violin guitar piano trumpet cello flute saxophone clarinet banjo harp trombone drum",
]
FRAMES = ["I have a question about my {}", "Please tell us more about the {}", "What do you think of this {}?"]
TEXTS = [frame.format(word) for topic in TOPICS for word, frame in product(topic.split(), FRAMES)]
TRUTH = np.repeat(np.arange(3), len(TEXTS) // 3)
TABLE = pl.DataFrame({"message": TEXTS})


@pytest.fixture
def folder(tmp_path, hub_name):
    """The encoder's files as they would be copied to a machine with no network."""
    folder = tmp_path / "encoder"
    folder.mkdir()
    for file in "tokenizer.json", "onnx/model.onnx":
        shutil.copy(try_to_load_from_cache(hub_name, file), folder)
    return folder


def test_vectors_are_the_masked_means_of_padded_texts(folder):
    texts = ["Where is my card?", "Ça va, 你好 🙂", "a much longer text " * 20, "Where is my card?"]
    encodings = Tokenizer.from_file(folder / "tokenizer.json").compile().encode_batch(texts)
    tokens, mask = (np.array([getattr(each, part) for each in encodings]) for part in ("ids", "attention_mask"))
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
    states = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)[0]
    for pooling, pooled in (
        ("{}", (states * mask[..., None]).sum(1)),
        ('{"pooling_mode_cls_token": true}', states[:, 0]),
    ):
        (folder / "1_Pooling").mkdir(exist_ok=True)
        (folder / "1_Pooling" / "config.json").write_text(pooling)
        expected = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
        np.testing.assert_allclose(open_encoder(str(folder)).embed(texts), expected, atol=1e-5)


def test_meaning_finds_topics_that_words_miss(hub_name):
    model = covey.Segmenter(3, embed=hub_name).fit(TABLE)
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.9
    assert adjusted_rand_score(TRUTH, covey.Segmenter(3).fit(TABLE).labels_) < 0.3
    new = model.assign(
        {"message": ["<b>My poodle</b> is ill", "A slice of quiche", "Tuning a viola", None, "<p> </p>"]}
    )
    assert new["cluster"][:3].to_list() == model.labels_[[0, 40, 80]].tolist()
    assert new["outlier"][3:].all()


def test_neither_the_order_nor_markup_nor_very_long_texts_matter(hub_name):
    model = covey.Segmenter(3, embed=hub_name).fit(TABLE)
    marked = TABLE.select(pl.format("<div style='color: red'>{}&nbsp;</div>", "message").alias("message")).reverse()
    assert np.array_equal(covey.Segmenter(3, embed=hub_name).fit(marked).labels_[::-1], model.labels_)
    assert model.predict({"message": ["my dog and cat " * 50_000]})[0] == model.labels_[0]


def test_meaning_can_count_beside_numbers(hub_name):
    is_dear = np.arange(len(TEXTS)) // 3 % 2
    table = TABLE.with_columns(price=np.random.default_rng(0).normal(10 + 20 * is_dear, 1))
    model = covey.Segmenter(6, embed=hub_name, weights={"message": 1, "price": 2}).fit(table)
    assert adjusted_rand_score(2 * TRUTH + is_dear, model.labels_) > 0.7


def test_a_saved_model_downloads_only_when_asked(tmp_path, hub_name, hub_requests):
    TABLE.write_csv(file := tmp_path / "messages.csv")
    run(["fit", str(file), "--embed", hub_name, "-k", "3", "--out", str(tmp_path / "out")])
    assert "onnx/model.onnx" in hub_requests
    hub_requests.clear()
    predict = ["predict", str(tmp_path / "out"), str(file), "--out", str(tmp_path / "new.csv")]
    run(predict)
    assert hub_requests == []
    assert pl.read_csv(tmp_path / "new.csv").equals(pl.read_csv(tmp_path / "out" / "labels.csv"))
    run([*predict, "--embed", hub_name])
    assert "onnx/model.onnx" in hub_requests


def test_an_encoder_may_move_but_not_change(tmp_path, folder, hub_name, hub_requests):
    model = covey.Segmenter(3, embed=folder).fit(TABLE)
    covey.save(model, tmp_path / "model.covey")
    moved = folder.rename(tmp_path / "moved")
    loaded = covey.load(tmp_path / "model.covey")
    with pytest.raises(ValueError, match="is not on this machine"):
        loaded.predict(TABLE)
    assert np.array_equal(loaded.use_encoder(moved).predict(TABLE), model.labels_)
    assert hub_requests == []
    with (moved / "tokenizer.json").open("a") as file:
        file.write("\n")
    with pytest.raises(ValueError, match="is not the one that the model was fitted with"):
        loaded.predict(TABLE)
    assert np.array_equal(loaded.use_encoder(hub_name).predict(TABLE), model.labels_)


def test_what_is_no_encoder(tmp_path, folder):
    TABLE.write_csv(file := tmp_path / "messages.csv")
    fit = ["fit", str(file), "--out", str(tmp_path / "out"), "--embed"]
    assert "is no folder, and the hub does not have it" in refused([*fit, "nobody/nothing"])
    assert "is no folder" in refused([*fit, str(tmp_path / "absent")])
    assert "has no tokenizer.json" in refused([*fit, str(tmp_path)])
    Path(folder, "model.onnx").write_text("not a network")
    assert "no sentence encoder that runs" in refused([*fit, str(folder)])
    Path(folder, "model.onnx").unlink()
    assert "give a model in ONNX form" in refused([*fit, str(folder)])
