"""Importing the libraries that only an extra installs."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str, feature: str = "This") -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{feature} needs {module}, which covey's {extra} extra installs. "
            f"In covey's checkout, run: pip install '.[{extra}]'"
        ) from error
