"""Warnings that point at the caller's line."""

import inspect
import warnings

_OWN_PACKAGES = ("covey", "sklearn")  # scikit-learn's mixins call `fit` for the user


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _OWN_PACKAGES:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
