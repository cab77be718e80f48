"""Finding the rows that are copies of each other, in linear time with a hash table."""

import math

import numpy as np

from covey.jit.compiler import kernel
from covey.jit.machine import as_index

_SAMPLE_FACTOR = 4  # times the root of the number of rows; a row with c copies gives about 8c collisions
_MANY_COLLISIONS = 24
_EMPTY = -1


def numbered_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row that equal rows share, and each number's first row."""
    n = len(values)
    words = np.add(values, 0.0, dtype=np.float64, order="C").view(np.uint64)  # no -0.0
    table = np.full(2 << n.bit_length(), _EMPTY, np.int32)
    firsts = np.empty(n, np.int32)
    numbers = np.empty(n, np.intp)
    return numbers, firsts[: _number_rows(words, table, firsts, numbers)]


def many_copies(X: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """As `numbered_rows`, or None if a sample shows that a typical row has no more than a copy or two."""
    sample = X.take(np.random.default_rng(0).integers(len(X), size=_SAMPLE_FACTOR * math.isqrt(len(X))), axis=0)
    return numbered_rows(X) if len(sample) - len(numbered_rows(sample)[1]) > _MANY_COLLISIONS else None


@kernel
def _number_rows(words: np.ndarray, table: np.ndarray, firsts: np.ndarray, out: np.ndarray) -> int:
    """Number the rows of a uint64 matrix as they first appear, list each number's first row, and count the numbers.

    `table` is _EMPTY, and its length is a power of two above the number of rows.
    """
    count = 0
    mask = len(table) - 1
    for i in range(len(words)):
        mixed = np.uint64(0)
        for f in range(words.shape[1]):
            mixed = (mixed ^ words[i, f] ^ (words[i, f] >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        slot = as_index(np.int64((mixed * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(31)) & mask)
        while table[slot] != _EMPTY:
            first = as_index(firsts[as_index(table[slot])])
            differs = False
            for f in range(words.shape[1]):
                differs |= words[i, f] != words[first, f]
            if not differs:
                break
            slot = as_index((slot + 1) & mask)
        if table[slot] == _EMPTY:
            table[slot] = count
            firsts[as_index(count)] = i
            count += 1
        out[i] = table[slot]
    return count
