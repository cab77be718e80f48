"""From JSON values and arrays back to a model. It builds only the types listed here, and trusts no size."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from covey.core.base import flaw_in, mark_as_loaded
from covey.storage.archive import damaged, shaped, too_new
from covey.storage.encoding import may_set
from covey.storage.records import estimator_class, make_generator, make_record, record_class

_NESTED = (list, dict)
_INTEGERS = {"int16": np.int16, "int32": np.int32, "int64": np.int64}
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "float": float,
    "decimal": Decimal,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
}
_FROM_ITEMS: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple,
    "set": set,
    "dict": dict,
    "range": lambda items: range(*items),
    "duration": lambda items: datetime.timedelta(*items),
    "frame": lambda items: pl.DataFrame([_of_type(item, pl.Series) for item in items]),
}


class Decoder:
    def __init__(self, arrays: list[np.ndarray]) -> None:
        self._unused = dict(enumerate(arrays))  # Each serves once, so that a small file cannot make many copies.

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) if isinstance(item, _NESTED) else item for item in value]
        if not isinstance(value, dict):
            return value
        match kind := value["type"]:
            case _ if kind in _FROM_TEXT:
                return _FROM_TEXT[kind](value["text"])
            case _ if kind in _FROM_ITEMS:
                return _FROM_ITEMS[kind](self._items(value))
            case "array":
                array = self._unused.pop(value["number"])
                dtype = np.dtype(_INTEGERS[value["dtype"]]) if "dtype" in value else array.dtype.newbyteorder("=")
                return array.astype(dtype, casting="safe")
            case "objects":
                return shaped(np.fromiter(self._items(value), object), value["shape"])
            case "scalar":
                if (dtype := np.dtype(value["dtype"])).kind not in "biufmM":
                    raise damaged("a number has an unknown type")
                return np.array(_of_type(self.decode(value["value"]), int | float)).astype(dtype)[()]
            case "sparse":
                matrix = sp.csr_array(tuple(self._items(value)), tuple(value["shape"]))
                matrix.check_format(full_check=True)
                return matrix
            case "series":
                cells = _of_type(self.decode(value["cells"]), list | np.ndarray)
                return pl.Series(value["name"], cells, _dtype(*value["dtype"]))
            case "random":
                return make_generator(self.decode(value["state"]))
            case "record":
                return self._record(value["class"], value["fields"])
            case "estimator":
                return self._estimator(value["class"], value["parameters"], value["attributes"])
        raise too_new(f"it holds a value of the type {kind!r:.40}")

    def _items(self, value: dict[str, Any]) -> list[Any]:
        return self.decode(_of_type(value["items"], list))

    def _named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.decode(value) if isinstance(value, _NESTED) else value for name, value in values.items()}

    def _record(self, name: str, fields: dict[str, Any]) -> Any:
        if (kind := record_class(name, set(fields))) is None:
            raise too_new(f"it holds an unknown kind of {name!r:.40}")
        record = make_record(kind, self._named(fields))
        if hasattr(record, "__post_init__"):  # a search checks its settings, on which its kernels rely
            record.__post_init__()
        return record

    def _estimator(self, name: str, parameters: dict[str, Any], attributes: dict[str, Any]) -> Any:
        if (kind := estimator_class(name)) is None:
            raise too_new(f"it holds the estimator {name!r:.40}")
        model = kind()
        if unknown := set(parameters) - set(vars(model)):  # A constructor stores its parameters, and nothing else.
            raise too_new(f"it gives {name} the parameter {min(unknown)!r:.40}")
        if not all(may_set(kind, attribute) for attribute in parameters | attributes):
            raise damaged(f"it would set what {name} never saves")
        vars(model).update(self._named(parameters | attributes))
        if flaw := flaw_in(model):
            raise damaged(f"{name}.{flaw.attribute} does not fit the rest")
        mark_as_loaded(model)
        return model


def _of_type(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise damaged(f"a {type(value).__name__} is out of place")
    return value


def _dtype(name: str, *arguments: Any) -> Any:
    kind = vars(pl.datatypes)[name]
    if not issubclass(kind, pl.DataType) or (kind.is_nested() and kind is not pl.List):
        raise damaged("a column has an unknown type")
    return pl.List(_dtype(*arguments[0])) if kind is pl.List else kind(*arguments)
