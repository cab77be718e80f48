"""The shapes of the kernels' tiles. They are fixed, and fit the 99 KB of shared memory that any supported card has."""

import functools
from typing import NamedTuple

import torch

_PROGRAMS_EACH = 12  # for a multiprocessor: whole waves, whether it holds 1, 2, 3, 4 or 6 at once
CENTRE_TILE = 128  # the panel of centres is padded to a multiple of this


def _power_of_two(least: int, low: int, high: int) -> int:
    return min(max(1 << (least - 1).bit_length(), low), high)


def n_tiles(n: int, size: int) -> int:
    return -(-n // size)


@functools.cache
def _n_multiprocessors(card: torch.device) -> int:
    return torch.cuda.get_device_properties(card).multi_processor_count if card.type == "cuda" else 1


def n_programs(most_rows: int, size: int, card: torch.device) -> int:
    """For a list whose length only the card knows. The programs take its tiles in turn."""
    return min(n_tiles(most_rows, size), _PROGRAMS_EACH * _n_multiprocessors(card))


def plain_tile(d: int, n_values: int) -> tuple[int, int]:
    """Rows and features for a kernel that reads each value once."""
    features = _power_of_two(d, 4, 128)
    return min(n_values // features, 256), features


def depth_for(width: int) -> int:
    """Features in one product. Up to 128, a tile of rows stays on the chip while the centres pass."""
    return _power_of_two(width, 16, 128) if width <= 128 else 64


class Scoring(NamedTuple):
    rows: int
    centres: int
    depth: int
    n_warps: int
    n_stages: int
    n_registers: int  # at most, so that several programs share a multiprocessor and multiply in turn


def scoring_tile(width: int, k: int, is_packed: bool) -> Scoring:
    depth = depth_for(width)
    centres = _power_of_two(k, 32, 64 if width <= depth else CENTRE_TILE)
    if not is_packed:
        return Scoring(128, centres, depth, 8, 1, 255)
    if width > depth:
        return Scoring(128, centres, depth, *((8, 3, 128) if centres == CENTRE_TILE else (4, 3, 168)))
    if k > centres:
        return Scoring(128, centres, depth, 4, 2 if depth == 128 else 3, 168)
    return Scoring(128, centres, depth, 4, 1, 128 if centres * depth > 1024 or centres > 32 else 80)
