"""The interpreter accepts more than the compiler does, so the kernels are also compiled for a real GPU."""

import json
import subprocess
import sys
from pathlib import Path

SMALLEST_SHARED_MEMORY = 99 * 1024


def compiled_for(capability, case):
    script = Path(__file__).with_name("compiling.py")
    lines = subprocess.check_output([sys.executable, script, capability, case], text=True).splitlines()
    return {kernel["kernel"]: kernel for kernel in map(json.loads, lines)}


def test_a_fit_whose_centres_fill_one_tile_compiles_for_blackwell():
    kernels = compiled_for("100", "float16,16,16")
    assert kernels["score_stale"]["product"] == "tcgen05.mma"
    assert all(kernel["shared"] <= SMALLEST_SHARED_MEMORY for kernel in kernels.values())


def test_a_fit_compiles_for_hopper():
    kernels = compiled_for("90", "float16,128,1024")
    assert len(kernels) == 9
    for kernel in kernels.values():
        assert kernel["shared"] <= SMALLEST_SHARED_MEMORY
        assert kernel["spilled"] <= 64
        assert not kernel["float_atomics"]
    assert kernels["score_stale"]["product"] == kernels["settle_doubtful"]["product"] == "wgmma"
    for name in ("survey_rows", "score_stale", "add_sorted", "transfer_moved", "measure_rows"):
        assert kernels[name]["wide_loads"]
