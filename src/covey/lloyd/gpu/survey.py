"""Preparing rows for the kernels in one pass: their frame, their float16 copy, and the range of their values."""

import math
from typing import NamedTuple

import numpy as np
import torch

from covey.backends.gpu import download, upload
from covey.core.rows import central_rows, not_finite, unit_rows
from covey.core.sampling import scattered_rows
from covey.jit.machine import round_up
from covey.lloyd.gpu.launch import Launch, n_tiles, plain_tile
from covey.lloyd.gpu.row_kernels import survey_rows
from covey.lloyd.gpu.seeding import seeding_bytes

_BYTES_PER_ROW = 128
_SAMPLE = 33
_MAGNITUDES = 1e-100, 1e100  # squares are summed in the user's units
_FLOAT32_FRAMES = 1e-30, 1e30
_HALF_ROUNDING = 2.0**-12  # of a vector's length, when its values are rounded to float16
_MIN_HALF = 2.0**-8  # smaller centres would lose digits in float16
_TYPICAL_EXPONENT = 3  # in the frame, which leaves float16 room for values 8,000 times as large
_MAX_BITS = 50  # that rounding in float64 leaves for a digit
_MAX_RANGE = 2.0**400  # of the values; smaller ones are lost in any sum of squares


class Survey(NamedTuple):
    """See `row_kernels` and `assignment_kernels` for the names."""

    X: torch.Tensor
    factors: torch.Tensor | None
    frame: torch.Tensor
    packed: torch.Tensor | None  # None if the GPU has no room for it
    terms: torch.Tensor
    rounding: float
    slack: float
    sample: np.ndarray  # a few rows, sorted column by column
    min_peak: float  # of the rows' largest magnitudes, leaving out rows of zeros
    max_peak: float


def drift_for(d: int) -> float:
    """Tensor cores truncate as they add. Each term loses less than this share of the largest, divided by d."""
    return (d + 16) * 2.0**-23


def slack_for(d: int) -> float:
    return 2.0**-18 * (1 + d / 2048)


def _sample_of(X: torch.Tensor, cosine: bool) -> np.ndarray:
    sample = download(X[scattered_rows(len(X), _SAMPLE)].double())
    sample[~(np.abs(sample) < _MAGNITUDES[1])] = 0  # the pass reports these
    return unit_rows(sample) if cosine else sample


def _typical_peak(deviations: np.ndarray) -> float:
    peaks = np.sort(np.abs(deviations).max(axis=1))
    return float(peaks[len(peaks) * 3 // 4] or peaks[-1] or 1.0)


def _serves_as_it_is(X: torch.Tensor, origin: np.ndarray, deviations: np.ndarray, typical: float) -> bool:
    if X.dtype != torch.float16 or X.shape[1] % 8 or X.data_ptr() % 16 or typical < _MIN_HALF:
        return False
    return bool(2 * np.square(origin).sum() <= np.sort(np.square(deviations).sum(axis=1))[len(deviations) // 2])


def working_bytes(n: int, d: int) -> int:
    """What a fit needs beside the rows and their float16 copy."""
    return n * _BYTES_PER_ROW + seeding_bytes(n, d)


def _room_for_copy(X: torch.Tensor) -> torch.Tensor | None:
    try:
        packed = torch.empty((len(X), round_up(X.shape[1], 8)), dtype=torch.float16, device=X.device)
        torch.empty(working_bytes(*X.shape), dtype=torch.uint8, device=X.device)  # the fit must still fit
    except torch.OutOfMemoryError:
        return None
    return packed


def _refuse_values(X: torch.Tensor, peaks: torch.Tensor, tile_rows: int) -> None:
    start = int(download(peaks[:, 0]).argmax()) * tile_rows
    tile = download(X[start : start + tile_rows].double())
    row = int(np.isfinite(tile).all(axis=1).argmin())
    raise not_finite(tile[row], start + row)


def survey(X: torch.Tensor, cosine: bool, is_double: bool) -> Survey:
    """Raises if a value is not finite. `is_double` says that the rows or the centres are float64."""
    n, d = X.shape
    sample = _sample_of(X, cosine)
    columns = central_rows(sample)
    origin = columns[len(columns) // 2]
    typical = _typical_peak(deviations := sample - origin)
    if not cosine and _serves_as_it_is(X, origin, deviations, typical):
        frame = np.append(np.zeros(d), 1.0)
        packed = X
        copy = None
        rounding = 1.01 * drift_for(d)
    else:
        frame = np.append(origin, 2.0 ** min(_TYPICAL_EXPONENT - math.frexp(typical)[1], 1000))
        packed = copy = _room_for_copy(X)
        rounding = _HALF_ROUNDING + drift_for(d)
    is_ordinary = _FLOAT32_FRAMES[0] < frame[-1] and np.abs(frame).max() < _FLOAT32_FRAMES[1]
    on_gpu = upload(frame.astype(np.float32) if is_ordinary and not (cosine or is_double) else frame, X.device)

    rows, features = plain_tile(round_up(d, 8), 4096 if on_gpu.dtype == torch.float32 else 2048)
    factors = X.new_empty(n, dtype=torch.float64) if cosine else None
    terms = X.new_empty((n, 2), dtype=torch.float32)
    peaks = on_gpu.new_empty((n_tiles(n, rows), 2))
    buffers = {"X": X, "factors": factors, "frame": on_gpu, "packed": copy, "terms": terms, "peaks": peaks}
    constants = {"D": d, "WIDTH": round_up(d, 8), "SLACK": slack_for(d), "ROWS": rows, "FEATURES": features}
    Launch(survey_rows, len(peaks), buffers | constants, n=n, drift=drift_for(d), rounding=rounding)()

    greatest, minus_least = peaks.amax(0).tolist()
    if greatest == math.inf:
        _refuse_values(X, peaks, rows)
    least = min(-minus_least, greatest)
    for peak in (greatest, least) if cosine else (greatest,):
        if peak and not _MAGNITUDES[0] < peak < _MAGNITUDES[1]:
            raise ValueError(f"A row's values reach {peak:.3g}. Rescale them: rows on a GPU need 1e-100 to 1e100.")
    if cosine:
        least = d**-0.5
        greatest = 1.0
    return Survey(
        X=X,
        factors=factors,
        frame=on_gpu,
        packed=packed,
        terms=terms,
        rounding=rounding,
        slack=slack_for(d),
        sample=columns,
        min_peak=least,
        max_peak=greatest,
    )


class Digits(NamedTuple):
    """The fixed-point format of the clusters' sums: see `update_kernels`."""

    n_digits: int
    unit: float
    base: float
    on_gpu: torch.Tensor  # the unit and the base


def digits_for(rows: Survey, min_weight: float, dtype: np.dtype) -> Digits:
    """Enough to hold the lightest row, the shortest row and the smallest feature to the precision of `dtype`.

    The greatest weight is near 1.
    """
    bits = min(62 - len(rows.X).bit_length(), _MAX_BITS)
    exponent = math.frexp(rows.max_peak)[1]
    typical = np.abs(rows.sample[[len(rows.sample) // 4, len(rows.sample) * 3 // 4]]).max(axis=0)
    finest = typical.min(where=typical > 0, initial=rows.min_peak or 1.0)
    span = min(2.0**exponent / finest, _MAX_RANGE) / min_weight
    count = math.ceil((math.log2(span) + np.finfo(dtype).nmant + 1) / bits)
    unit, base = 2.0 ** (bits - exponent), 2.0**bits
    return Digits(n_digits=count, unit=unit, base=base, on_gpu=upload(np.array([unit, base]), rows.X.device))
