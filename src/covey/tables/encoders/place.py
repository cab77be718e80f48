"""A place: a latitude and a longitude, whose features are the point's position on the globe.

Distances between the features are chords. They rank pairs as great circles do, and are 0.1% shorter at 1,000 km.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from covey.tables.columns.coordinates import MAX_LATITUDE, MAX_LONGITUDE
from covey.tables.encoders.number import TAIL_SHARE, NumberEncoder, as_floats
from covey.tables.names import show_number

EARTH_RADIUS = 6371.0088
"""The mean one, in kilometres."""
FLAT_RADIUS = 500
"""Within so many kilometres of their middle, places lie on a plane to 0.3%."""


@dataclass(frozen=True)
class PlaceEncoder(NumberEncoder):
    """One of a place's two columns. A value is in degrees, and the features need the `partner` column's too."""

    partner: str = ""
    degrees: float = 1.0
    """In one unit of the cells, which may be radians."""
    origin: np.ndarray = field(default_factory=lambda: np.zeros(3))
    """The mean of the places' `positions`."""
    axes: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))
    """The directions of its features at the origin: north for a latitude, and east and perhaps up for a longitude."""
    spread: float = 1.0
    """The places' root mean square distance from the origin, in kilometres."""
    unit: float = 1.0
    """The kilometres in a feature's unit: the `spread` beside other columns, and 1 if only places count."""

    roles: ClassVar = ("place",)
    may_have_codes: ClassVar = False
    may_be_skewed: ClassVar = False
    limit: ClassVar[float]
    sides: ClassVar[str]
    """The letters for a negative and a positive angle."""

    @property
    def feature_names(self) -> list[str]:
        return [self.name, "curve of the Earth"][: self.axes.shape[1]]

    def treatment(self, is_used: bool) -> list[str]:
        return ["read as radians"] * (self.degrees != 1) + [f"with {self.partner}, a place in kilometres"] * is_used

    def read(self, cells: pl.Series) -> np.ndarray:
        angles = as_floats(cells) * self.degrees
        return np.where(np.abs(angles) <= self.limit, angles, np.nan)

    def project(self, latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
        return (positions(latitudes, longitudes) - self.origin) @ self.axes / self.unit

    def placed(self, positions: np.ndarray, axes: np.ndarray) -> Self:
        origin = positions.mean(axis=0)
        spread = float(np.sqrt(np.square(positions - origin).sum(axis=1).mean())) or 1.0
        return replace(self, origin=origin, axes=axes, spread=spread, unit=spread)

    def in_unit(self, is_kilometre: bool) -> Self:
        return replace(self, unit=1.0 if is_kilometre else self.spread)

    def show(self, value: float, digits: int = 3) -> str:
        if not np.isfinite(value):
            return "missing"
        angle = value - 360 if value > 180 else value
        return f"{show_number(abs(angle), max(digits, 5))}°{self.sides[int(angle > 0)] if angle else ''}"


@dataclass(frozen=True)
class LatitudeEncoder(PlaceEncoder):
    kind: ClassVar = "latitude"
    limit: ClassVar = MAX_LATITUDE
    sides: ClassVar = "SN"
    extremes: ClassVar = ("far south of", "far north of")


@dataclass(frozen=True)
class LongitudeEncoder(PlaceEncoder):
    kind: ClassVar = "longitude"
    limit: ClassVar = MAX_LONGITUDE
    sides: ClassVar = "WE"
    extremes: ClassVar = ("far west of", "far east of")


def positions(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """Points in space, in kilometres from the Earth's centre."""
    north, east = np.radians([latitudes, longitudes])
    return EARTH_RADIUS * np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]


def are_unknown(latitudes: np.ndarray, longitudes: np.ndarray) -> np.ndarray:
    """Half a place is none, and 0, 0 is what a device reports when it has no position."""
    return np.isnan(latitudes + longitudes) | ((latitudes == 0) & (longitudes == 0))


def fit_place(latitudes: pl.Series, longitudes: pl.Series) -> tuple[LatitudeEncoder, LongitudeEncoder]:
    north = LatitudeEncoder(latitudes.name, partner=longitudes.name)
    east = LongitudeEncoder(longitudes.name, partner=latitudes.name)
    is_known = ~are_unknown(north.read(latitudes), east.read(longitudes))
    known = pl.DataFrame([latitudes, longitudes]).filter(is_known)
    latitudes, longitudes = known.sort(known.columns)  # The sums would differ a little with the order of the rows.
    # As degrees, these would be in the Gulf of Guinea.
    is_radians = (np.abs(known.to_numpy()) <= [np.pi / 2, 2 * np.pi]).all()
    north = replace(north, degrees=180 / np.pi if is_radians else 1.0).fitted(latitudes)
    east = replace(east, degrees=north.degrees).fitted(longitudes)

    angles = north.read(latitudes), east.read(longitudes)
    points = positions(*angles)[~north.are_extreme(angles[0]) & ~east.are_extreme(angles[1])]
    axes = _local_axes(points.mean(axis=0))
    is_flat = np.quantile(np.linalg.norm(points - points.mean(axis=0), axis=1), 1 - TAIL_SHARE) < FLAT_RADIUS
    return north.placed(points, axes[:, :1]), east.placed(points, axes[:, 1 : 2 if is_flat else 3])


def _local_axes(position: np.ndarray) -> np.ndarray:
    """North, east and up, as columns."""
    x, y, z = position
    latitude, longitude = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    ends = positions(np.array([latitude + 90, 0, latitude]), np.array([longitude, longitude + 90, longitude]))
    return ends.T / EARTH_RADIUS
