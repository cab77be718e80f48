"""Copying between the host and a card."""

import math
from typing import Any

import numpy as np
import torch

_SLAB_BYTES = 16 * 2**20
_KEPT_TYPES = {np.float16: torch.float16, np.float32: torch.float32, np.float64: torch.float64}


def tensor_type(dtype: Any) -> torch.dtype:
    """The type in which the kernels take values of this NumPy or PyTorch type."""
    if isinstance(dtype, np.dtype):
        return _KEPT_TYPES.get(dtype.type, torch.float64)
    return dtype if dtype in (torch.bfloat16, *_KEPT_TYPES.values()) else torch.float64


def room_on(card: torch.device) -> float:
    """All the card's bytes, free or not."""
    return torch.cuda.get_device_properties(card).total_memory if card.type == "cuda" else math.inf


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


def upload(values: Any, card: torch.device) -> torch.Tensor:
    target = torch.empty(values.shape, dtype=tensor_type(values.dtype), device=card)
    copy_rows(values, target)
    return target


def download(values: torch.Tensor) -> np.ndarray:
    return values.to("cpu", copy=True).numpy()
