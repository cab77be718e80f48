"""Rows that a GPU works on: a tensor that is on it, or rows on the host. This module needs the `gpu` extra."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from covey.backends.files import RowsInChunks
from covey.core import validation as check
from covey.core.chunks import Chunk, ChunkedRows, chunk_rows, naming_bad_rows
from covey.core.rows import check_enough, largest_magnitude
from covey.lloyd.gpu import applying
from covey.lloyd.gpu.device import on_host
from covey.lloyd.gpu.source import MAX_ROWS, CardSource, centre_type
from covey.lloyd.gpu.survey import working_bytes
from covey.lloyd.gpu.transfer import copy_rows, download, room_on, tensor_type, upload
from covey.lloyd.protocol import Placed, Source

_RESIDENT_SHARE = 0.8  # of the card's memory; more is streamed
_CHUNK_FACTOR = 8  # a card needs larger chunks than a core to outweigh its calls
_MAX_THREADS = 4  # each holds a chunk on the card


def _weights_on(card: torch.device, sample_weight: Any, n_rows: int) -> torch.Tensor | None:
    if isinstance(sample_weight, torch.Tensor) and sample_weight.shape == (n_rows,) and not sample_weight.is_complex():
        weights = sample_weight.detach().to(card, torch.float64).contiguous()
        if (weights.min() >= 0) & (weights.max() > 0) & weights.max().isfinite():
            return weights
    checked = check.check_weights(on_host(sample_weight), n_rows)
    return None if checked is None else upload(checked, card)


class RowsOnCard:
    """See `Placed`. A fit needs `k` rows that count."""

    feature_names = None

    def __init__(self, X: torch.Tensor, k: int, n_threads: int, labels_on_host: bool = False) -> None:
        if len(X) > MAX_ROWS:
            raise ValueError(f"X has {len(X):,} rows, but the limit on a GPU is {MAX_ROWS:,}. Give X.cpu() to stream.")
        self._X = X.detach().to(tensor_type(X.dtype)).contiguous()
        self.shape, self.dtype = (len(X), X.shape[1]), centre_type(X)
        self._k, self._n_threads, self._labels_on_host = k, n_threads, labels_on_host

    def source(self, sample_weight: Any, cosine: bool, far_points: np.ndarray | None) -> CardSource:
        weights = _weights_on(self._X.device, sample_weight, self.shape[0])
        source = CardSource(
            self._X, weights, self.dtype, self._n_threads, cosine=cosine, labels_on_host=self._labels_on_host
        )
        check_enough(source.n_counted, self._k, cosine)
        return source

    def labels(self, centres: np.ndarray, cosine: bool) -> torch.Tensor:
        return applying.labels_of(self._X, centres, cosine)

    def distances(self, centres: np.ndarray, cosine: bool) -> torch.Tensor:
        return applying.distances_of(self._X, centres, cosine, self._X.device)

    def cost(self, centres: np.ndarray, sample_weight: Any, cosine: bool) -> float:
        weights = _weights_on(self._X.device, sample_weight, self.shape[0])
        costs = applying.costs_of(self._X, centres, cosine)
        return float((costs if weights is None else costs * weights).sum())


class _Uploading(NamedTuple):
    """Does a chunk's work on a card: `open` is an `Opener`, and the rest answer as `centres.applying` does."""

    card: torch.device

    def open(
        self, X: np.ndarray, weights: np.ndarray | None, spherical: bool, n_threads: int, far_points: np.ndarray | None
    ) -> CardSource:
        on_card = None if weights is None else upload(weights, self.card)
        return CardSource(upload(X, self.card), on_card, X.dtype, n_threads, spherical=spherical)

    def labels_of(self, X: np.ndarray, centres: np.ndarray, cosine: bool, n_threads: int) -> np.ndarray:
        return download(applying.labels_of(upload(X, self.card), centres, cosine))

    def distances_of(self, X: np.ndarray, centres: np.ndarray, cosine: bool, n_threads: int) -> np.ndarray:
        return applying.distances_of(upload(X, self.card), centres, cosine, torch.device("cpu")).numpy()

    def costs_of(self, X: np.ndarray, centres: np.ndarray, cosine: bool, n_threads: int) -> np.ndarray:
        return download(applying.costs_of(upload(X, self.card), centres, cosine))


def _read(part: Any, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(on_host(part), dtype)


def _chunks_of(X: Any) -> ChunkedRows:
    dtype = centre_type(X)
    size = _CHUNK_FACTOR * chunk_rows(X.shape[1], dtype)
    parts = {start: X[start : start + size] for start in range(0, len(X), size)}
    chunks = [Chunk(len(part), partial(_read, part, dtype), None, start) for start, part in parts.items()]
    return ChunkedRows(chunks, X.shape[1], dtype)


class RowsForCard(RowsInChunks):
    """See `Placed`. An array, a tensor or chunks on the host. A fit copies them to the card once, if they fit."""

    def __init__(self, X: Any, card: torch.device, k: int, n_threads: int) -> None:
        work, rows = _Uploading(card), X if isinstance(X, ChunkedRows) else _chunks_of(X)
        super().__init__(rows, min(n_threads, _MAX_THREADS), work.open, work)
        self._X, self._card, self._k, self._all_threads = X, card, k, n_threads

    def _uploaded(self) -> torch.Tensor | None:
        (n, d), dtype = self.shape, tensor_type(self._X.dtype)
        if n > MAX_ROWS or n * d * dtype.itemsize + working_bytes(n, d) > _RESIDENT_SHARE * room_on(self._card):
            return None
        try:
            whole = torch.empty((n, d), dtype=dtype, device=self._card)
            torch.empty(working_bytes(n, d), dtype=torch.uint8, device=self._card)
        except torch.OutOfMemoryError:
            return None
        if not isinstance(self._X, ChunkedRows):
            copy_rows(self._X, whole)
        else:
            for chunk, part in zip(self._chunks, whole.split([chunk.n_rows for chunk in self._chunks]), strict=True):
                copy_rows(chunk.read(), part)
        return whole

    def source(self, sample_weight: Any, cosine: bool, far_points: np.ndarray | None) -> Source:
        whole = self._uploaded()
        if whole is None:
            return super().source(on_host(sample_weight), cosine, far_points)
        try:
            return RowsOnCard(whole, self._k, self._all_threads, True).source(sample_weight, cosine, far_points)
        except ValueError:
            for chunk in self._chunks:
                if chunk.file is not None:  # a bad value is named by its place in its file
                    with naming_bad_rows(X := chunk.read(), *chunk.origin):
                        largest_magnitude(X)
            raise

    def cost(self, centres: np.ndarray, sample_weight: Any, cosine: bool) -> float:
        return super().cost(centres, on_host(sample_weight), cosine)


def is_ready(X: Any) -> bool:
    """Whether a card takes `X` with no conversion. Raises if it never could."""
    if sp.issparse(X) or (isinstance(X, torch.Tensor) and X.layout != torch.strided):
        raise ValueError("A GPU takes dense rows only. Make X dense, or set device='cpu'.")
    if isinstance(X, torch.Tensor):
        if X.ndim != 2 or X.is_complex():
            raise ValueError(f"X must be a 2-D tensor of real numbers, got {X.dtype} of shape {tuple(X.shape)}.")
        return True
    return isinstance(X, ChunkedRows) or (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub")


def on_card(X: Any, card: torch.device, n_clusters: Any, n_threads: int) -> Placed:
    k = int(n_clusters) if isinstance(n_clusters, int | np.integer) else 1
    if not isinstance(X, torch.Tensor):
        return RowsForCard(X, card, k, n_threads)
    return RowsOnCard(X, k, n_threads) if X.device == card else RowsForCard(X.detach(), card, k, n_threads)
