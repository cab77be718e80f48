"""Placing rows in the cells of a grid, and numbering distinct rows in linear time with a hash table."""

import numpy as np

from covey.jit.compiler import kernel
from covey.jit.machine import as_index

EMPTY = -1
_FARTHEST_CELL = 1e100


@kernel
def fill_places(values: np.ndarray, origin: np.ndarray, cell_size: float, out: np.ndarray) -> None:
    """Cell (0, 0...) is centred on `origin`."""
    for i in range(len(values)):
        for f in range(values.shape[1]):
            place = np.floor((values[i, f] - origin[f]) / cell_size + 0.5)
            out[i, f] = min(max(place, -_FARTHEST_CELL), _FARTHEST_CELL)


@kernel
def number_rows(words: np.ndarray, table: np.ndarray, firsts: np.ndarray, out: np.ndarray) -> int:
    """Number the rows of a uint64 matrix as they first appear, list each number's first row, and count the numbers.

    `table` is EMPTY, and its length is a power of two above the number of rows.
    """
    count, mask = 0, len(table) - 1
    for i in range(len(words)):
        mixed = np.uint64(0)
        for f in range(words.shape[1]):
            mixed = (mixed ^ words[i, f] ^ (words[i, f] >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(29)
        slot = as_index(np.int64((mixed * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(31)) & mask)
        while table[slot] != EMPTY:
            first, differs = as_index(firsts[as_index(table[slot])]), False
            for f in range(words.shape[1]):
                differs |= words[i, f] != words[first, f]
            if not differs:
                break
            slot = as_index((slot + 1) & mask)
        if table[slot] == EMPTY:
            table[slot], firsts[as_index(count)] = count, i
            count += 1
        out[i] = table[slot]
    return count
