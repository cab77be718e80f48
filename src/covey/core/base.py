"""What every estimator builds on: checks of its fitted state, and undoing a fit that fails.

Kernels check no bounds, users assign attributes, and a model file's checksum can be made to match. So each estimator
states in `_check_state` what must hold, and predicting, saving and loading all ask it. The models of tables have too
many records to check field by field. None reaches a kernel unchecked, so `reporting_damage` only restates their errors.
"""

import functools
import numbers
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar, cast
from weakref import WeakSet

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from covey.core.rows import FLOATS

Method = TypeVar("Method", bound=Callable[..., Any])

_MAX_LEVELS = 2000  # a preparation builds a square matrix of them
_LOADED: WeakSet[Any] = WeakSet()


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


def is_count(value: Any, low: int = 1, high: float = 2**62) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and low <= int(value) <= high


def is_positive(value: Any, or_zero: bool = False) -> bool:
    """A finite number above zero."""
    return isinstance(value, numbers.Real) and 0 <= float(value) < np.inf and (or_zero or float(value) > 0)


class CheckedEstimator(BaseEstimator):
    _fitted_attribute: ClassVar[str]
    """The estimator counts as fitted once it has this."""
    n_features_in_: int

    def __getstate__(self) -> dict[str, Any]:
        """Without lazy labels, which refer to every row."""
        return {name: each for name, each in super().__getstate__().items() if not hasattr(each, "__dask_graph__")}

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


def all_or_nothing(method: Method) -> Method:
    """Put the estimator's attributes back if `method` raises. It must replace their values, and never edit them."""

    @functools.wraps(method)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        before = vars(self).copy()
        try:
            return method(self, *arguments, **keywords)
        except BaseException as error:
            if getattr(error, "fitted_estimator", None) is not self:
                self.__dict__ = before  # in one step, so that a second Ctrl-C cannot split it
            raise

    return cast(Method, guarded)


def interrupt_after_fitting(estimator: Any) -> KeyboardInterrupt:
    """The Ctrl-C to raise once the estimator holds a search's best so far. It undoes only the fits round this one."""
    interrupt = KeyboardInterrupt()
    vars(interrupt)["fitted_estimator"] = estimator
    return interrupt


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    _check_fitted: Callable[..., None]

    @all_or_nothing
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Call `fit`, and then `transform` the same rows."""
        return super().fit_transform(X, y, **fit_params)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Return a name for each column of `transform`: the class's in lower case, and the column's number."""
        self._check_fitted(thoroughly=True)
        return super().get_feature_names_out(input_features)


def check_preparation(attribute: str, preparation: Any) -> None:
    require(attribute, np.bincount(preparation.owners).max(initial=0) <= _MAX_LEVELS)


def mark_as_loaded(model: Any) -> None:
    _LOADED.add(model)


@contextmanager
def damage_as_value_error(model: Any) -> Iterator[None]:
    """A checksum can be made to match, so blame the file when a model that came from one fails in an odd way."""
    try:
        yield
    except (ValueError, OSError, MemoryError, ImportError, RuntimeError, Warning):
        raise
    except Exception as error:
        if model not in _LOADED:
            raise
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise ValueError(
            f"The saved model cannot be applied to these rows ({cause}). "
            "If its file was edited or is damaged, fit it again."
        ) from error


def reporting_damage(method: Method) -> Method:
    @functools.wraps(method)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        with damage_as_value_error(self):
            return method(self, *arguments, **keywords)

    return cast(Method, guarded)
