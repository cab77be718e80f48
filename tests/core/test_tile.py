"""The tile kernel, and the pass on each vector width."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from covey.core import tile
from covey.core.tile import PANEL, QUAD, TILE
from covey.jit import machine, simd

TERMS = {
    tile.PRODUCT: np.multiply,
    tile.SQUARED_DIFFERENCE: lambda left, right: (left - right) ** 2,
    tile.ABSOLUTE_DIFFERENCE: lambda left, right: abs(left - right),
    tile.MISMATCH: np.not_equal,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("operation", TERMS)
def test_scores_match_numpy(operation, dtype):
    @numba.njit
    def score(rows, shift, packed, panel, out):
        tile.pack_tile(rows, None, 0, TILE, 2.0, shift, packed)
        scores = tile.score_panel(operation, packed, 0, panel, None, 0)
        for j in range(PANEL):
            simd.store(out, (j, 0), scores[j])

    for d in (1, 4, 7, 33):
        rows, panel = np.split(np.random.default_rng(d).integers(-4, 5, (TILE + PANEL, d)).astype(dtype), [TILE])
        out = np.empty((PANEL, TILE), dtype)
        score(rows, np.ones(d + QUAD, dtype), np.empty((d + QUAD, TILE), dtype), panel, out)
        np.testing.assert_array_equal(out, TERMS[operation](2 * rows + 1, panel[:, None]).sum(axis=2))


@pytest.mark.skipif(not machine.HAS_AVX2, reason="this processor has no narrower width")
@pytest.mark.parametrize(
    ("cpu", "features", "vector_bytes"), [("x86-64-v3", "+sse2,+avx,+avx2,+fma", 32), ("x86-64", "+sse2", 16)]
)
def test_narrower_vectors_give_the_same_steps_within_bounds(cpu, features, vector_bytes, tmp_path):
    """128-bit vectors take the same code as NEON."""
    settings = {"CPU_NAME": cpu, "CPU_FEATURES": features, "BOUNDSCHECK": "1", "CACHE_DIR": str(tmp_path)}
    environment = os.environ | {f"NUMBA_{name}": value for name, value in settings.items()}
    chosen = (
        "(several_threads or pick_their or groups_of or ties or sparse_steps or scores_m or far_groups) and float32"
    )
    arguments = ["-q", "-x", "-p", "no:cacheprovider", str(Path(__file__).parent), "-k", chosen]
    code = (
        f"from covey.jit.machine import VECTOR_BYTES; assert VECTOR_BYTES == {vector_bytes};"
        f"import pytest; raise SystemExit(pytest.main({arguments!r}))"
    )
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
