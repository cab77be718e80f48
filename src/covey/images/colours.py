"""K-means on a picture: on its distinct colours to reduce them, or on CIELAB colour and position to find regions."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageCms
from scipy import ndimage

from covey.core import validation as check
from covey.kmeans.estimator import KMeans
from covey.lloyd.nearest import nearest_labels

MAX_GROUPS = 4096
_BAND_PIXELS = 2**20
_N_COLOURS = 2**24
_MAX_SORTED = 500_000  # pixels; for more, a table of every colour is quicker than a sort
WORKING_PIXELS = 3_000_000
SPECK_SHARE = 0.02
"""A piece of a region is a speck below this share of an average region's area."""
_SAMPLE_PIXELS = 100_000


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


def reduce_colours(pixels: Any, n_colours: int = 16, *, random_state: Any = 0, **settings: Any) -> Painting:
    """Find the palette with the least squared error in red, green and blue.

    A picture that has no more than `n_colours` keeps them exactly.

    Parameters
    ----------
    pixels : uint8 array or Pillow image
        Grey, RGB or RGBA. A pixel counts by its opacity.
    n_colours : int, default=16
    random_state, **settings
        For `KMeans`, such as `effort` and `n_jobs`.

    Returns
    -------
    labels : ndarray of shape (height, width)
    palette : uint8 ndarray of shape (n_found, 3)
        The commonest colour first. ``palette[labels]`` is the new picture.

    Examples
    --------
    >>> import covey, numpy as np
    >>> covey.reduce_colours(np.uint8([[0, 2, 4, 200]]), 2).palette.tolist()
    [[2, 2, 2], [200, 200, 200]]
    """
    k = check.check_integer("The number of colours", n_colours, 1, MAX_GROUPS)
    rgb, opacity = check_pixels(pixels)
    keys, places_in = _colour_table(rgb)
    totals = np.zeros(len(keys))
    for band in bands(rgb):
        np.add.at(totals, places_in(band).ravel(), 1.0 if opacity is None else opacity[band].ravel() / 255)
    seen = np.flatnonzero(totals > 0)
    found = seen if isinstance(keys, range) else keys[seen]
    colours = np.column_stack([found >> 16, found >> 8 & 255, found & 255]).astype(np.float32)
    weights = totals[seen]

    palette = colours
    groups = np.arange(len(colours))
    if len(colours) > k:
        model = KMeans(k, random_state=random_state, **settings).fit(colours, sample_weight=weights)
        palette = model.cluster_centers_.round()
        groups = nearest_labels(colours, palette, check.check_jobs(model.n_jobs))
    order, numbers = largest_first(groups, weights, len(palette))
    by_place = np.zeros(len(keys), numbers.dtype)
    labels = np.empty(rgb.shape[:2], numbers.dtype)
    by_place[seen] = numbers[groups]
    for band in bands(rgb):
        labels[band] = by_place.take(places_in(band))
    if opacity is not None:
        labels[opacity == 0] = 0  # Their hidden colours must not show in the result.
    return Painting(labels, palette[order].astype(np.uint8))


def _colour_table(rgb: np.ndarray) -> tuple[np.ndarray | range, Callable[[slice], np.ndarray]]:
    """Rising keys that include all of the picture's, and a function that gives a band's places among them."""
    if rgb[..., 0].size > _MAX_SORTED:
        return range(_N_COLOURS), lambda band: _keys(rgb[band])
    keys, places = np.unique(_keys(rgb), return_inverse=True)
    return keys, places.reshape(rgb.shape[:2]).__getitem__


def _keys(rgb: np.ndarray) -> np.ndarray:
    return rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]


def find_regions(
    pixels: Any, n_regions: int = 16, *, compactness: float = 15.0, random_state: Any = 0, **settings: Any
) -> Painting:
    """Divide a picture into regions of pixels that are alike in colour and near each other.

    A region may have several pieces, as the sky has on both sides of a tower, but specks join what surrounds them.
    A picture of over 3 million pixels is divided at that size.

    Parameters
    ----------
    pixels : uint8 array or Pillow image
        Grey, RGB or RGBA. Transparent pixels do not count.
    n_regions : int, default=16
    compactness : float, default=15
        The colour difference, in CIELAB units, that counts as much as the width of an average region.
        At 5 the regions follow colours; at 100 they are nearly tiles.
    random_state, **settings
        For `KMeans`, such as `effort` and `n_jobs`.

    Returns
    -------
    labels : ndarray of shape (height, width)
    palette : uint8 ndarray of shape (n_found, 3)
        Each region's mean colour, the largest region first.
    """
    k = check.check_integer("The number of regions", n_regions, 1, MAX_GROUPS)
    compactness = check.check_number("compactness", compactness)
    rng = check.random_generator(random_state)
    rgb, opacity = check_pixels(pixels)
    factor = math.ceil(math.sqrt(rgb[..., 0].size / WORKING_PIXELS))
    small = Image.fromarray(np.asarray(pixels)).reduce(factor).convert("RGBA")
    is_seen = np.asarray(small)[..., 3] > 0
    area = np.count_nonzero(is_seen)
    if not area:
        raise ValueError("The picture is almost wholly transparent.")
    k = min(k, int(area))

    lab = np.asarray(_to_lab().apply(small.convert("RGB")))[is_seen]
    features = np.empty((area, 5), np.float32)
    features[:, 0] = lab[:, 0] * (100 / 255)
    features[:, 1:3] = lab[:, 1:].view(np.int8)
    features[:, 3:] = np.argwhere(is_seen) * (compactness / math.sqrt(area / k))
    sample = features if area <= _SAMPLE_PIXELS else features[rng.choice(area, _SAMPLE_PIXELS, replace=False)]
    labels = np.full(is_seen.shape, -1, np.int16)
    labels[is_seen] = KMeans(k, random_state=rng, **settings).fit(sample).predict(features)
    labels = _without_specks(labels, SPECK_SHARE * area / k)

    colours = np.asarray(small)[is_seen]
    groups = labels[is_seen]
    order, numbers = largest_first(groups, None, k)
    weights = colours[:, 3].astype(float)
    sums = np.column_stack([np.bincount(groups, weights * channel, k) for channel in colours[:, :3].T])
    palette = (sums[order] / np.bincount(groups, weights, k)[order, None]).round().astype(np.uint8)
    labels = numbers[labels].repeat(factor, axis=0).repeat(factor, axis=1)[: len(rgb), : rgb.shape[1]]
    if opacity is not None:
        labels[opacity == 0] = 0
    return Painting(labels, palette)


@functools.cache
def _to_lab() -> ImageCms.ImageCmsTransform:
    """`Image.convert` would build this for each picture, which takes longer than dividing a small one."""
    return ImageCms.buildTransform(ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB")


def _without_specks(labels: np.ndarray, least_area: float) -> np.ndarray:
    """Give specks, and pixels labelled -1, the nearest other label. A region's largest piece always stays."""
    is_kept = np.zeros(labels.shape, bool)
    for label, box in enumerate(ndimage.find_objects(labels + 1)):
        if box is not None:
            pieces = ndimage.label(labels[box] == label)[0]
            areas = np.bincount(pieces.ravel())[1:]
            is_kept[box] |= np.r_[False, areas >= min(least_area, areas.max())][pieces]
    return labels[tuple(ndimage.distance_transform_edt(~is_kept, return_distances=False, return_indices=True))]
