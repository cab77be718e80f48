"""The clusters' sums in fixed point: see `kernels.update`."""

import math
from typing import NamedTuple

import numpy as np
import torch

from covey.backends.gpu import download, upload
from covey.lloyd.gpu.kernels import update
from covey.lloyd.gpu.kernels.launch import Launch
from covey.lloyd.gpu.survey import Survey
from covey.lloyd.gpu.tiles import n_programs, n_tiles, plain_tile

_MAX_BITS = 50  # that rounding in float64 leaves for a digit
_WIDEST_RANGE = 2.0**400  # of the values; smaller ones are lost in any sum of squares
_CONTENDED = 2**18  # sums: with fewer, programs would wait for the same addresses
_SPAN = 512


class Digits(NamedTuple):
    n_digits: int
    unit: float
    base: float
    on_card: torch.Tensor  # the unit and the base


def digits_for(rows: Survey, least_weight: float, dtype: np.dtype) -> Digits:
    """Enough to hold the lightest row, the shortest row and the smallest feature to the precision of `dtype`.

    The greatest weight is near 1.
    """
    bits, exponent = min(62 - len(rows.X).bit_length(), _MAX_BITS), math.frexp(rows.greatest_peak)[1]
    typical = np.abs(rows.sample[[len(rows.sample) // 4, len(rows.sample) * 3 // 4]]).max(axis=0)
    finest = typical.min(where=typical > 0, initial=rows.least_peak or 1.0)
    span = min(2.0**exponent / finest, _WIDEST_RANGE) / least_weight
    count = math.ceil((math.log2(span) + np.finfo(dtype).nmant + 1) / bits)
    unit, base = 2.0 ** (bits - exponent), 2.0**bits
    return Digits(count, unit, base, upload(np.array([unit, base]), rows.X.device))


class Sums:
    def __init__(self, rows: Survey, weights: torch.Tensor | None, digits: Digits, k: int) -> None:
        self._n, self._d = rows.X.shape
        self._k, self._digits = k, digits
        n_copies = update.MAX_COPIES.value if k * self._d * digits.n_digits < _CONTENDED else 1
        self.values = rows.X.new_zeros((n_copies, digits.n_digits, k, self._d + 1), dtype=torch.int64)
        self.layout = k, n_copies, digits.n_digits
        self._arrays = rows.X, rows.factors, weights, digits.on_card, self.values

    def build(self, labels: torch.Tensor) -> None:
        """Sum every row afresh."""
        key_type = torch.uint8 if self._k <= 2**8 else torch.int16 if self._k <= 2**15 else torch.int32
        keys, order = labels.to(key_type).sort()  # short keys take fewer passes
        keys = keys.int()
        clusters = torch.arange(self._k, dtype=torch.int32, device=labels.device)
        ends = torch.searchsorted(keys, clusters, right=True, out_int32=True)
        rows, features = plain_tile(self._d, 2048)
        grid = n_tiles(self._n, _SPAN) * n_tiles(self._d, features)
        self.values.zero_()
        shape = self._d, _SPAN, rows, features
        Launch(update.add_sorted, grid, *self._arrays, order, keys, ends, self._n, *self.layout, *shape)()

    def transfer(self, labels: torch.Tensor, moved: torch.Tensor, status: torch.Tensor) -> Launch:
        """The launch that takes the listed rows from their earlier clusters to their own."""
        rows, features = plain_tile(self._d, 1024)
        grid, shape = n_programs(self._n, rows, labels.device), (self._d, rows, features)
        return Launch(update.transfer_moved, grid, *self._arrays, labels, moved, status, *self.layout, *shape)

    def of_rows(self) -> np.ndarray:
        """Each cluster's weighted sum of rows."""
        digits = self.values.sum(0)[..., :-1].double()
        total = digits[-1]
        for place in reversed(range(len(digits) - 1)):
            total = digits[place] + total / self._digits.base
        return download(total / self._digits.unit)
