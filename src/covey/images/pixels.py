"""What both kinds of image clustering take and give."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

MOST_GROUPS = 4096
_BAND_PIXELS = 2**20


class Painting(NamedTuple):
    """A picture in a few colours: ``palette[labels]`` shows it."""

    labels: np.ndarray
    """Each pixel's group, of shape (height, width). Group 0 is the largest, and also takes the transparent pixels."""
    palette: np.ndarray
    """Each group's red, green and blue, as uint8."""


def check_pixels(pixels: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """The colours, and the opacity if there is any."""
    if getattr(pixels, "mode", "L") not in ("L", "RGB", "RGBA"):
        raise ValueError(f"The image has the mode {pixels.mode}; pass image.convert('RGBA').")
    pixels = np.asarray(pixels)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (3,), (4,)) or pixels.ndim < 2 or not pixels.size:
        raise ValueError(
            f"Pixels must be uint8 of shape (height, width), with 3 or 4 channels or none, not {pixels.dtype} of "
            f"shape {pixels.shape}."
        )
    if pixels.ndim == 2:
        return np.broadcast_to(pixels[..., None], (*pixels.shape, 3)), None
    if pixels.shape[2] == 4 and not pixels[..., 3].any():
        raise ValueError("The picture is wholly transparent.")
    return pixels[..., :3], pixels[..., 3] if pixels.shape[2] == 4 else None


def bands(pixels: np.ndarray) -> Iterator[slice]:
    """Runs of lines that keep temporary arrays small."""
    step = max(_BAND_PIXELS // pixels.shape[1], 1)
    return (slice(top, top + step) for top in range(0, len(pixels), step))


def largest_first(labels: np.ndarray, weights: np.ndarray | None, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """The groups that are not empty in order of size, and each group's new number."""
    sizes = np.bincount(labels, weights, n_groups)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    numbers = np.zeros(n_groups, np.min_scalar_type(len(order) - 1))
    numbers[order] = np.arange(len(order))
    return order, numbers
