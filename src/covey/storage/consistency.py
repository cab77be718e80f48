"""Whether a loaded estimator's arrays fit each other. Kernels check no bounds, and a checksum can be made to match."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Findings = Iterator[tuple[str, bool]]
"""An attribute's name, and whether it is sound. A check may rely on those before it."""


def inconsistency(model: Any) -> str | None:
    """The first attribute that is not sound."""
    for marker, check in _CHECKS.items():
        if marker in vars(model):
            for name, is_sound in check(model):
                if not is_sound:
                    return name
    return None


def _is_array(value: Any, kinds: str, *shape: int | None) -> bool:
    """None in the shape stands for any length but zero."""
    if not (isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.ndim == len(shape)):
        return False
    return all(size > 0 if wanted is None else size == wanted for size, wanted in zip(value.shape, shape, strict=True))


def _centres(model: Any) -> Findings:
    centres = model.cluster_centers_
    if "encoded_centers_" not in vars(model) and centres is not None:
        yield "cluster_centers_", _is_array(centres, "fiu", None, model.n_features_in_)


def _prototypes(model: Any) -> Findings:
    yield "encoded_centers_", _is_array(model.encoded_centers_, "f", model.n_clusters_, model.n_features_in_)
    yield "n_clusters_", model.n_clusters_ > 0
    yield "is_categorical_", _is_array(model.is_categorical_, "b", model.n_features_in_)
    yield "categories_", len(model.categories_) == model.is_categorical_.sum()


_CHECKS: dict[str, Callable[[Any], Findings]] = {"cluster_centers_": _centres, "encoded_centers_": _prototypes}
"""A check applies to every estimator that has the attribute."""
