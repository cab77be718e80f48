"""Colour reduction: k-means on a picture's distinct colours, each weighted by its pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np

from covey.core import validation as check
from covey.images.pixels import MOST_GROUPS, Painting, bands, check_pixels, largest_first
from covey.kmeans.estimator import KMeans
from covey.lloyd.nearest import nearest_labels

_N_COLOURS = 2**24
_MOST_SORTED = 500_000  # pixels; for more, a table of every colour is quicker than a sort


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
    k = check.check_integer("The number of colours", n_colours, 1, MOST_GROUPS)
    rgb, opacity = check_pixels(pixels)
    keys, places_in = _colour_table(rgb)
    totals = np.zeros(len(keys))
    for band in bands(rgb):
        np.add.at(totals, places_in(band).ravel(), 1.0 if opacity is None else opacity[band].ravel() / 255)
    seen = np.flatnonzero(totals > 0)
    found = seen if isinstance(keys, range) else keys[seen]
    colours, weights = np.column_stack([found >> 16, found >> 8 & 255, found & 255]).astype(np.float32), totals[seen]

    palette, groups = colours, np.arange(len(colours))
    if len(colours) > k:
        model = KMeans(k, random_state=random_state, **settings).fit(colours, sample_weight=weights)
        palette = model.cluster_centers_.round()
        groups = nearest_labels(colours, palette, check.check_jobs(model.n_jobs))
    order, numbers = largest_first(groups, weights, len(palette))
    by_place, labels = np.zeros(len(keys), numbers.dtype), np.empty(rgb.shape[:2], numbers.dtype)
    by_place[seen] = numbers[groups]
    for band in bands(rgb):
        labels[band] = by_place.take(places_in(band))
    if opacity is not None:
        labels[opacity == 0] = 0  # Their hidden colours must not show in the result.
    return Painting(labels, palette[order].astype(np.uint8))


def _colour_table(rgb: np.ndarray) -> tuple[np.ndarray | range, Callable[[slice], np.ndarray]]:
    """Rising keys that include all of the picture's, and a function that gives a band's places among them."""
    if rgb[..., 0].size > _MOST_SORTED:
        return range(_N_COLOURS), lambda band: _keys(rgb[band])
    keys, places = np.unique(_keys(rgb), return_inverse=True)
    return keys, places.reshape(rgb.shape[:2]).__getitem__


def _keys(rgb: np.ndarray) -> np.ndarray:
    return rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]
