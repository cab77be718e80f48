"""Counting one byte of a text, up to many places at once. It is quicker than `bytes.count`, and frees the GIL."""

import numpy as np


def is_mark(data: bytes, mark: bytes) -> np.ndarray:
    return np.frombuffer(data, np.uint8) == ord(mark)


def counts_before(data: bytes, mark: bytes, places: np.ndarray) -> np.ndarray:
    """How often the mark stands before each place."""
    bits = np.packbits(is_mark(data, mark), bitorder="little")
    words = np.pad(bits, (0, 8 - len(bits) % 8)).view("<u8")
    in_words = np.bitwise_count(words)
    before_words = np.cumsum(in_words, dtype=np.int64) - in_words
    word = places >> 6
    from_place_on = np.uint64(2**64 - 1) << (places & 63).astype(np.uint64)
    return before_words[word] + np.bitwise_count(words[word] & ~from_place_on)
