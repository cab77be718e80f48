"""The spaces in which rows are clustered: as given, scaled, whitened, and by direction."""

from typing import Literal, NamedTuple

import numpy as np

from covey.core.pca import principal_axes

MAX_FEATURES = 64
"""Wider rows are judged on this many principal components."""
TABLE_ROWS = 2000
MAX_WHITENED = 16
MIN_COSINE = 6
WIDE = 32
_UNLIKE_SCALES = 1.6, 10.0  # the ratio of spreads from which scaling is tried, for narrow and for wide rows
_CORRELATED = 12.0  # the ratio of variances along the main axes from which whitening is tried
_TEMPERING = 0.3  # so that the first few components of images or embeddings do not decide every neighbour

Kind = Literal["as given", "scaled", "whitened", "cosine", "weighted"]
DERIVED_KINDS = "whitened", "cosine"


class Projection(NamedTuple):
    """An affine map, after which rows may be given unit length."""

    centre: np.ndarray
    matrix: np.ndarray
    is_unit: bool = False

    def apply(self, X: np.ndarray) -> np.ndarray:
        rows = (X - self.centre) @ self.matrix
        if self.is_unit:
            rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        return rows


class View(NamedTuple):
    """The sample's rows in one space."""

    kind: Kind
    features: np.ndarray
    projection: Projection | None = None
    """From the rows that the view was derived from."""


def judged_rows(n_features: int) -> int:
    """How many rows are judged. Thin shapes and the classes of wide rows need more than a table's groups do."""
    return TABLE_ROWS if 3 < n_features <= 48 else 3 * TABLE_ROWS


def standardised(X: np.ndarray) -> np.ndarray:
    """Centred, with a greatest size of 1."""
    X = X - X.mean(axis=0)
    return X / np.abs(X).max()


def main_axes(centred: np.ndarray) -> np.ndarray:
    """The leading principal axes, but for those along which nothing varies."""
    axes = principal_axes(centred, min(MAX_FEATURES, *centred.shape))
    spreads = (centred @ axes.T).std(axis=0)
    return axes[spreads > 1e-6 * spreads[0]]


def views_of(X: np.ndarray) -> list[View]:
    """The views of these rows that differ enough to be worth a search. The rows are not all equal."""
    centre = X.mean(axis=0)
    size = np.abs(X - centre).max()
    spreads = ((X - centre) / size).std(axis=0)
    is_varied = np.ptp(X, axis=0) > 0
    is_wide = X.shape[1] > WIDE
    typical = np.median(spreads[is_varied]) if is_wide else spreads[is_varied].min()
    scales: dict[Kind, np.ndarray] = {"as given": is_varied / size}
    if spreads.max() > _UNLIKE_SCALES[is_wide] * typical:
        scales["scaled"] = is_varied / size / np.maximum(spreads, 1e-12)
    views = [_view(kind, X, Projection(centre, _on_axes(X - centre, each))) for kind, each in scales.items()]
    base = views[-1].projection
    assert base is not None
    for view in derived_views(views[-1].features):
        assert view.projection is not None
        projection = Projection(centre, base.matrix @ view.projection.matrix, view.projection.is_unit)
        views.append(view._replace(projection=projection))
    return views


def derived_views(X: np.ndarray) -> list[View]:
    """The whitened view and the cosine view, where they suit."""
    origin = X.mean(axis=0)
    centred = X - origin
    axes = main_axes(centred).T
    spreads = (centred @ axes).std(axis=0)
    views = []
    if len(spreads) <= WIDE and spreads[0] ** 2 > _CORRELATED * spreads[-1] ** 2:
        floored = np.sqrt(spreads**2 + 1e-3 * np.mean(spreads**2))
        views.append(_view("whitened", X, Projection(origin, (axes / floored)[:, :MAX_WHITENED])))
    if len(spreads) >= MIN_COSINE:
        tempered = (spreads + 0.05 * spreads[0]) ** (_TEMPERING * (len(spreads) > WIDE))
        views.append(_view("cosine", X, Projection(origin, axes / tempered, is_unit=True)))
    return views


def _on_axes(centred: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Few columns are kept apart, since the steps of counts and ratings show only in them."""
    return np.diag(scales) if len(scales) <= MAX_FEATURES else scales[:, None] * main_axes(centred * scales).T


def _view(kind: Kind, X: np.ndarray, projection: Projection) -> View:
    return View(kind, projection.apply(X), projection)
