"""DBSCAN on a matrix of bits, in which bit j of line i says whether those two rows are neighbours."""

import numpy as np

from covey.density.hdbscan_kernels import NOISE
from covey.jit.compiler import kernel
from covey.jit.machine import as_index, lowest_bit

WORD_BITS = 64
CONTESTED = -2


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
def flood(bits: np.ndarray, is_core: np.ndarray, unseen: np.ndarray, waiting: np.ndarray, labels: np.ndarray) -> None:
    """Number the clusters by their first core rows. A row within reach of several is CONTESTED.

    `unseen` is a line of bits that begins as zeros.
    """
    for i in range(len(bits)):
        unseen[i // WORD_BITS] |= np.int64(is_core[i]) << i % WORD_BITS
        labels[i] = NOISE
    label = 0
    for seed in range(len(bits)):
        if not is_core[seed] or labels[seed] != NOISE:
            continue
        waiting[0], n_waiting = seed, 1
        unseen[seed // WORD_BITS] ^= 1 << seed % WORD_BITS
        while n_waiting:
            n_waiting -= 1
            i = as_index(waiting[as_index(n_waiting)])
            labels[i] = label
            for at in range(bits.shape[1]):
                word = bits[i, at] & unseen[at]
                unseen[at] ^= word
                while word:
                    waiting[as_index(n_waiting)] = at * WORD_BITS + lowest_bit(word)
                    n_waiting, word = n_waiting + 1, word & (word - 1)
        label += 1
    for i in range(len(bits)):
        for at in range(0 if is_core[i] else bits.shape[1]):
            word = bits[i, at]
            while word:
                j, word = as_index(at * WORD_BITS + lowest_bit(word)), word & (word - 1)
                if is_core[j] and labels[i] != labels[j]:
                    labels[i] = labels[j] if labels[i] == NOISE else CONTESTED
