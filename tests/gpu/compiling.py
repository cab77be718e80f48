"""Compile the kernels that a fit launches for a GPU that need not be here, and print what they take, as JSON lines.

    python tests/gpu/compiling.py 90 float16,128,1024 float32,3,8,cosine,weights

The first argument is the compute capability, and each other a type, d, k and any of "cosine", "weights" and "full"
(a GPU with no room for a copy of the rows). With no such arguments it takes a spread of them, for some minutes.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from covey.backends.gpu import centre_type
from covey.lloyd.gpu import survey
from covey.lloyd.gpu.launch import Launch
from covey.lloyd.gpu.source import GpuSource

SPREAD = [
    "float32,1,1",
    "bfloat16,3,40,weights",
    "float16,16,16",
    "float16,100,300,cosine",
    "float16,128,65536",
    "float64,128,64",
    "float32,768,1024,weights",
    "bfloat16,2048,20",
    "float32,100,64,full",
    "float64,768,300,cosine,full",
]


class AbsentGpu:
    def __init__(self, capability):
        self.get_current_target = lambda: GPUTarget("cuda", capability, 32)
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda device: 0


def describe(compiled):
    with tempfile.TemporaryDirectory() as folder:
        (cubin := Path(folder, "kernel.cubin")).write_bytes(compiled.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    ptx = compiled.asm["ptx"]
    return {
        "shared": compiled.metadata.shared,
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
        "product": next((name for name in ("tcgen05.mma", "wgmma", "mma.sync") if name in ptx), None),
        "wide_loads": bool(re.search(r"ld\.global\.v(4\.b32|2\.b64)|cp\.async\.cg", ptx)),
        "float_atomics": bool(re.search(r"\b(atom|red)\.\S*\.b?f\d\d", ptx)),
    }


def compile_fit(case):
    """Go through a fit's launches, compiling each in place of running it."""
    dtype, d, k, *options = case.split(",")
    kernels, room_for_copy = {}, survey._room_for_copy

    def compile_only(launch):
        name = launch.kernel.__name__
        kernels[name] = launch.kernel.warmup(*launch.arguments, grid=launch.grid, **launch.options)
        if name == "survey_rows":  # the host reads these results
            results = dict(zip(launch.kernel.arg_names, launch.arguments, strict=True))
            results["peaks"][:] = torch.tensor([4.0, -1.0])
            if results["factors"] is not None:
                results["factors"].fill_(1)

    Launch.__call__ = compile_only
    survey._room_for_copy = (lambda X: None) if "full" in options else room_for_copy
    X = torch.randn(300, int(d), generator=torch.Generator().manual_seed(0)).to(getattr(torch, dtype))
    weights = torch.ones(300, dtype=torch.float64) if "weights" in options else None
    run = GpuSource(X, weights, centre_type(X), 1, cosine="cosine" in options).open(np.zeros((int(k), int(d))))
    run.step(2, 0.0)
    run.measure()
    survey._room_for_copy = room_for_copy
    return kernels


if __name__ == "__main__":
    triton.runtime.driver.set_active(AbsentGpu(int(sys.argv[1])))
    for case in sys.argv[2:] or SPREAD:
        for name, compiled in compile_fit(case).items():
            print(json.dumps({"case": case, "kernel": name, **describe(compiled)}), flush=True)
