"""Rows that a GPU works on, and copying to and from it. This module needs the `gpu` extra."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from covey.backends.device import on_host
from covey.backends.interface import Backend
from covey.backends.local import ChunkedBackend, MemoryBackend, reduce_shards
from covey.core.chunks import Chunk, ChunkedRows, chunk_rows

_RESIDENT_SHARE = 0.8  # of the GPU's memory; more is streamed
_CHUNK_FACTOR = 8  # a GPU needs larger chunks than a core to outweigh its calls
_MAX_THREADS = 4  # each holds a chunk on the GPU
_SLAB_BYTES = 16 * 2**20
_KEPT_TYPES = {np.float16: torch.float16, np.float32: torch.float32, np.float64: torch.float64}


def tensor_type(dtype: Any) -> torch.dtype:
    """The type in which the kernels take values of this NumPy or PyTorch type."""
    if isinstance(dtype, np.dtype):
        return _KEPT_TYPES.get(dtype.type, torch.float64)
    return dtype if dtype in (torch.bfloat16, *_KEPT_TYPES.values()) else torch.float64


def centre_type(X: Any) -> np.dtype:
    """That of the centres of an array or a tensor."""
    return np.dtype(np.float64 if tensor_type(X.dtype) == torch.float64 else np.float32)


def room_on(gpu: torch.device) -> float:
    """All the GPU's bytes, free or not."""
    return torch.cuda.get_device_properties(gpu).total_memory if gpu.type == "cuda" else math.inf


def _as_tensor(rows: np.ndarray) -> torch.Tensor:
    dtype = rows.dtype.type if rows.dtype.type in _KEPT_TYPES else np.float64
    if rows.dtype == dtype and rows.flags.c_contiguous and rows.flags.writeable and min(rows.strides) > 0:
        return torch.from_numpy(rows)
    return torch.from_numpy(np.array(rows, dtype, order="C"))


def copy_rows(rows: Any, target: torch.Tensor) -> None:
    """Copy an array or a tensor from the host. Each slab is copied to pinned memory while the last one travels."""
    size = max(_SLAB_BYTES // (math.prod(target.shape[1:]) * target.element_size()), 1)
    is_staged = target.is_cuda and len(rows) > size
    for start in range(0, len(rows), size):
        slab = rows[start : start + size]
        slab = _as_tensor(slab) if isinstance(slab, np.ndarray) else slab
        if is_staged:
            slab = torch.empty(slab.shape, dtype=target.dtype, device="cpu", pin_memory=True).copy_(slab)
            torch.cuda.current_stream(target.device).synchronize()  # so that two pinned slabs are enough
        target[start : start + size].copy_(slab, non_blocking=is_staged)


def upload(values: Any, gpu: torch.device) -> torch.Tensor:
    target = torch.empty(values.shape, dtype=tensor_type(values.dtype), device=gpu)
    copy_rows(values, target)
    return target


def download(values: torch.Tensor) -> np.ndarray:
    return values.to("cpu", copy=True).numpy()


def to_gpu(values: Any, gpu: torch.device) -> Any:
    """A block's rows or weights on its GPU. A tensor is there already, and None stays None."""
    return upload(values, gpu) if isinstance(values, np.ndarray) else values


class TensorBackend(MemoryBackend):
    """A tensor that is on its GPU, as one block."""

    def __init__(self, X: torch.Tensor, n_threads: int) -> None:
        super().__init__(X.to(tensor_type(X.dtype)).contiguous(), n_threads)
        self.shape = len(X), X.shape[1]
        self.dtype = centre_type(X)
        self.gpu = X.device

    def _check_weights(self, sample_weight: Any) -> Any:
        if isinstance(sample_weight, torch.Tensor) and sample_weight.shape == self.shape[:1]:
            weights = None if sample_weight.is_complex() else sample_weight.detach().to(self.gpu, torch.float64)
            if weights is not None and (weights.min() >= 0) & (weights.max() > 0) & weights.max().isfinite():
                return weights.contiguous()
        return upload(super()._check_weights(sample_weight), self.gpu)


def _read(part: Any, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(on_host(part), dtype)


def _chunks_of(X: Any) -> ChunkedRows:
    dtype = centre_type(X)
    size = _CHUNK_FACTOR * chunk_rows(X.shape[1], dtype)
    parts = {start: X[start : start + size] for start in range(0, len(X), size)}
    chunks = [Chunk(len(part), partial(_read, part, dtype), first_row=start) for start, part in parts.items()]
    return ChunkedRows(chunks, X.shape[1], dtype)


class StreamedToGpu(ChunkedBackend):
    """An array, a tensor or chunks on the host, whose blocks are copied to the GPU for each pass."""

    def __init__(self, X: Any, n_threads: int, gpu: torch.device) -> None:
        super().__init__(X if isinstance(X, ChunkedRows) else _chunks_of(X), n_threads, gpu)
        self._X = X

    def map_reduce(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return reduce_shards(self._shards(self.weights), min(self.n_threads, _MAX_THREADS), function, *arguments)

    def uploaded(self, spare_bytes: int) -> torch.Tensor | None:
        """All the rows on the GPU, or None if that would not leave `spare_bytes` there."""
        dtype = tensor_type(self._X.dtype)
        if math.prod(self.shape) * dtype.itemsize + spare_bytes > _RESIDENT_SHARE * room_on(self.gpu):
            return None
        try:
            whole = torch.empty(self.shape, dtype=dtype, device=self.gpu)
            torch.empty(spare_bytes, dtype=torch.uint8, device=self.gpu)
        except torch.OutOfMemoryError:
            return None
        if not isinstance(self._X, ChunkedRows):
            copy_rows(self._X, whole)
        else:
            for chunk, part in zip(self.chunks, whole.split([chunk.n_rows for chunk in self.chunks]), strict=True):
                copy_rows(chunk.read(), part)
        return whole


def takes_as_it_is(X: Any) -> bool:
    """Whether a GPU takes `X` with no conversion. Raises if it never could."""
    if sp.issparse(X) or (isinstance(X, torch.Tensor) and X.layout != torch.strided):
        raise ValueError("A GPU takes dense rows only. Make X dense, or set device='cpu'.")
    if isinstance(X, torch.Tensor):
        if X.ndim != 2 or X.is_complex():
            raise ValueError(f"X must be a 2-D tensor of real numbers, got {X.dtype} of shape {tuple(X.shape)}.")
        return True
    return isinstance(X, ChunkedRows) or (type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub")


def gpu_backend(X: Any, n_threads: int, gpu: torch.device) -> Backend:
    if not isinstance(X, torch.Tensor):
        return StreamedToGpu(X, n_threads, gpu)
    return TensorBackend(X.detach(), n_threads) if X.device == gpu else StreamedToGpu(X.detach(), n_threads, gpu)
