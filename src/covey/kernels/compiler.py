"""The one home of covey's Numba policy: options and caching."""

import functools
import hashlib
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserWideCacheLocator
from numba.core.runtime import rtsys
from numba.extending import overload, register_jitable

from covey.kernels.notice import announce_compiling
from covey.kernels.pipeline import HelperCompiler, KernelCompiler
from covey.kernels.private_folder import private_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate, so they run without Numba's reference counting, and compile much sooner for it.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {"pipeline_class": HelperCompiler, **_OPTIONS}


@functools.cache
def _digest_of_sources(folder: Path) -> str:
    """Of the shared kernels, and of the package that holds this one if that is another."""
    sources = sorted({*Path(__file__).parent.rglob("*.py"), *folder.rglob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@functools.cache
def _announce_no_cache() -> None:
    warnings.warn(
        "covey has no writable folder for its compiled code, so every process compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=2,
    )


_seconds_compiling = 0.0


def clock() -> float:
    """Seconds, without those spent compiling: a time limit should buy the same search on the first run as later."""
    return time.perf_counter() - _seconds_compiling


class _PrivateLocator(UserWideCacheLocator):
    def get_cache_path(self) -> str:
        if (folder := private_folder()) is None:
            raise PermissionError("there is no private temporary folder")
        return str(folder / self.get_suitable_cache_subpath(self._py_file))


class _Storage(CompileResultCacheImpl):
    _locator_classes = (*CompileResultCacheImpl._locator_classes, _PrivateLocator)


class _Cache(FunctionCache):
    """Numba's cache, but stale when any kernel source changes, and with its errors counted as misses."""

    _impl_class = _Storage

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        folder = Path(function.__code__.co_filename).parent
        self._cache_file._source_stamp = (_digest_of_sources(folder), numba.config.BOUNDSCHECK)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba would also load its whole compiler, which takes a quarter of a second
        try:
            compiled = self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            announce_compiling()
            self._began = clock()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        global _seconds_compiling
        _seconds_compiling += clock() - self._began
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: lazily, cached, and free of the GIL. It must not allocate."""
    dispatcher = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:
        _announce_no_cache()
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
