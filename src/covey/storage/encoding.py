"""From a model to JSON values and a list of arrays. `decoding` is the way back."""

import datetime
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from covey.core.base import flaw_in
from covey.storage.records import estimator_class, field_names, generator_state, saved_name
from covey.tables.frames import as_frame

_MANY_INTEGERS = 1000
LOCAL_SETTINGS = ("memory", "_metadata_request", "_batches")
"""Neither saved nor loaded. `memory` names a folder from which a refit would unpickle, and `_batches` holds rows."""


class Encoder:
    """`place` is the parameter or attribute in hand, which a refusal names."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode(self, value: Any, place: str) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return self._each(value, place)
        if kind is tuple:
            return {"type": "tuple", "items": self._each(value, place)}
        if isinstance(value, str | PurePath):
            return str(value)
        name = kind.__name__
        if estimator_class(name) is kind:
            return self._estimator(value, place)
        if record := saved_name(kind):
            values = {field: getattr(value, field) for field in field_names(kind) or ()}
            return {"type": "record", "class": record, "fields": self._named(values, place)}
        if encoded := self._numpy(value, place) or self._builtin(value, place) or self._table(value, place):
            return encoded
        if callable(value):
            raise ValueError(
                f"Cannot save the model: {place} is a function, and a model file holds no code. "
                "Use one of the named settings, or pickle the model."
            )
        raise ValueError(f"Cannot save the model: {place} is a {name}, which a model file cannot hold.")

    def _each(self, values: Iterable[Any], place: str) -> list[Any]:
        return [self.encode(value, place) for value in values]

    def _named(self, values: Mapping[str, Any], place: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{place}.{name}") for name, value in values.items()}

    def _estimator(self, model: Any, place: str) -> dict[str, Any]:
        if flaw := flaw_in(model):
            raise ValueError(f"Cannot save the model: {place}.{flaw.attribute} does not fit its other attributes.")
        parameters = {name: value for name, value in model.get_params(deep=False).items() if name not in LOCAL_SETTINGS}
        state = model.__getstate__()  # It leaves out what a pickle would, such as lazy labels.
        attributes = {name: state[name] for name in state if name not in parameters and may_set(type(model), name)}
        return {
            "type": "estimator",
            "class": type(model).__name__,
            "parameters": self._named(parameters, place),
            "attributes": self._named(attributes, place),
        }

    def _builtin(self, value: Any, place: str) -> dict[str, Any] | None:
        match value:
            case float() | Decimal():
                return {"type": "float" if isinstance(value, float) else "decimal", "text": str(value)}
            case tuple() if field_names(type(value)) is None:
                return self.encode(tuple(value), place)
            case set() | frozenset():
                return {"type": "set", "items": self._each(sorted(value, key=repr), place)}
            case Mapping():
                items = [self._each(pair, f"{place}[{pair[0]!r}]") for pair in value.items()]
                return {"type": "dict", "items": items}
            case range():
                return {"type": "range", "items": [value.start, value.stop, value.step]}
            case datetime.timedelta():
                return {"type": "duration", "items": [value.days, value.seconds, value.microseconds]}
            case datetime.datetime():
                return {"type": "datetime", "text": value.isoformat()}
            case datetime.date() | datetime.time():
                return {"type": "date" if isinstance(value, datetime.date) else "time", "text": value.isoformat()}
        return None

    def _numpy(self, value: Any, place: str) -> dict[str, Any] | None:
        match value:
            case np.ndarray() if value.dtype.kind in "OT":
                return {"type": "objects", "shape": list(value.shape), "items": self._each(value.flat, place)}
            case np.ndarray() if not (value.dtype.hasobject or np.ma.is_masked(value)):
                self.arrays.append(stored := _narrowed(np.asarray(value)))
                widening = {} if stored.dtype == value.dtype else {"dtype": value.dtype.name}
                return {"type": "array", "number": len(self.arrays) - 1, **widening}
            case np.generic() if value.dtype.kind in "biufmM":
                plain = value.astype({"f": float, "m": int, "M": int}.get(value.dtype.kind, value.dtype)).item()
                return {"type": "scalar", "dtype": value.dtype.name, "value": self.encode(plain, place)}
            case np.random.Generator() | np.random.RandomState():
                return {"type": "random", "state": self.encode(generator_state(value), place)}
        if type(value).__module__.partition(".")[0] == "torch":  # a tensor or a device
            return self.encode(value.numpy(force=True) if hasattr(value, "numpy") else str(value), place)
        if sp.issparse(value) and value.ndim == 2:
            rows = value.tocsr()
            parts = self._each([rows.data, rows.indices, rows.indptr], place)
            return {"type": "sparse", "shape": list(map(int, rows.shape)), "items": parts}
        return None

    def _table(self, value: Any, place: str) -> dict[str, Any] | None:
        if isinstance(value, pl.Series):
            is_plain = (value.dtype.is_integer() or value.dtype.is_float()) and not value.has_nulls()
            cells = self.encode(value.to_numpy() if is_plain else value.to_list(), place)
            return {"type": "series", "name": value.name, "dtype": _dtype(value.dtype, place), "cells": cells}
        if type(value).__module__.partition(".")[0] == "pandas" and hasattr(value, "ndim"):
            return self.encode(as_frame(value) if value.ndim == 2 else np.asarray(value), place)
        return {"type": "frame", "items": self._each(value, place)} if isinstance(value, pl.DataFrame) else None


def _narrowed(array: np.ndarray) -> np.ndarray:
    """Many integers, such as labels, in the fewest bytes that hold them."""
    if array.dtype.kind != "i" or array.size < _MANY_INTEGERS:
        return array
    return array.astype(np.min_scalar_type(min(int(array.min()), -1 - int(array.max()))), copy=False)


def may_set(kind: type, name: str) -> bool:
    """Whether an attribute is state, and would hide no method or property."""
    inherited = getattr(kind, name, None)
    return not (name.startswith("__") or name in LOCAL_SETTINGS or callable(inherited) or hasattr(inherited, "__get__"))


def _dtype(dtype: Any, place: str) -> list[Any]:
    """A Polars type's name, then its arguments."""
    match dtype:
        case pl.Datetime():
            return ["Datetime", dtype.time_unit, dtype.time_zone]
        case pl.Duration():
            return ["Duration", dtype.time_unit]
        case pl.Enum():
            return ["Enum", dtype.categories.to_list()]
        case pl.Decimal():
            return ["Decimal", dtype.precision, dtype.scale]
        case pl.List():
            return ["List", _dtype(dtype.inner, place)]
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        raise ValueError(f"Cannot save the model: {place} has a column of {dtype}, which a model file cannot hold.")
    return [dtype.base_type().__name__]
