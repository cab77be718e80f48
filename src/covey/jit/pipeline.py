"""Numba's compiler, less the work that covey's kernels do not need.

Numba optimises each function three times and emits its machine code, and then does so again inside each caller.
Here a helper is only translated, and a kernel is optimised once with all of its helpers.
"""

import gc
from typing import Any, Self

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Code that kernels link in. It never reaches the engine, so it has no address and no environment there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Self:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


class KernelCompiler(Compiler):
    _library = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self._library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # compiling makes millions of objects, and each collection walks all that are imported too
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class HelperCompiler(KernelCompiler):
    _library = _HelperLibrary
