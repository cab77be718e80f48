"""Which classes a file may name: covey's exported estimators, and its own named tuples and dataclasses.

A file gives a class's bare name and its fields, so classes can move between modules and gain fields that have defaults.
"""

import dataclasses
import functools
import re
from collections.abc import Collection
from importlib import import_module
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

import covey

_CLASS = re.compile(rb"^class (\w+)", re.MULTILINE)
_ABOVE_STORAGE = ("cli", "plot", "report")


def estimator_class(name: str) -> type | None:
    found = getattr(covey, name) if name in covey.__all__ else None
    return found if isinstance(found, type) and issubclass(found, BaseEstimator) else None


def field_names(kind: Any) -> tuple[str, ...] | None:
    """None unless it is a named tuple or a dataclass."""
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return getattr(kind, "_fields", None)


def _defaults(kind: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(kind):
        return kind._field_defaults
    fields, absent = dataclasses.fields(kind), dataclasses.MISSING
    made = {field.name: field.default_factory() for field in fields if callable(field.default_factory)}
    return {field.name: field.default for field in fields if field.default is not absent} | made


@functools.cache
def _modules_by_class() -> dict[str, list[str]]:
    """Reading the sources takes milliseconds, where importing them all would take a second."""
    root, modules = Path(covey.__file__).parent, dict[str, list[str]]()
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        if parts[0] not in _ABOVE_STORAGE:
            for name in _CLASS.findall(path.read_bytes()):
                modules.setdefault(name.decode(), []).append(".".join(("covey", *parts)))
    return modules


@functools.lru_cache(256)
def record_class(name: str, fields: Collection[str]) -> type | None:
    """Of the records with this name, the smallest that can be made from these fields."""
    fitting = []
    for module in _modules_by_class().get(name, []):
        kind = getattr(import_module(module), name)
        known = field_names(kind)
        if known is not None and set(known) - set(_defaults(kind)) <= set(fields) <= set(known):
            fitting.append((len(known), module, kind))
    return min(fitting)[2] if fitting else None


def make_record(kind: Any, values: dict[str, Any]) -> Any:
    """Set the fields, and run none of the class's code."""
    values = _defaults(kind) | values
    if not dataclasses.is_dataclass(kind):
        return kind(**values)
    record = object.__new__(kind)  # type: ignore[arg-type]
    for name, value in values.items():
        object.__setattr__(record, name, value)
    return record
