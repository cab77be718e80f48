"""The cache of compiled kernels, in place of Numba's: what an entry depends on, and how it is loaded.

Numba's own cache sees changes to the kernel's file only, and writes its index before the code that it points to.
This one uses Numba's internals to pack and unpack code. If they differ, the kernel is compiled again.
"""

import pickle
import sys
import sysconfig
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, runtime, serialize

from covey.jit import cache_files
from covey.jit.ahead import on_cache_miss
from covey.jit.deadline import clock, discount_compiling
from covey.jit.dependencies import source_digests
from covey.jit.first_run import announce_compiling

_SETTINGS_THAT_CHANGE_CODE = (
    "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT",
    "DISABLE_INTEL_SVML",
    "FULL_TRACEBACKS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)


def _settings() -> list[str]:
    numba.config.reload_config()  # as the compiler does
    return [repr(getattr(numba.config, name, None)) for name in _SETTINGS_THAT_CHANGE_CODE]


_FIRST_SETTINGS = _settings()
_VERSIONS = (
    sys.implementation.cache_tag,
    sysconfig.get_config_var("EXT_SUFFIX"),
    numba.__version__,
    llvmlite.__version__,
    np.__version__,
)


def _describe(kind: Any) -> Any:
    """A Numba type's name leaves out the fields of a named tuple, whose class the kernel need not import."""
    if not isinstance(kind, tuple | numba.types.BaseTuple):
        return str(kind)
    return [str(kind), getattr(kind, "fields", None), *map(_describe, kind)]


class KernelCache(getattr(caching, "NullCache", object)):  # type: ignore[misc]
    """What a Numba dispatcher asks before it compiles, and tells afterwards."""

    def __init__(self, function: Callable[..., Any], policy_module: str, skips_refresh: bool) -> None:
        self._function = function
        self._policy_module = policy_module
        self._skips_refresh = skips_refresh
        self._began = 0.0

    def _entry(self, signature: Any, context: Any) -> cache_files.Entry:
        if self._function.__closure__:
            raise ValueError("no source file says what a closure holds")
        if _settings() != _FIRST_SETTINGS:
            raise ValueError("helpers that were compiled under the earlier settings may be linked in")
        module = self._function.__module__
        return cache_files.Entry(
            module=module,
            function=self._function.__qualname__,
            sources=repr(sorted(source_digests(module, self._policy_module).items())),
            variant=repr([_describe(signature), context.codegen().magic_tuple(), _VERSIONS, _FIRST_SETTINGS]),
        )

    def _load(self, signature: Any, context: Any) -> Any:
        payload = cache_files.read(self._entry(signature, context))
        if payload is None:
            return None
        if self._skips_refresh:  # a refresh loads Numba's whole compiler, which takes a quarter of a second
            runtime.rtsys.initialize(context)
        else:
            context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = self._load(signature, context)
        except Exception:
            compiled = None
        if compiled is None:
            announce_compiling()
            on_cache_miss()
            self._began = clock()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        discount_compiling(clock() - self._began)
        try:
            if compiled.library.has_dynamic_globals:  # these are addresses in this process
                return
            entry = self._entry(signature, compiled.target_context)
            payload = serialize.dumps(compiled._reduce())
        except Exception:
            return
        cache_files.write(entry, payload)
