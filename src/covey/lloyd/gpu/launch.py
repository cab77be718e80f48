"""Launching kernels, and the shapes of their tiles, which fit the 99 KB of shared memory of any supported GPU."""

import functools
import threading
from typing import Any

import numpy as np
import torch

_PROGRAMS_EACH = 12  # for a multiprocessor: whole waves, whether it holds 1, 2, 3, 4 or 6 at once
CENTRE_TILE = 128  # the panel of centres is padded to a multiple of this
_ONE_AT_A_TIME = threading.Lock()  # Triton's interpreter keeps its state in globals


def _power_of_two(minimum: int, low: int, high: int) -> int:
    return min(max(1 << (minimum - 1).bit_length(), low), high)


def n_tiles(n: int, size: int) -> int:
    return -(-n // size)


@functools.cache
def _n_multiprocessors(gpu: torch.device) -> int:
    return torch.cuda.get_device_properties(gpu).multi_processor_count if gpu.type == "cuda" else 1


def n_programs(max_rows: int, size: int, gpu: torch.device) -> int:
    """For a list whose length only the GPU knows. The programs take its tiles in turn."""
    return min(n_tiles(max_rows, size), _PROGRAMS_EACH * _n_multiprocessors(gpu))


def plain_tile(d: int, n_values: int) -> tuple[int, int]:
    """Rows and features for a kernel that reads each value once."""
    features = _power_of_two(d, 4, 128)
    return min(n_values // features, 256), features


def depth_for(width: int) -> int:
    """Features in one product. Up to 128, a tile of rows stays on the chip while the centres pass."""
    return _power_of_two(width, 16, 128) if width <= 128 else 64


def scoring_tile(width: int, k: int, is_packed: bool) -> dict[str, Any]:
    """For `score_stale`. Registers are limited, so that several programs share a multiprocessor."""
    depth = depth_for(width)
    centres = _power_of_two(k, 32, 64 if width <= depth else CENTRE_TILE)
    tile = {"ROWS": 128, "CENTRES": centres, "DEPTH": depth, "ONE_TILE": k <= centres}
    if not is_packed:
        return dict(tile, num_warps=8, num_stages=1, maxnreg=255)
    if width > depth and centres == CENTRE_TILE:
        return dict(tile, num_warps=8, num_stages=3, maxnreg=128)
    if width > depth or k > centres:
        return dict(tile, num_warps=4, num_stages=2 if depth == 128 else 3, maxnreg=168)
    return dict(tile, num_warps=4, num_stages=1, maxnreg=128 if centres * depth > 1024 or centres > 32 else 80)


class Launch:
    """A kernel with all its arguments, which can be called again and again for little of the host's time.

    Each argument comes by name from `given`, or else from `shared`. The rest of `given` are Triton's options.
    """

    def __init__(self, kernel: Any, n_programs: int, shared: dict[str, Any], **given: Any) -> None:
        self.kernel = kernel
        self.grid = n_programs, 1, 1
        self.arguments = [given.pop(name) if name in given else shared[name] for name in kernel.arg_names]
        # With no implicit fusing, a value that two kernels both compute is the same in both.
        self.options = {"num_warps": 4, "num_stages": 1, "enable_fp_fusion": False} | given
        self._gpu = self.arguments[0].get_device()
        self._again: Any = None

    def __call__(self) -> None:
        with _ONE_AT_A_TIME, torch.cuda.device(self._gpu):
            if self._again is not None:
                self._again(*self.arguments)
                return
            with np.errstate(all="ignore"):  # the interpreter would warn of values that are then masked out
                compiled = self.kernel[self.grid](*self.arguments, **self.options)
            if compiled is not None:
                self._again = compiled[self.grid]  # skips the search of Triton's cache
