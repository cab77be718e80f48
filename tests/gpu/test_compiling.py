"""The interpreter accepts more than the compiler does, so the kernels are also compiled for a real card."""

import json
import subprocess
import sys
from pathlib import Path

SMALLEST_SHARED_MEMORY = 99 * 1024


def test_a_fit_compiles_for_hopper():
    script = Path(__file__).with_name("compiling.py")
    lines = subprocess.check_output([sys.executable, script, "90", "float16,128,1024"], text=True).splitlines()
    kernels = {kernel["kernel"]: kernel for kernel in map(json.loads, lines)}
    assert len(kernels) == 9
    for kernel in kernels.values():
        assert kernel["shared"] <= SMALLEST_SHARED_MEMORY
        assert kernel["spilled"] <= 64
        assert not kernel["float_atomics"]
    assert kernels["score_stale"]["product"] == kernels["settle_doubtful"]["product"] == "wgmma"
    for name in ("survey_rows", "score_stale", "add_sorted", "transfer_moved", "measure_rows"):
        assert kernels[name]["wide_loads"]
