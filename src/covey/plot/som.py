"""A self-organising map's U-matrix, hits and component planes, with each unit drawn in its true shape."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from covey.plot.style import HIGH, INK, LOW, MUTED, literal, segment_colour, segment_colours
from covey.som.grid import Grid

if TYPE_CHECKING:
    from covey.som.estimator import SelfOrganizingMap

__all__ = ["component_planes", "hit_map", "u_matrix"]

MAX_PLANES = 64
_MAX_BADGES = 40
_PLANES_ACROSS = 4
_MARGIN = 0.1
_HEIGHTS = LinearSegmentedColormap.from_list("heights", ["#f7f9fb", "#4d5a6b"])
_VALUES = LinearSegmentedColormap.from_list("values", [LOW, "#f7f7f5", HIGH])


def _grid_of(som: "SelfOrganizingMap") -> Grid:
    check_is_fitted(som, "grid_", msg="This plot needs a fitted SelfOrganizingMap, such as a Segmenter's estimator_.")
    return som.grid_


def _cells(grid: Grid, sizes: Any = 1.0) -> np.ndarray:
    """Each unit's corners. At size 1 they tile the map."""
    n_corners = 6 if grid.is_hexagonal else 4
    angles = (2 * np.arange(n_corners) + 1) * np.pi / n_corners
    corners = np.c_[np.cos(angles), np.sin(angles)] / (2 * math.cos(np.pi / n_corners))
    return grid.positions()[:, None] + np.reshape(sizes, (-1, 1, 1)) * corners


def _figure(grid: Grid, n_panels: int, width: float, bar_room: float, title_room: float) -> tuple[Figure, list[Axes]]:
    """Sizes are in inches. A layout engine would take longer than the drawing."""
    n_across = min(n_panels, _PLANES_ACROSS)
    n_down, (left, top), (right, bottom) = -(-n_panels // n_across), *np.quantile(_cells(grid), [0, 1], axis=(0, 1))
    inner_width = width - bar_room - 2 * _MARGIN
    inner_height = inner_width * min(max((bottom - top) / (right - left), 0.3), 1.3)
    height = inner_height + title_room + 2 * _MARGIN
    figure = Figure(figsize=(width * n_across, height * n_down))
    panels = []
    for place in range(n_panels):
        down, across = divmod(place, n_across)
        corner = across * width + _MARGIN, (n_down - 1 - down) * height + _MARGIN
        axes = figure.add_axes(tuple(np.divide([corner, (inner_width, inner_height)], figure.get_size_inches()).flat))
        axes.set(aspect=1, xlim=(left - 0.1, right + 0.1), ylim=(bottom + 0.1, top - 0.1), xticks=[], yticks=[])
        axes.set_axis_off()
        panels.append(axes)
    return figure, panels


def _shade(axes: Axes, grid: Grid, values: np.ndarray, colours: LinearSegmentedColormap, label: str = "") -> None:
    cells = PolyCollection(list(_cells(grid)), array=values, cmap=colours, edgecolors="face", linewidths=0.2)
    axes.add_collection(cells)
    box = axes.get_position(original=True)
    place = axes.figure.add_axes((box.x1 + 0.03 * box.width, box.y0, 0.04 * box.width, box.height))
    bar = axes.figure.colorbar(cells, cax=place, ticks=MaxNLocator(4))
    bar.set_label(label, color=MUTED)
    bar.ax.set_frame_on(False)
    bar.ax.tick_params(length=0, labelcolor=MUTED, labelsize="small")


def _clusters_of(som: "SelfOrganizingMap", clusters: Any) -> np.ndarray | None:
    if clusters is None:
        return None if som.n_clusters is None else som.unit_labels_
    if np.shape(clusters) != som.unit_labels_.shape:
        raise ValueError(f"clusters has shape {np.shape(clusters)}, but the map has {len(som.unit_labels_)} units.")
    return np.asarray(clusters, np.intp)


def _outline(axes: Axes, grid: Grid, clusters: np.ndarray, width: float) -> None:
    """Draw each edge that two clusters share."""
    pairs = grid._replace(topology="plane").neighbour_pairs()
    one, other = grid.positions(pairs[:, clusters[pairs[0]] != clusters[pairs[1]]])
    along = (other - one)[:, ::-1] * [1, -1] * (0.5 / math.sqrt(3) if grid.is_hexagonal else 0.5)
    edges = np.stack([(one + other) / 2 - along, (one + other) / 2 + along], axis=1)
    axes.add_collection(LineCollection(list(edges), colors=INK, linewidths=width, capstyle="round"))


def _number(axes: Axes, grid: Grid, clusters: np.ndarray) -> None:
    """Put each cluster's number on the most central of its units."""
    numbers = np.unique(clusters[clusters >= 0])
    for number in numbers.tolist() if len(numbers) <= _MAX_BADGES else []:
        places = grid.positions(np.flatnonzero(clusters == number))
        across, down = places[np.square(places - np.median(places, axis=0)).sum(axis=1).argmin()]
        badge = {"boxstyle": "circle", "facecolor": segment_colour(number), "edgecolor": "white"}
        axes.text(across, down, str(number), color="white", weight="bold", ha="center", va="center", bbox=badge)


def u_matrix(som: "SelfOrganizingMap", clusters: Any = None) -> Figure:
    """Shade each unit by its mean distance to its neighbours: pale valleys are groups, and dark ridges the gaps.

    Parameters
    ----------
    som : SelfOrganizingMap
    clusters : array-like of shape (n_units,), default=None
        A number for each unit, by which the map is outlined. None takes its own clusters, if it has them.

    Returns
    -------
    matplotlib.figure.Figure
    """
    grid = _grid_of(som)
    figure, (axes,) = _figure(grid, 1, 6.5, 1.2, 0.15)
    _shade(axes, grid, som.u_matrix().ravel(), _HEIGHTS, "distance to neighbours")
    if (clusters := _clusters_of(som, clusters)) is not None:
        _outline(axes, grid, clusters, 1.4)
        _number(axes, grid, clusters)
    return figure


def hit_map(som: "SelfOrganizingMap", X: Any = None, clusters: Any = None) -> Figure:
    """Fill each unit in proportion to the rows that it wins, in the colour of its cluster.

    Parameters
    ----------
    som : SelfOrganizingMap
    X : array-like or data frame of shape (n_samples, n_features), default=None
        The rows to count. None takes those that the map was trained on.
    clusters : array-like of shape (n_units,), default=None
        As in `u_matrix`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    grid = _grid_of(som)
    clusters = _clusters_of(som, clusters)
    hits = som.hits_ if X is None else np.bincount(som.winners(X), minlength=grid.size)
    figure, (axes,) = _figure(grid, 1, 5.5, 0, 0.25)
    colours = to_rgba_array(segment_colours(np.zeros(grid.size, int) if clusters is None else clusters))
    axes.add_collection(PolyCollection(list(_cells(grid)), facecolors=colours, alpha=0.1, edgecolors="white"))
    axes.add_collection(
        PolyCollection(list(_cells(grid, np.sqrt(hits / hits.max()))), facecolors=colours, linewidths=0)
    )
    axes.set_title(f"A full cell holds {hits.max():,.7g} row{'s' * int(hits.max() != 1)}", color=MUTED, size="medium")
    if clusters is not None:
        _outline(axes, grid, clusters, 1.0)
        _number(axes, grid, clusters)
    return figure


def component_planes(
    som: "SelfOrganizingMap", features: Any = None, names: Sequence[str] | None = None, clusters: Any = None
) -> Figure:
    """Draw the map once for each feature, shaded by that feature's value in each unit.

    Parameters
    ----------
    som : SelfOrganizingMap
    features : list of names or positions, default=None
        Which to draw, up to 64. None takes them all.
    names : list of str, default=None
        A name for every feature. None takes those of the frame that the map was trained on.
    clusters : array-like of shape (n_units,), default=None
        As in `u_matrix`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    grid = _grid_of(som)
    clusters = _clusters_of(som, clusters)
    d = som.n_features_in_
    titles = list(getattr(som, "feature_names_in_", (f"feature {at}" for at in range(d))) if names is None else names)
    if len(titles) != d:
        raise ValueError(f"There are {len(titles)} names, but the map has {d} features.")
    features = range(d) if features is None else [features] if np.isscalar(features) else list(features)
    if unknown := [feature for feature in features if feature not in titles and feature not in range(d)]:
        raise ValueError(f"The map has no feature {unknown[0]!r}.")
    if not 0 < len(features) <= MAX_PLANES:
        raise ValueError(f"From 1 to {MAX_PLANES} planes can be drawn, not {len(features):,}. Choose some features.")
    figure, panels = _figure(grid, len(features), 2.7, 0.65, 0.3)
    for axes, feature in zip(panels, features, strict=True):
        place = titles.index(feature) if isinstance(feature, str) else int(feature)
        _shade(axes, grid, np.reshape(som.codebook_, (grid.size, -1))[:, place], _VALUES)
        axes.set_title(literal(titles[place], 26), color=INK, size="medium", y=1)
        if clusters is not None:
            _outline(axes, grid, clusters, 0.6)
    return figure
