"""Search structures that `predict` builds once and keeps, outside the model, so that none is saved or pickled."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Built = TypeVar("Built")

_KEPT: WeakKeyDictionary[Any, tuple[tuple[Any, ...], Any]] = WeakKeyDictionary()


def kept(model: Any, build: Callable[[], Built], *sources: Any) -> Built:
    """What `build` gave last time, unless one of its `sources` has been replaced. It must not refer to the model."""
    entry = _KEPT.get(model)
    if entry is None or not all(map(operator.is_, entry[0], sources)):
        entry = _KEPT[model] = sources, build()
    return entry[1]
