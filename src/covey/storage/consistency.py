"""Whether an estimator's arrays fit each other. Kernels check no bounds, and a checksum can be made to match.

An estimator that checks its own state before each kernel, as `GaussianMixture` does, needs nothing here.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Findings = Iterator[tuple[str, bool]]
"""An attribute's name, and whether it is sound. A check may rely on those before it."""
_MOST_LEVELS = 2000  # The preparation builds a square matrix of them.


def inconsistency(model: Any) -> str | None:
    """The first attribute that is not sound."""
    if "n_features_in_" not in vars(model):
        return None
    checks = (_CHECKS[kind.__name__] for kind in type(model).__mro__ if kind.__name__ in _CHECKS)
    findings = next(checks, lambda model: iter(()))(model)
    return next((name for name, is_sound in findings if not is_sound), None)


def _is_array(value: Any, kinds: str, *shape: int | None) -> bool:
    """None in the shape stands for any length but zero."""
    if not (isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.ndim == len(shape)):
        return False
    return all(size > 0 if wanted is None else size == wanted for size, wanted in zip(value.shape, shape, strict=True))


def _are_within(numbers: np.ndarray, low: int, high: Any) -> bool:
    return bool(((numbers >= low) & (numbers < high)).all())


def _centres(model: Any) -> Findings:
    if "cluster_centers_" in vars(model):
        yield "cluster_centers_", _is_array(np.asarray(model.cluster_centers_), "fiu", None, model.n_features_in_)


def _prototypes(model: Any) -> Findings:
    if "encoded_centers_" in vars(model):
        yield "n_clusters_", model.n_clusters_ > 0
        yield "encoded_centers_", _is_array(model.encoded_centers_, "f", model.n_clusters_, model.n_features_in_)
        yield "is_categorical_", _is_array(model.is_categorical_, "b", model.n_features_in_)
        yield "categories_", len(model.categories_) == model.is_categorical_.sum()


def _are_prepared(points: Any, fitted: Any, n_features: int) -> bool:
    """Whether the points have the width that this fitted metric gives to new rows."""
    if fitted.columns is not None:
        return fitted.metric.name == "gower" and _is_array(points, "f", None, len(fitted.columns.is_categorical))
    width = n_features + (fitted.metric.name in ("cosine", "pearson"))
    return _is_array(points, "f", None, width) and bool(np.isfinite(points).all())


def _medoids(model: Any) -> Findings:
    if vars(model).get("_metric") is not None and "_medoids" in vars(model):
        yield "_medoids", _are_prepared(model._medoids, model._metric, model.n_features_in_)


def _tree(model: Any) -> Findings:
    if "linkage_matrix_" not in vars(model):
        return
    merges, n = model.linkage_matrix_, len(model.labels_)
    yield "linkage_matrix_", _is_array(merges, "f", n - 1, 4)
    children = merges[:, :2]
    yield "linkage_matrix_", _are_within(children, 0, n + np.arange(n - 1)[:, None])
    yield "linkage_matrix_", bool((np.sort(children, axis=None) == np.arange(2 * n - 2)).all())
    if model.rows_ is not None:
        yield "rows_", _are_prepared(model.rows_, model.metric_, model.n_features_in_) and len(model.rows_) == n


def _are_rows(points: Any, ruler: Any) -> bool:
    """Whether a kd-tree can be built on them, if this ruler builds one."""
    return not ruler.is_normed or bool(np.isfinite(points).all())


def _dbscan(model: Any) -> Findings:
    if "components_" in vars(model):
        yield "components_", _are_rows(model.components_, model._ruler)


def _hdbscan(model: Any) -> Findings:
    if "spanning_tree_" in vars(model):
        n = int(np.count_nonzero(model.labels_ >= -1))
        ends, weights = model.spanning_tree_
        yield "spanning_tree_", _is_array(weights, "f", n - 1)
        yield "spanning_tree_", _is_array(ends, "i", n - 1, 2) and _are_within(ends, 0, n)
        yield "_min_samples", 1 <= model._min_samples <= n
        yield "_points", _are_rows(model._points, model._ruler)


def _grid(model: Any) -> Findings:
    if "_cells" in vars(model):
        places, labels = model._cells
        yield "_cells", _are_within(labels, 0, len(labels)) and bool(np.isfinite(places).all())


def _preparation(model: Any) -> Findings:
    for name, part in vars(model).items():
        if name in ("space_", "preparation_"):
            yield name, all(len(shares) <= _MOST_LEVELS for shares in getattr(part, "preparation", part).shares)


_CHECKS: dict[str, Callable[[Any], Findings]] = {
    "CentreClusterer": _centres,
    "_PrototypeClusterer": _prototypes,
    "KMedoids": _medoids,
    "TreeClusterer": _tree,
    "DBSCAN": _dbscan,
    "HDBSCAN": _hdbscan,
    "GridClustering": _grid,
    "Segmenter": _preparation,
    "TableClassifier": _preparation,
}
"""By class name, so that loading imports only what the file holds. An estimator's nearest class applies."""
