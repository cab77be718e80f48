"""Finding the rows that are copies of each other."""

import math

import numpy as np

from covey.core.cell_kernels import EMPTY, number_rows
from covey.core.rows import read_only

_DRAWN = 4  # times the root of the number of rows; a row with c copies then meets about 8c of them in the draw
_MANY_MEETINGS = 24


def numbered_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row that equal rows share, and each number's first row."""
    n, words = len(values), read_only(np.add(values, 0.0, dtype=np.float64, order="C").view(np.uint64))  # no -0.0
    table, firsts = np.full(2 << n.bit_length(), EMPTY, np.int32), np.empty(n, np.int32)
    numbers = np.empty(n, np.intp)
    return numbers, firsts[: number_rows(words, table, firsts, numbers)]


def many_copies(X: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """As `numbered_rows`, or None if a sample shows that a typical row has no more than a copy or two."""
    drawn = X.take(np.random.default_rng(0).integers(len(X), size=_DRAWN * math.isqrt(len(X))), axis=0)
    return numbered_rows(X) if len(drawn) - len(numbered_rows(drawn)[1]) > _MANY_MEETINGS else None
