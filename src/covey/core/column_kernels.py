"""Coding a column of whole numbers by counting, which is many times quicker than sorting it."""

import numpy as np

from covey.jit.compiler import kernel


@kernel
def rank_whole_numbers(values: np.ndarray, ranks: np.ndarray, levels: np.ndarray, codes: np.ndarray) -> int:
    """Fill `levels` with the distinct values and `codes` with ranks from 1, or 0 for NaN. Return the count of levels.

    `ranks` is a window of zeros, laid round the first value. The result is -1 if a value is not whole or lies outside.
    """
    first = 0
    while first < len(values) - 1 and values[first] != values[first]:
        first += 1
    if not -1e15 < values[first] < 1e15:
        return -1
    least = np.int64(values[first]) - len(ranks) // 2
    for i in range(len(values)):
        if values[i] == values[i]:
            if not least <= values[i] < least + len(ranks) or np.int64(values[i]) != values[i]:
                return -1
            ranks[np.uintp(np.int64(values[i]) - least)] = 1
    n_levels = 0
    for at in range(len(ranks)):
        if ranks[at]:
            levels[n_levels] = least + at
            n_levels += 1
            ranks[at] = n_levels
    for i in range(len(values)):
        codes[i] = ranks[np.uintp(np.int64(values[i]) - least)] if values[i] == values[i] else 0
    return n_levels
