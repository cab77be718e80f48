"""Products of sparse queries with a block of sparse rows: dense lines for common columns, and postings for the rest."""

from typing import NamedTuple

import numpy as np

from covey.core.tile import TILE
from covey.jit import simd
from covey.jit.compiler import kernel
from covey.jit.machine import as_index, lowest_bit
from covey.neighbours.list_kernels import Lists, limit_of, offer

STRIP = 4 * TILE  # rows whose sums the registers hold


class Compressed(NamedTuple):
    """The three arrays of a CSR or CSC matrix."""

    values: np.ndarray  # float32
    places: np.ndarray  # uint32
    starts: np.ndarray  # uint64


class Queries(NamedTuple):
    common: Compressed  # by rows, and times -2
    rare: Compressed
    squared_norms: np.ndarray
    labels: np.ndarray  # a query skips the rows that share its label


class Block(NamedTuple):
    common: np.ndarray  # (strips, columns, STRIP)
    rare: Compressed  # by columns
    squared_norms: np.ndarray  # padded with NaN to whole strips
    labels: np.ndarray
    first: int  # the number of its first row


@kernel
def join_block(queries: Queries, start: int, stop: int, block: Block, scores: np.ndarray, lists: Lists) -> None:
    """Offer the block's rows to these queries. Blocks must come in order, as a later row never wins a tie."""
    common, rare = queries.common, queries.rare
    for query in range(start, stop):
        i = as_index(query)
        for strip in range(len(block.common)):
            total = simd.load(block.squared_norms, strip * STRIP, STRIP) + queries.squared_norms[i]
            for at in range(common.starts[i], common.starts[i + 1]):
                total = simd.fma(
                    simd.load(block.common, (strip, common.places[at], 0), STRIP), common.values[at], total
                )
            simd.store(scores, strip * STRIP, total)
        for at in range(rare.starts[i], rare.starts[i + 1]):
            column, value = as_index(rare.places[at]), rare.values[at]
            for posting in range(block.rare.starts[column], block.rare.starts[column + 1]):
                scores[block.rare.places[posting]] += value * block.rare.values[posting]
        for left in range(0, len(block.squared_norms), TILE):
            squares = simd.maximum(simd.splat(0, np.float32, TILE), simd.load(scores, left, TILE))
            hits = (squares <= limit_of(lists, i)) & ~(simd.splat(limit_of(lists, i), np.float32, TILE) <= squares)
            while hits:
                j = as_index(left + lowest_bit(hits))
                hits &= hits - 1
                if block.labels[j] != queries.labels[i]:
                    offer(lists, i, scores[j], block.first + j)
