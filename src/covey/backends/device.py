"""Finding the GPU that a `device` names. This imports PyTorch only when it is asked to."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any

from covey.extras import import_extra

_INSTEAD = "or set device='cpu'."
_OLDEST = (8, 0)  # Triton's limit


def is_tensor(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_host(X: Any) -> Any:
    """A tensor's values as a NumPy array, and anything else as it is."""
    if not is_tensor(X):
        return X
    return (X.float() if str(X.dtype) == "torch.bfloat16" else X).numpy(force=True)


def gpu_for(device: Any, X: Any) -> Any:
    """The `torch.device` that is to work on `X`, or None for the CPU. A tensor is never moved between GPUs."""
    home = X.device if is_tensor(X) and X.is_cuda else None
    if str(device) == "cpu" or (device is None and home is None):
        return None
    named = re.fullmatch(r"cuda(?::(\d+))?", "cuda" if device is None else str(device))
    if named is None:
        raise ValueError(f"device must be None, 'cpu', 'cuda' or a GPU such as 'cuda:1', got {device!r}.")
    index = None if named[1] is None else int(named[1])
    if home is not None and index not in (None, home.index):
        raise ValueError(f"X is on {home}, but device={device!r}. Leave out device, or give X.to({str(device)!r}).")
    gpu = _find(index if home is None else home.index)
    triton = import_extra("triton", "gpu", "device='cuda'")
    if gpu.type == "cuda":
        _check_build_tools(triton)
    return gpu


def _missing_build_tool() -> str | None:
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return f"a C compiler, and finds no {' or '.join(compilers)}. Install one, such as Debian's gcc, or set CC"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return "Python's headers, and finds no Python.h. Install them, such as Debian's python3-dev"
    return None


def _check_build_tools(triton: Any) -> None:
    """Triton builds C modules as it starts, unless they are in its cache already."""
    if missing := _missing_build_tool():
        try:
            triton.runtime.driver.active.get_current_device()
        except Exception as error:
            raise RuntimeError(f"device='cuda' runs Triton, which needs {missing}, {_INSTEAD}") from error


def _find(index: int | None) -> Any:
    torch = import_extra("torch", "gpu", "device='cuda'")
    if os.environ.get("TRITON_INTERPRET") == "1" and not torch.cuda.is_available():
        return torch.device("cpu")  # Triton's interpreter, which tests ask for
    if torch.version.cuda is None:
        raise RuntimeError(
            f"device='cuda' needs an NVIDIA GPU, and PyTorch {torch.__version__} was built without CUDA. "
            f"Install a CUDA build of PyTorch on a machine with such a GPU, {_INSTEAD}"
        )
    if not torch.cuda.is_available():
        raise RuntimeError(
            "device='cuda' needs an NVIDIA GPU, and PyTorch finds none. Check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            f"{_INSTEAD}"
        )
    index = torch.cuda.current_device() if index is None else index
    if index >= (count := torch.cuda.device_count()):
        raise ValueError(f"device='cuda:{index}' names no GPU. The last one here is 'cuda:{count - 1}'.")
    gpu = torch.cuda.get_device_properties(index)
    if (gpu.major, gpu.minor) < _OLDEST:
        raise RuntimeError(
            f"The GPU {gpu.name} has compute capability {gpu.major}.{gpu.minor}, and Triton needs 8.0. "
            f"Use a newer GPU, {_INSTEAD}"
        )
    return torch.device("cuda", index)
