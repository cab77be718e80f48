"""DBSCAN on an adjacency matrix of bits, in which bit j of row i says whether those two rows are neighbours."""

import numpy as np

from covey.density.hdbscan_kernels import NOISE
from covey.jit.compiler import kernel
from covey.jit.machine import as_index, lowest_bit

WORD_BITS = 64
AMBIGUOUS = -2


@kernel
def mark_cores(bits: np.ndarray, weights: np.ndarray, enough: float, is_core: np.ndarray) -> None:
    """Mark the rows whose neighbours weigh `enough`."""
    for i in range(len(bits)):
        total = 0.0
        for at in range(bits.shape[1]):
            word = bits[i, at]
            while word and total < enough:
                total += weights[as_index(at * WORD_BITS + lowest_bit(word))]
                word &= word - 1
        is_core[i] = total >= enough


@kernel
def expand_clusters(
    bits: np.ndarray, is_core: np.ndarray, unvisited: np.ndarray, stack: np.ndarray, labels: np.ndarray
) -> None:
    """Grow a cluster from each new core row. A border row of several is AMBIGUOUS. `unvisited` begins as zeros."""
    for i in range(len(bits)):
        unvisited[i // WORD_BITS] |= np.int64(is_core[i]) << i % WORD_BITS
        labels[i] = NOISE
    label = 0
    for seed in range(len(bits)):
        if not is_core[seed] or labels[seed] != NOISE:
            continue
        stack[0] = seed
        depth = 1
        unvisited[seed // WORD_BITS] ^= 1 << seed % WORD_BITS
        while depth:
            depth -= 1
            i = as_index(stack[as_index(depth)])
            labels[i] = label
            for at in range(bits.shape[1]):
                word = bits[i, at] & unvisited[at]
                unvisited[at] ^= word
                while word:
                    stack[as_index(depth)] = at * WORD_BITS + lowest_bit(word)
                    depth += 1
                    word &= word - 1
        label += 1
    for i in range(len(bits)):
        for at in range(0 if is_core[i] else bits.shape[1]):
            word = bits[i, at]
            while word:
                j = as_index(at * WORD_BITS + lowest_bit(word))
                word &= word - 1
                if is_core[j] and labels[i] != labels[j]:
                    labels[i] = labels[j] if labels[i] == NOISE else AMBIGUOUS
