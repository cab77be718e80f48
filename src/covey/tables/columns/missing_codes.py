"""Numbers that stand for "no answer", such as 99 among ratings from 1 to 5, or -999 among temperatures."""

import re

import numpy as np

_CODE = re.compile(r"-\d|[789]|-?(9+[4-9]|77+|88+|66+|9+\.9+)")
MAX_CODES = 5
MAX_SCALE_POINTS = 12
MIN_EVIDENCE = 8
"""How many values the gap before a code would hold, if they were as dense there as at the code."""


def find_missing_codes(ordered: np.ndarray) -> tuple[float, ...]:
    """The codes among a column's sorted values: each looks like one, repeats, and lies apart from all the others."""
    values, counts = np.unique(ordered, return_counts=True)
    n_low = _n_like_codes(values[values < 0])
    n_high = _n_like_codes(values[values > 0][::-1])
    # The real values may end in some that look like codes, so the most codes are tried first.
    for low in range(n_low, -1, -1):
        for high in range(n_high, -1, -1):
            rest = slice(low, len(values) - high)
            if low + high and 2 * counts[rest].sum() > len(ordered) and _lie_apart(values, counts, rest):
                return tuple(np.delete(values, rest).tolist())
    return ()


def _n_like_codes(from_end: np.ndarray) -> int:
    is_like = [_CODE.fullmatch(f"{value:.12g}") is not None for value in from_end[:MAX_CODES]]
    return [*is_like, False].index(False)


def _lie_apart(values: np.ndarray, counts: np.ndarray, rest: slice) -> bool:
    """Whether the values before and after `rest` are piles beyond a gap that the rest have nowhere."""
    real = values[rest]
    if len(real) < 2:
        return False
    steps = np.diff(real)
    is_scale = len(real) <= MAX_SCALE_POINTS and steps.max() <= 1 and real[0] in (0, 1, -real[-1])
    ends = [(values[: rest.start], counts[: rest.start], real[0]), (values[rest.stop :], counts[rest.stop :], real[-1])]
    for codes, sizes, nearest in ends:
        if len(codes) == 0:
            continue
        gap = np.abs(codes - nearest).min()
        if codes.max() < 0 < real[0] and codes.min() > -10 and len(real) > MAX_SCALE_POINTS:
            is_apart = gap > np.median(steps) + 1  # No amount or age is negative.
        elif is_scale:
            is_apart = codes.max() not in (7, 8)
        else:
            is_wide = gap > max(2 * steps.max(), (real[-1] - real[0]) / 10)
            is_apart = is_wide and abs(codes).max() > 10 and (len(real) > MAX_SCALE_POINTS or gap > 3 * np.ptp(real))
        if not is_apart or sizes.sum() < 2 or sizes.sum() * (gap / np.median(steps) - 1) < MIN_EVIDENCE:
            return False
    return True
