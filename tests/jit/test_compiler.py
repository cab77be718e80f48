"""Numba's stock pipeline, bounds checking, and waiting for other threads."""

import inspect
import time
from types import SimpleNamespace

import numpy as np
import pytest
from llvmlite import binding, ir

from covey import KMeans
from covey.jit import machine
from covey.jit.compiler import kernel
from covey.lloyd import step_kernels as lloyd

_FIT = """
import sys, numba, numpy
numba.__version__ = "99.0.0"
from covey import KMeans
X = numpy.random.default_rng(0).normal(size=(300, 4))
print(KMeans(5, init=X[:5], search="lloyd").fit(X).labels_.tolist())
assert "covey.jit.pipeline" not in sys.modules
"""


def test_an_unchecked_numba_gets_the_stock_pipeline_and_the_same_result(installation):
    X = np.random.default_rng(0).normal(size=(300, 4))
    assert installation.run(_FIT) == [str(KMeans(5, init=X[:5], search="lloyd").fit(X).labels_.tolist())]


def test_the_stock_pipeline_is_cached_too(installation):
    unchecked = "import numba; numba.__version__ = '99.0.0'"
    assert installation.call(first=unchecked) == ["11 compiled", "20 compiled"]
    assert installation.call(first=unchecked) == ["11 loaded", "20 loaded"]


_OVERRUNS = """
import numpy as np
from covey.jit import simd
from covey.core import tile
from covey.jit.compiler import helper, inlined, kernel

def read(values, at):
    return values[0, at]

called, pasted = helper(read), inlined(lambda values, at: values[0, at])
values = np.zeros((tile.TILE, tile.TILE), np.float32)
for function, last in [
    (read, tile.TILE - 1),
    (lambda values, at: called(values, at), tile.TILE - 1),
    (lambda values, at: pasted(values, at), tile.TILE - 1),
    (lambda values, at: simd.sum_of(simd.load(values, (tile.TILE - 1, at), 4)), tile.TILE - 4),
    (lambda values, at: simd.store(values, (tile.TILE - 1, at), simd.splat(0, np.float32, 4)), tile.TILE - 4),
    (lambda values, at: len(tile.score_panel(0, values, 0, values, None, at)), tile.TILE - tile.PANEL),
    (lambda values, at: len(tile.score_panel(0, values, at, values, None, 0)), 0),
]:
    compiled = kernel(function)
    compiled(values, last)
    try:
        compiled(values, last + 1)
    except IndexError:
        print("caught")
"""


def test_bounds_checking_covers_kernels_helpers_vectors_and_tiles(installation):
    assert installation.run(_OVERRUNS, NUMBA_BOUNDSCHECK="1") == ["caught"] * 7


@pytest.mark.parametrize(
    ("triple", "instruction"),
    [("x86_64-pc-windows-msvc", "pause"), ("aarch64-unknown-linux-gnu", "isb"), ("arm64-apple-darwin", "isb")],
)
def test_each_processor_gets_its_pause_instruction(triple, instruction):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        target = binding.Target.from_triple(triple)
    except RuntimeError:
        pytest.skip("this build of LLVM lacks the target")
    module = ir.Module()
    module.triple = triple
    builder = ir.IRBuilder(ir.Function(module, ir.FunctionType(ir.VoidType(), []), "wait").append_basic_block())
    machine.emit_pause(builder)
    builder.ret_void()
    assert instruction in target.create_target_machine().emit_assembly(binding.parse_assembly(str(module))).split()


def test_kernels_read_pythons_clock():
    now = kernel(lambda: machine.nanoseconds())
    assert time.perf_counter_ns() <= now() <= time.perf_counter_ns()


@pytest.mark.parametrize("pause_takes", [100, 10_000])
def test_an_idle_thread_waits_as_long_whatever_a_pause_takes(pause_takes, monkeypatch):
    """The kernel runs as Python on a made-up clock, while no task is open."""
    pauses = []
    monkeypatch.setattr(lloyd, "atomic_read", lambda counters, index: 0)
    monkeypatch.setattr(lloyd, "pause", lambda: pauses.append(None))
    monkeypatch.setattr(lloyd, "nanoseconds", lambda: len(pauses) * pause_takes)
    unused = dict.fromkeys(inspect.signature(lloyd.run_steps.py_func).parameters)
    lloyd.run_steps.py_func(**unused | {"clusters": SimpleNamespace(tally=[]), "last_ticket": 1})
    assert len(pauses) * pause_takes == pytest.approx(2_000_000, rel=0.01)
