"""These tests use a GPU if there is one, and otherwise Triton's interpreter, which runs the same kernels in NumPy."""

import dataclasses
import importlib.util
import os
from unittest import mock

import pytest

MISSING = [module for module in ("torch", "triton") if importlib.util.find_spec(module) is None]

if not MISSING:
    import torch

    IS_INTERPRETED = not torch.cuda.is_available()
    INTERPRETER = {"TRITON_INTERPRET": "1"} if IS_INTERPRETED else {}
    with mock.patch.dict(os.environ, INTERPRETER):  # kernels are wrapped as they are imported
        importlib.import_module("covey.lloyd.gpu.blocks")


def pytest_collect_file():
    """`pytest tests/gpu` then collects nothing, and so fails."""
    if MISSING:
        pytest.skip(f"the GPU tests need {' and '.join(MISSING)}: install the gpu-dev extra, on Linux")


def _hurry(monkeypatch):
    """The interpreter patches Triton's language afresh for each call of a helper, which takes most of its time."""
    from triton.runtime import interpreter

    patch, launch, patched = interpreter._patch_lang, interpreter.GridExecutor.__call__, set()

    def patch_once(function):
        if function.__module__ not in patched:
            patched.add(function.__module__)
            return patch(function)

    def launch_afresh(*arguments, **options):
        patched.clear()
        return launch(*arguments, **options)

    monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
    monkeypatch.setattr(interpreter.GridExecutor, "__call__", launch_afresh)
    builder = interpreter.interpreter_builder
    monkeypatch.setattr(builder, "options", dataclasses.replace(builder.options, sanitize_overflow=False))


@pytest.fixture
def gpu(monkeypatch):
    """The device on which tensors count as being on the GPU."""
    if not IS_INTERPRETED:
        return torch.device("cuda", torch.cuda.current_device())
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    _hurry(monkeypatch)
    for name in ("empty", "empty_like"):
        monkeypatch.setattr(torch, name, _poisoned(getattr(torch, name)))
    monkeypatch.setattr(torch.Tensor, "new_empty", _poisoned(torch.Tensor.new_empty), raising=False)
    return torch.device("cpu")


def _poisoned(allocate):
    def poisoned(*arguments, **options):
        fresh = allocate(*arguments, **options)
        return fresh.fill_(torch.nan if fresh.is_floating_point() else torch.iinfo(fresh.dtype).max)

    return poisoned
