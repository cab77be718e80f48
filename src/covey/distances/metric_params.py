"""The options of a metric that scikit-learn or SciPy measures."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances

from covey.distances.metrics import BOOLEAN_METRICS, WHITENED_METRICS, whitening_of


def _array(name: str, values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, np.float64, order="C")
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"The metric's {name} must be finite numbers of shape {shape}, got shape {array.shape}.")
    return array


def _check_shapes(name: Any, options: dict[str, Any], n_features: int) -> None:
    """SciPy reads its arrays without a look at their sizes."""
    d = n_features
    shapes = {"w": (d,), "V": (d,) if name == "seuclidean" else (d, d), "VI": (d, d)}
    for key, shape in shapes.items():
        if isinstance(name, str) and options.get(key) is not None:
            _array(key, options[key], *shape)


def check_options(name: Any, options: dict[str, Any], n_features: int) -> None:
    """Raise unless `pairwise_distances` takes them."""
    _check_shapes(name, options, n_features)
    if options and isinstance(name, str):
        pair = np.eye(2, n_features, dtype=bool if name in BOOLEAN_METRICS else float)
        try:
            pairwise_distances(pair, pair[::-1], metric="correlation" if name == "pearson" else name, **options)
        except TypeError as error:
            raise ValueError(f"metric={name!r} does not take the options {sorted(options)}: {error}.") from None


def _scales(name: str, options: dict[str, Any], X: np.ndarray) -> dict[str, np.ndarray]:
    if name == "seuclidean":
        return {"V": whitening_of(X, name)[1] ** -2.0 if options.get("V") is None else np.array(options["V"], float)}
    if options.get("VI") is not None:
        return {"VI": np.array(options["VI"], float)}
    if options.get("V") is None:
        factors = whitening_of(X, name)[1:]
        return {"VI": factors @ factors.T}
    try:
        return {"VI": np.linalg.inv(options["V"])}
    except np.linalg.LinAlgError:
        raise ValueError("The metric's V is singular, but 'mahalanobis' needs an invertible covariance.") from None


def settled_options(name: Any, options: dict[str, Any], X: Any) -> dict[str, Any]:
    """Checked options for `pairwise_distances`, under which every block of these rows is measured alike.

    The whitened metrics get the scales of all finite rows unless they have their own, and a covariance V is inverted.
    """
    if name in WHITENED_METRICS:
        _check_shapes(name, options, X.shape[1])
        if not isinstance(X, np.ndarray):
            raise ValueError(f"metric={name!r} needs dense rows.")
        others = {key: value for key, value in options.items() if key not in ("V", "VI")}
        options = others | _scales(name, options, X[np.isfinite(X).all(axis=1)])
    check_options(name, options, X.shape[1])
    return options
