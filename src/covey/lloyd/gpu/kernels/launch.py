"""Launching a kernel again and again for little of the host's time."""

import threading
from typing import Any

import numpy as np
import torch

_ONE_AT_A_TIME = threading.Lock()  # Triton's interpreter keeps its state in globals


class Launch:
    """A kernel with all its arguments, in order. The first is a tensor on the card that runs it."""

    def __init__(self, kernel: Any, n_programs: int, *arguments: Any, **options: int) -> None:
        self.kernel, self.grid, self.arguments = kernel, (n_programs, 1, 1), arguments
        # With no implicit fusing, a value that two kernels both compute is the same in both.
        self.options = {"num_warps": 4, "num_stages": 1, "enable_fp_fusion": False} | options
        self._card = arguments[0].get_device()
        self._again: Any = None

    def __call__(self) -> None:
        with _ONE_AT_A_TIME, torch.cuda.device(self._card):
            if self._again is not None:
                self._again(*self.arguments)
                return
            with np.errstate(all="ignore"):  # the interpreter would warn of values that are then masked out
                compiled = self.kernel[self.grid](*self.arguments, **self.options)
            if compiled is not None:
                self._again = compiled[self.grid]  # skips the search of Triton's cache
