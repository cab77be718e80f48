"""Which columns are the latitudes and longitudes of places."""

import re
from collections.abc import Iterable

import polars as pl

from covey.tables.names import words_of

MAX_LATITUDE = 90
MAX_LONGITUDE = 360
"""Longitudes may run from 0 to 360."""
MIN_SHARE = 0.9
"""Of the values, which must be in range. The rest are slips and codes for an unknown place."""
_LATITUDE = re.compile(r"latitude|latitud|breitengrad|(?<![a-z])lat(?![a-z])")
_LONGITUDE = re.compile(r"longitude|longitud|längengrad|(?<![a-z])(lon|lng|long)(?![a-z])")


def pair_by_name(names: Iterable[str]) -> list[tuple[str, str]]:
    """The latitudes, each with the longitude whose name is otherwise the same, as in pickup_lat and pickup_lng."""
    latitudes = {}
    longitudes = {}
    for name in sorted(names):
        words = words_of(name)
        if _LATITUDE.search(words):
            latitudes[_LATITUDE.sub("", words)] = name
        elif _LONGITUDE.search(words):
            longitudes[_LONGITUDE.sub("", words)] = name
    return [(name, longitudes[rest]) for rest, name in latitudes.items() if rest in longitudes]


def find_coordinates(table: pl.DataFrame, numbers: Iterable[str]) -> set[str]:
    """Those of the columns of `numbers` that pair up by name, and hold angles."""
    pairs = pair_by_name(name for name in numbers if table[name].dtype.is_numeric())
    return {name for pair in pairs if _are_angles(table[pair[0]], table[pair[1]]) for name in pair}


def _are_angles(latitudes: pl.Series, longitudes: pl.Series) -> bool:
    norths, easts = (cells.cast(pl.Float64).fill_nan(None).abs() for cells in (latitudes, longitudes))
    is_place = ((norths <= MAX_LATITUDE) & (easts <= MAX_LONGITUDE)).filter(norths + easts > 0)
    return is_place.sum() > MIN_SHARE * len(is_place)
