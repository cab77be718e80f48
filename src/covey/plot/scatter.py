"""The rows on a plane, seen from the side that best shows their segments, or as a UMAP if every side hides them."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import KDTree

from covey.core.pca import randomized_axes
from covey.plot.findings import Findings, findings_of, largest_labels, own_means
from covey.plot.places import draw_to_scale, map_points
from covey.plot.style import INK, PALETTE, literal, new_axes, segment_colour, shortened
from covey.segments.titles import column_titles, header_shortener
from covey.tables.columns.aggregates import group_means
from covey.tables.encoders import NumberEncoder

__all__ = ["segment_map"]

_WITHIN = 0.3  # Spread within segments only picks a direction where their means give none.
_MAX_BADGES = 40
_NEIGHBOURS = 14
_MIN_UMAP_ROWS = 200
_UMAP_EPOCHS = 200
_MIN_GAIN = 0.2  # in the share of neighbours in a row's own segment: less is not worth the axes' meaning


class View(NamedTuple):
    points: np.ndarray
    titles: list[str]
    """Of the two axes."""
    kept: float | None
    """The share of the rows' variance that a projection keeps; None for the features themselves, or a UMAP."""
    is_umap: bool = False
    is_map: bool = False
    """Whether the points are longitudes and latitudes, which some rows may lack."""

    @classmethod
    def of_map(cls, points: np.ndarray) -> "View":
        return cls(points, ["", ""], None, is_map=True)


def view_of(findings: Findings) -> View:
    if pair := findings.preparation.only_place:
        return View.of_map(map_points(findings, pair))
    features = findings.features
    shorten = header_shortener(findings.preparation.names)
    names = [shortened(shorten(name), 60) for name in findings.feature_names[:2]]
    if features.shape[1] == 1:
        scatter = np.random.default_rng(0).random(len(features))
        return View(np.c_[features, scatter], [names[0], "spread at random"], None)
    if features.shape[1] == 2 or len(features) == 1:
        return View(features[:, :2], names[:2], None)
    offsets = features / (np.abs(features).max() or 1)
    offsets -= offsets.mean(axis=0)
    offsets /= np.abs(offsets).max() or 1
    labels = findings.labels[findings.places]
    means = own_means(offsets, labels)
    directions = randomized_axes(means + _WITHIN * (offsets - means), 2)[0]
    points = offsets @ directions.T
    if (unfolded := _unfolded(offsets, labels, points)) is not None:
        return View(unfolded, ["UMAP 1", "UMAP 2"], None, is_umap=True)
    total = np.square(offsets).sum()
    is_text = not findings.is_raw and findings.model.space_.vocabulary is not None
    titles = ["" if is_text else _title(direction, findings) for direction in directions]
    return View(points, titles, float(np.square(points).sum() / total) if total else 1.0)


def _unfolded(features: np.ndarray, labels: np.ndarray, plane: np.ndarray) -> np.ndarray | None:
    """A UMAP of the rows, if it keeps the segments apart much better than the plane. It never sees the labels."""
    if np.count_nonzero(labels >= 0) < _MIN_UMAP_ROWS or (needed := _purity(plane, labels) + _MIN_GAIN) > 1:
        return None
    from covey.umap.estimator import UMAP

    points = UMAP(_NEIGHBOURS + 1, n_epochs=_UMAP_EPOCHS, random_state=0).fit(features).embedding_.astype(np.float64)
    return points if _purity(points, labels) >= needed else None


def _purity(points: np.ndarray, labels: np.ndarray) -> float:
    """The share of a row's neighbours in a picture that are in its own segment."""
    rows = np.flatnonzero(labels >= 0)
    neighbours = KDTree(points).query(points[rows], _NEIGHBOURS + 1)[1][:, 1:]
    return float(np.mean(labels[neighbours] == labels[rows, None]))


def _title(direction: np.ndarray, findings: Findings) -> str:
    """The features that change most along a direction."""
    preparation = findings.preparation
    sizes = np.abs(direction)
    parts = []
    numbers = {encoder.name: encoder for encoder in preparation.numbers.values()}
    titles = dict(zip(preparation.names, column_titles(preparation.names), strict=True))
    levels = {
        name: name.replace(encoder.name, titles[encoder.name], 1)
        for encoder in preparation.encoders
        for name in encoder.feature_names
        if name not in numbers
    }
    for place in np.argsort(-sizes)[: min(2, np.count_nonzero(sizes > sizes.max() / 2))]:
        name = findings.feature_names[place]
        rises = bool(direction[place] > 0)
        if name in levels:
            parts.append(f"{('less', 'more')[rises]} often {shortened(levels[name], 34)}")
        else:
            words = numbers.get(name, NumberEncoder).directions
            parts.append(f"{words[rises]} {shortened(titles.get(name, name), 34)}")
    return f"{', '.join(parts)}  →"


def grouped(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A dot for every few neighbours with the same label, so that no row can be read off the picture."""
    names = np.unique(labels)
    dots = [group_means(points[labels == name]) for name in names]
    return np.concatenate(dots), np.repeat(names, [len(each) for each in dots])


def draw_map(findings: Findings, view: View, shows_rows: bool) -> Figure:
    # A few far rows would squeeze the rest into a corner. A map drops them, as its edge would misplace them.
    low, high = np.nanquantile(view.points, [0.005, 0.995], axis=0)
    points = view.points.clip(low - (high - low), high + (high - low))
    is_drawn = (points == view.points).all(axis=1) | (not view.is_map)
    points = points[is_drawn]
    rows = findings.places[is_drawn]
    labels = findings.labels[rows]
    crosses = points[np.isin(rows, findings.outliers) & (labels >= 0) & shows_rows]
    if not shows_rows:
        points, labels = grouped(points, labels)
    has_units = findings.is_raw and view.kept is None and not view.is_umap
    has_units &= set(findings.feature_names) == {*findings.preparation.names}
    has_units &= findings.method.takes == "numbers" and getattr(findings.model, "metric", None) != "cosine"
    has_units |= view.is_map
    figure, axes = new_axes(7.2, 5.0, (0.95, 0.6, 0.1, 0.25) if has_units else (0.35, 0.35, 0.05, 0.05))
    axes.set(xlabel=literal(view.titles[0], 90), ylabel=literal(view.titles[1], 90))
    if not has_units:
        axes.set_xticks([])
    if not has_units or len(findings.feature_names) == 1:
        axes.set_yticks([])

    size = np.interp(len(points), [100, 3000], [7, 3.6])
    alpha = np.interp(len(points), [100, 3000], [0.8, 0.5])
    shades = np.where(labels < 0, -1, labels % len(PALETTE))
    for shade in np.unique(shades):
        x, y = points[shades == shade].T
        axes.plot(x, y, "o", markersize=size, markeredgewidth=0, color=segment_colour(shade), alpha=alpha)
    axes.plot(*crosses.T, "x", markersize=size + 2, markeredgewidth=1, color=INK, alpha=0.7)
    numbers = largest_labels(labels, _MAX_BADGES)
    for number in reversed(numbers):
        own = points[labels == number]
        x, y = own[np.abs(own - np.median(own, axis=0)).sum(axis=1).argmin()]  # The middle of a ring is not in it.
        disc = {"boxstyle": "circle,pad=0.3", "facecolor": segment_colour(number), "edgecolor": "white"}
        style: dict[str, Any] = {"size": 11 if len(numbers) <= 12 else 7, "weight": "bold", "color": "white"}
        axes.text(x, y, str(number), ha="center", va="center_baseline", bbox=disc, **style)
    if view.is_map:
        draw_to_scale(axes)
    return figure


def segment_map(model: Any, X: Any) -> Figure:
    """Draw about 3,000 rows on a plane, coloured by segment. Noise is grey, and a Segmenter's outliers are crossed.

    More than two features are projected onto the plane in which the segments' means lie farthest apart. If that mixes
    segments which a UMAP keeps apart, the UMAP is drawn. Rows that are grouped by place are drawn on a map, to scale.

    Parameters
    ----------
    model : Segmenter or clusterer
    X : table or array
        The rows that it was fitted on.

    Returns
    -------
    matplotlib.figure.Figure
    """
    findings = findings_of(model, X, explained=False)
    return draw_map(findings, view_of(findings), shows_rows=True)
