"""The inputs of the k-means suites, and their cost recomputed without covey."""

import csv
import functools
import gzip
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view
from platformdirs import user_cache_path
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.harness import peer

_ENCODER = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 64
_FASHION = "/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz"


class Pair(NamedTuple):
    """A data set, a number of clusters and the least cost on record."""

    name: str
    X: np.ndarray
    k: int
    record: float


@functools.cache
def mssc(data: Path, name: str) -> np.ndarray:
    return np.loadtxt(data / "mssc" / f"{name}.csv.gz", delimiter=",")


def mssc_pairs(data: Path) -> list[Pair]:
    with (data / "mssc" / "best_known.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [Pair(row["instance"], mssc(data, row["instance"]), int(row["k"]), float(row["value"])) for row in rows]


@functools.cache
def pixels() -> np.ndarray:
    return load_sample_image("china.jpg").reshape(-1, 3).astype(np.float32)


@functools.cache
def patches(height: int, width: int, every: int = 1) -> np.ndarray:
    grey = load_sample_image("china.jpg").mean(axis=2, dtype=np.float32)
    return np.ascontiguousarray(sliding_window_view(grey, (height, width)).reshape(-1, height * width)[::every])


@functools.cache
def fashion() -> np.ndarray:
    path = Path(os.environ.get("FASHION_MNIST", _FASHION))
    if not path.exists():
        raise SystemExit(f"Install Debian's dataset-fashion-mnist, or set FASHION_MNIST to a copy of {path.name}.")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16).reshape(-1, 784).astype(np.float32)


def fashion_classes() -> np.ndarray:
    """From the file of labels beside that of the images."""
    path = Path(os.environ.get("FASHION_MNIST", _FASHION)).with_name("train-labels-idx1-ubyte.gz")
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=8)


@functools.cache
def fashion_components(count: int = 50) -> np.ndarray:
    """The images' leading principal components."""
    centred = fashion() - fashion().mean(axis=0)
    axes = np.linalg.eigh((centred.T @ centred).astype(np.float64)).eigenvectors[:, : -count - 1 : -1]
    return centred @ axes.astype(np.float32)


@functools.cache
def labelled_texts(data: Path, name: str) -> tuple[list[str], np.ndarray]:
    """The texts of `data`/wide/`name`.csv.gz, and a number for each one's class."""
    with gzip.open(data / "wide" / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], np.unique([row["label"] for row in rows], return_inverse=True)[1]


@functools.cache
def sentence_embeddings(data: Path, name: str | None = None) -> np.ndarray:
    """Unit vectors of 384 features for "agnews" or "banking77", by default both. They are kept in the user's cache."""
    if name is None:
        return np.concatenate([sentence_embeddings(data, each) for each in ("agnews", "banking77")])
    texts = labelled_texts(data, name)[0]
    digest = hashlib.sha256(repr((_ENCODER, _MAX_TOKENS, texts)).encode()).hexdigest()[:16]
    path = user_cache_path("covey-benchmarks", ensure_exists=True) / f"{name}-{digest}.npy"
    if not path.exists():
        scratch = path.with_suffix(f".{os.getpid()}.npy")
        np.save(scratch, _encode(texts))
        scratch.replace(path)
    return np.load(path)


def _encode(texts: list[str]) -> np.ndarray:
    """The mean of each text's token vectors, at unit length."""
    download = peer("huggingface_hub").hf_hub_download
    tokenizer = peer("tokenizers").Tokenizer.from_file(download(_ENCODER, "tokenizer.json"))
    tokenizer.padding = None
    tokenizer.truncation = peer("tokenizers").Truncation(max_length=_MAX_TOKENS)
    encode = tokenizer.compile().encode
    model = peer("onnxruntime").InferenceSession(download(_ENCODER, "onnx/model.onnx"))
    vectors = []
    for text in texts:
        ids = np.array([encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(model.run(None, inputs)[0][0].mean(axis=0))
    return np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)


def gaussian(n: int, d: int) -> np.ndarray:
    return np.random.default_rng(1).standard_normal((n, d), np.float32)


@functools.cache
def documents(n: int, n_words: int = 30_000, n_topics: int = 80, length: int = 120) -> sp.csr_matrix:
    """TF-IDF rows whose words follow Zipf's law, 40% of them in an order particular to the row's topic."""
    rng = np.random.default_rng(2)
    frequencies = 1 / np.arange(3, n_words + 3)
    words = rng.choice(n_words, (n, length), p=frequencies / frequencies.sum())
    topics = np.array([rng.permutation(n_words) for _ in range(n_topics)])
    words = np.where(rng.random(words.shape) < 0.4, topics[rng.integers(n_topics, size=(n, 1)), words], words)
    places = np.arange(n, dtype=np.int32).repeat(length), words.ravel().astype(np.int32)
    counts = sp.csr_matrix((np.ones(words.size, np.float32), places), (n, n_words))
    return TfidfTransformer().fit_transform(counts)


def curved_groups(n: int, d: int = 128, k: int = 10, n_factors: int = 12) -> tuple[np.ndarray, np.ndarray]:
    """Rows from k groups that touch, on a curved surface of a few dimensions with some noise, and their groups."""
    rng = np.random.default_rng(3)
    classes = rng.integers(k, size=n)
    factors = (
        rng.standard_normal((n, n_factors), np.float32) + 1.5 * rng.standard_normal((k, n_factors), np.float32)[classes]
    )
    X = np.tanh(factors @ rng.standard_normal((n_factors, d), np.float32) / 6)
    X += 0.03 * rng.standard_normal((n, d), np.float32)
    return X, classes


def many_features(data: Path, quick: bool) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Named sets of rows with their classes, the largest last."""
    for name in "banking77", "agnews":
        yield f"{name} sentences", sentence_embeddings(data, name), labelled_texts(data, name)[1]
    yield "Fashion-MNIST components", fashion_components(), fashion_classes()
    if not quick:
        yield "Fashion-MNIST", fashion(), fashion_classes()
        yield "generated", *curved_groups(1_000_000)


def describe(name: str, X: Any) -> str:
    return f"{name}, {X.shape[0]:,} x {X.shape[1]:,}" + (", float64" if X.dtype == np.float64 else "")


def random_rows(X: Any, k: int) -> np.ndarray:
    rows = X[np.random.default_rng(0).choice(X.shape[0], k, replace=False)]
    return rows.toarray() if sp.issparse(rows) else rows


def cost(X: Any, centres: np.ndarray) -> float:
    """The sum of squared distances to the nearest centres, in float64, with NumPy."""
    centres = np.asarray(centres, np.float64)
    middle = 0 if sp.issparse(X) else np.median(centres, axis=0)
    centres, total = centres - middle, 0.0
    norms = np.square(centres).sum(axis=1)
    for start in range(0, X.shape[0], 4096):
        block = X[start : start + 4096].astype(np.float64)
        if sp.issparse(block):
            total += block.power(2).sum() + (norms - 2 * (block @ centres.T)).min(axis=1).sum()
        else:
            block -= middle
            total += np.square(block - centres[(norms - 2 * block @ centres.T).argmin(axis=1)]).sum()
    return float(total)
