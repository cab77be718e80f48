"""Whether a fitted estimator's attributes fit each other.

Kernels check no bounds, users assign attributes, and a model file's checksum can be made to match. So each estimator
states in `_check_state` what must hold, and predicting, saving and loading all ask it.
"""

import numbers
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from covey.core.rows import FLOATS


class UnsoundModel(ValueError):
    def __init__(self, attribute: str, detail: str = "") -> None:
        super().__init__(attribute, detail)
        self.attribute = attribute
        self.detail = detail

    def __str__(self) -> str:
        return f"The model's {self.attribute} {self.detail or 'does not fit its other attributes; fit it again'}."


def require(attribute: str, is_sound: Any) -> None:
    if not is_sound:
        raise UnsoundModel(attribute)


def is_array(value: Any, kinds: str, *shape: int | None) -> bool:
    """None in the shape stands for any length but zero."""
    if not (type(value) in (np.ndarray, np.memmap) and value.dtype.kind in kinds and value.ndim == len(shape)):
        return False
    if value.dtype.kind == "f" and value.dtype not in FLOATS:  # no kernel takes it
        return False
    return all(size > 0 if wanted is None else size == wanted for size, wanted in zip(value.shape, shape, strict=True))


def is_finite_array(value: Any, *shape: int | None) -> bool:
    return is_array(value, "f", *shape) and bool(np.isfinite(value).all())


def are_within(values: np.ndarray, low: int, high: Any) -> bool:
    return bool(((values >= low) & (values < high)).all())


def is_count(value: Any, least: int = 1, most: float = 2**62) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and least <= int(value) <= most


def is_positive(value: Any, or_zero: bool = False) -> bool:
    """A finite number above zero."""
    return isinstance(value, numbers.Real) and 0 <= float(value) < np.inf and (or_zero or float(value) > 0)


class CheckedEstimator(BaseEstimator):
    _fitted_attribute: ClassVar[str]
    """The estimator counts as fitted once it has this."""
    n_features_in_: int

    def _check_state(self) -> None:
        """Raise `UnsoundModel` unless the attributes fit. Each prediction calls it, so it reads no stored rows."""

    def _check_contents(self) -> None:
        """As `_check_state`, for what takes longer. Saving and loading call it, and so does building a kd-tree."""

    def _check_fitted(self, thoroughly: bool = False) -> None:
        state = vars(self)
        if self._fitted_attribute not in state:
            check_is_fitted(self, self._fitted_attribute)
        require("n_features_in_", is_count(state.get("n_features_in_", 1)))
        if "feature_names_in_" in state:
            require("feature_names_in_", is_array(np.asarray(state["feature_names_in_"]), "OU", None))
        try:
            self._check_state()
            if thoroughly:
                self._check_contents()
        except UnsoundModel:
            raise
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise UnsoundModel("state", f"is not that of a fit: {str(error).rstrip('.')}") from error


def flaw_in(model: Any) -> UnsoundModel | None:
    """For saving and loading. A model that is not fitted has none."""
    if isinstance(model, CheckedEstimator) and model._fitted_attribute in vars(model):
        try:
            model._check_fitted(thoroughly=True)
        except UnsoundModel as flaw:
            return flaw
    return None
