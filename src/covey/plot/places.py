"""Places on a map, drawn to scale."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar  # type: ignore[import-untyped]

from covey.plot.findings import Findings
from covey.plot.style import INK, RULE
from covey.tables.encoders.place import EARTH_RADIUS, LatitudeEncoder, LongitudeEncoder

KM_A_DEGREE = math.radians(EARTH_RADIUS)
_MAX_PARALLEL = 80  # At the pole, a degree of longitude has no width.
_VARYING_SCALE = 10  # degrees of latitude, over which the scale from east to west changes visibly


def map_points(findings: Findings, pair: tuple[int, int]) -> np.ndarray:
    """The pictured rows' longitudes and latitudes, or NaN. The map's edge is the widest gap between longitudes."""
    latitudes, longitudes = findings.read(findings.places)[:, pair].T
    known = np.sort(longitudes[~np.isnan(longitudes)] % 360)
    west = known[np.diff(known, prepend=known[-1] - 360).argmax()] if len(known) else 0
    return np.c_[np.where(longitudes % 360 < west, 360, 0) + longitudes % 360, latitudes]


def draw_to_scale(axes: Axes) -> None:
    """Give a plot of longitude and latitude a grid, a scale bar, and true proportions along its middle parallel."""
    south, north = axes.get_ylim()
    middle = float(np.clip((south + north) / 2, -_MAX_PARALLEL, _MAX_PARALLEL))
    narrowing = math.cos(math.radians(middle))
    axes.set_aspect(1 / narrowing, adjustable="datalim")
    axes.apply_aspect()
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 3, 5, 6, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 3, 5, 6, 10]))
    axes.xaxis.set_major_formatter(lambda angle, _: LongitudeEncoder("").show(round(angle % 360, 6), 7))
    axes.yaxis.set_major_formatter(
        lambda angle, _: LatitudeEncoder("").show(round(angle, 6), 7) * (abs(float(angle)) <= 90)
    )
    axes.grid(color=RULE, linewidth=0.5)

    room = np.ptp(axes.get_xlim()) * narrowing * KM_A_DEGREE / 4
    decade = 10 ** math.floor(math.log10(room))
    length = max(step * decade for step in (1, 2, 5) if step == 1 or step * decade <= room)
    label = f"{length:,g} km" + f" at {LatitudeEncoder('').show(round(middle))}" * bool(north - south > _VARYING_SCALE)
    width = length / KM_A_DEGREE / narrowing
    axes.add_artist(AnchoredSizeBar(axes.transData, width, label, "lower left", 0.5, frameon=False, color=INK, sep=4))
