"""Peak memory, and the time that a new process takes to its first result."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import Settings, duration, print_table, print_verdict, timed

_PEAK = """
import tracemalloc, numpy as np, covey
X = np.empty(({n}, 64), np.float32)
rng = np.random.default_rng(0)
middles = rng.standard_normal((2000, 64), np.float32)
for block in np.split(X, 200):
    block[:] = rng.standard_normal(block.shape, np.float32) + middles[rng.integers(2000, size=len(block))]
covey.KMeans(8, random_state=0).fit(X[:5000])
tracemalloc.start()  # the kernels allocate nothing, so this sees every array
covey.KMeans(1024, random_state=0).fit(X)
print(tracemalloc.get_traced_memory()[1] / X.nbytes)
"""
_FIRST_FIT = "import numpy as np, covey; covey.KMeans(8).fit(np.random.default_rng(0).random((2000, {d})))"


def python(code: str, **environment: str) -> tuple[float, str]:
    command = [sys.executable, "-c", code]
    return timed(lambda: subprocess.check_output(command, text=True, env=os.environ | environment))


def peak_memory(settings: Settings) -> None:
    n = 500_000 if settings.quick else 2_000_000
    share = float(python(_PEAK.format(n=n))[1])
    print_verdict(
        f"Extra memory over the input's size, {n:,} x 64 float32, k = 1024", f"{share:.2f}", "0.5", share <= 0.5
    )


def first_fits(settings: Settings) -> None:
    baseline = min(python("import sklearn.cluster")[0] for _ in range(3))
    times = {}
    for d in (4, 64):
        with tempfile.TemporaryDirectory() as cache:
            runs = [python(_FIRST_FIT.format(d=d), NUMBA_CACHE_DIR=cache)[0] for _ in range(4)]
        times[d] = runs[0], min(runs[1:])
    rows = [[f"2,000 x {d}", *map(duration, (*pair, baseline))] for d, pair in times.items()]
    print_table("A whole process with one fit", ["data", "first ever", "later", "import sklearn.cluster"], rows)
    first, later = map(max, zip(*times.values(), strict=True))
    print_verdict("First ever", duration(first), "10 s", first <= 10)
    print_verdict("Later, beyond the import", f"{later - baseline:.2f} s", "0.5 s", later - baseline <= 0.5)


def run(settings: Settings) -> None:
    first_fits(settings)
    peak_memory(settings)
