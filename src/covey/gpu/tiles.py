"""The shapes of the kernels' tiles. They are fixed, and fit the 99 KB of shared memory that any supported card has."""

from typing import NamedTuple

MOST_PROGRAMS = 2048  # for a list whose length only the card knows: several for each multiprocessor of a large card
CENTRE_TILE = 128  # the panel of centres is padded to a multiple of this


def _power_of_two(least: int, low: int, high: int) -> int:
    return min(max(1 << (least - 1).bit_length(), low), high)


def n_tiles(n: int, size: int) -> int:
    return -(-n // size)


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


def scoring_tile(width: int, k: int, is_packed: bool) -> Scoring:
    centres, depth = _power_of_two(k, 32, CENTRE_TILE), depth_for(width)
    n_stages = 1 if not is_packed else 2 if width <= depth else 3
    return Scoring(128, centres, depth, 8 if centres == CENTRE_TILE else 4, n_stages)
