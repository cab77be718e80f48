"""Guards for the models of tables, whose records are too many and too varied to check field by field.

None of those records reaches a kernel unchecked, so the worst that a damaged one can do is to raise.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from weakref import WeakSet

import numpy as np

from covey.core.state import require

Method = TypeVar("Method", bound=Callable[..., Any])

_MOST_LEVELS = 2000  # a preparation builds a square matrix of them
_LOADED: WeakSet[Any] = WeakSet()


def check_preparation(attribute: str, preparation: Any) -> None:
    require(attribute, np.bincount(preparation.owners).max(initial=0) <= _MOST_LEVELS)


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
