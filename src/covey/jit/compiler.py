"""The one home of covey's Numba policy: options, pipeline and cache."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import ffi
from numba.core import compiler_lock, cpu
from numba.extending import overload, register_jitable

from covey.jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# The shortcuts through Numba's internals only save time. Any other version gets the stock pipeline.
CHECKED_VERSIONS = ("0.68",)
IS_CHECKED = ".".join(numba.__version__.split(".")[:2]) in CHECKED_VERSIONS

# Kernels never allocate, so they run without Numba's reference counting, and compile much sooner for it.
_SHORTCUTS = {"_nrt": False, "no_cfunc_wrapper": True}
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": False}
_OPTIONS |= {name: value for name, value in _SHORTCUTS.items() if hasattr(getattr(cpu, "CPUTargetOptions", None), name)}
_KERNEL_OPTIONS = _OPTIONS | {"nogil": True}
_HELPER_OPTIONS = _OPTIONS.copy()
if IS_CHECKED:
    from covey.jit.pipeline import HelperCompiler, KernelCompiler

    _KERNEL_OPTIONS["pipeline_class"] = KernelCompiler
    _HELPER_OPTIONS["pipeline_class"] = HelperCompiler


def _hold_while_forking(lock: Any) -> None:
    """Make a fork wait for the lock. A child that inherits it from another thread would wait for ever."""

    def release() -> None:
        lock.__exit__(None, None, None)

    if lock is not None and hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.__enter__, after_in_parent=release, after_in_child=release)


# The last that is registered is taken first, and the compiler takes its own lock before LLVM's.
_hold_while_forking(getattr(ffi.lib, "_lock", None))
_hold_while_forking(getattr(compiler_lock, "global_compiler_lock", None))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: lazily, cached, and free of the GIL. It must not allocate."""
    dispatcher = numba.njit(**_KERNEL_OPTIONS)(function)
    dispatcher._cache = KernelCache(function, policy_module=__name__, skips_refresh=IS_CHECKED)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, register_jitable(**_HELPER_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a small helper into each of its callers."""
    return cast(Function, register_jitable(forceinline=True, **_HELPER_OPTIONS)(function))


def by_type(versions: dict[type, Callable[..., Any]], inline: bool = False) -> Callable[..., Any]:
    """Make a helper that runs the version for the named tuple given first. Only that version is compiled."""

    def chosen(*arguments: Any) -> Any:
        raise TypeError("only a kernel can call this")

    @overload(chosen, strict=False, jit_options={"forceinline": inline, **_HELPER_OPTIONS})
    def choose(*types: Any) -> Callable[..., Any]:
        return versions[types[0].instance_class]

    return chosen
