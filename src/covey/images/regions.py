"""Regions: k-means on each pixel's CIELAB colour and its position, weighted as in SLIC (Achanta et al., 2012)."""

import functools
import math
from typing import Any

import numpy as np
from PIL import Image, ImageCms
from scipy import ndimage

from covey.core import validation as check
from covey.images.pixels import MOST_GROUPS, Painting, check_pixels, largest_first
from covey.kmeans.estimator import KMeans

WORKING_PIXELS = 3_000_000
SPECK_SHARE = 0.02
"""A piece of a region is a speck below this share of an average region's area."""
_SAMPLE_PIXELS = 100_000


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
    k = check.check_integer("The number of regions", n_regions, 1, MOST_GROUPS)
    compactness, rng = check.check_number("compactness", compactness), check.random_generator(random_state)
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
    features[:, 0], features[:, 1:3] = lab[:, 0] * (100 / 255), lab[:, 1:].view(np.int8)
    features[:, 3:] = np.argwhere(is_seen) * (compactness / math.sqrt(area / k))
    sample = features if area <= _SAMPLE_PIXELS else features[rng.choice(area, _SAMPLE_PIXELS, replace=False)]
    labels = np.full(is_seen.shape, -1, np.int16)
    labels[is_seen] = KMeans(k, random_state=rng, **settings).fit(sample).predict(features)
    labels = _without_specks(labels, SPECK_SHARE * area / k)

    colours, groups = np.asarray(small)[is_seen], labels[is_seen]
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
