"""Choosing a GPU, with PyTorch's answers mocked."""

import sys
import sysconfig
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

import covey
from covey.backends.device import gpu_for


@pytest.fixture
def gpus(monkeypatch):
    """The compute capability of each GPU."""
    capabilities = []
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capabilities))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda at: SimpleNamespace(name="X", major=capabilities[at], minor=0)
    )
    return capabilities


def fit(device="cuda"):
    return covey.KMeans(2, device=device).fit(np.eye(3))


def test_a_missing_gpu_is_an_error(gpus, monkeypatch):
    with pytest.raises(RuntimeError, match=r"PyTorch finds none.*device='cpu'"):
        fit()
    with pytest.raises(RuntimeError, match="PyTorch finds none"):
        fit("cpu").set_params(device="cuda").predict(np.eye(3))
    monkeypatch.setattr(torch.version, "cuda", None)
    with pytest.raises(RuntimeError, match="built without CUDA"):
        fit()


@pytest.mark.parametrize("module", ["torch", "triton"])
def test_a_missing_extra_is_an_error(gpus, monkeypatch, module):
    gpus.append(9)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"needs {module}.*\[gpu\]"):
        fit()


@pytest.mark.parametrize(
    ("compiler", "cause"),
    [("no-such-compiler", "a C compiler, and finds no no-such"), (sys.executable, r"no Python\.h")],
)
def test_a_missing_build_tool_is_an_error_if_triton_needs_it(gpus, monkeypatch, tmp_path, compiler, cause):
    gpus.append(9)
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setattr(sysconfig, "get_path", lambda *names: tmp_path)
    driver = mock.Mock()
    monkeypatch.setattr("triton.runtime.driver", driver)
    assert gpu_for("cuda", None) == torch.device("cuda:0")
    driver.active.get_current_device.side_effect = OSError
    with pytest.raises(RuntimeError, match=f"{cause}.*device='cpu'"):
        fit()


def test_a_device_names_a_gpu(gpus):
    gpus += [9, 8, 7]
    assert gpu_for("cuda", None) == torch.device("cuda:0")
    assert gpu_for(torch.device("cuda:1"), None) == torch.device("cuda:1")
    assert gpu_for(torch.device("cpu"), None) is None
    with pytest.raises(RuntimeError, match=r"capability 7\.0"):
        fit("cuda:2")
    with pytest.raises(ValueError, match="last one here is 'cuda:2'"):
        fit("cuda:3")
    with pytest.raises(ValueError, match="device must be"):
        fit("gpu")


def test_a_tensor_stays_on_its_gpu(gpus):
    class OnSecondGpu(torch.Tensor):
        is_cuda, device = True, torch.device("cuda:1")

    gpus += [9, 9]
    tensor = OnSecondGpu()
    assert gpu_for(None, tensor) == gpu_for("cuda", tensor) == tensor.device
    with pytest.raises(ValueError, match="X is on cuda:1"):
        gpu_for("cuda:0", tensor)
