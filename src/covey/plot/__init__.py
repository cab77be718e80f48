"""Pictures of results, drawn with Matplotlib. Every name in the `__all__` of a module here is public."""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any

_MODULES = [import_module(f"{__name__}.{found.name}") for found in iter_modules(__path__)]
_PLOTS = {name: getattr(module, name) for module in _MODULES for name in getattr(module, "__all__", ())}
globals().update(_PLOTS)
__all__ = sorted(_PLOTS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
