"""Measure covey against its peers and print Markdown tables."""

import argparse
import importlib
import os
from pathlib import Path

from llvmlite import binding
from threadpoolctl import threadpool_info

from benchmarks.harness import Settings
from covey.jit.machine import HAS_AVX512, INSTRUCTION_SET
from covey.jit.threads import thread_count

# Each is a module here with a function `run(settings)`.
SUITES = [
    "lloyd",
    "seeding",
    "predict",
    "optimum",
    "large",
    "many_centres",
    "footprint",
    "exact",
    "constrained",
    "medoids",
    "fuzzy",
    "choosing",
    "categories",
    "mixtures",
    "som",
    "automata",
    "searches",
    "trees",
    "network",
    "villagra",
    "lebedev",
    "lu_jiang",
    "density",
    "neighbours",
    "leiden",
    "spectral",
    "genie",
    "umap",
    "quality",
    "tables",
    "exports",
    "logs",
    "surveys_and_texts",
    "commands",
    "files",
    "streaming",
    "cluster",
    "mixture_blocks",
    "gpu",
    "sweep",
    "first_runs",
]


def print_libraries() -> None:
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    kernels = sorted({f"{Path(pool['filepath']).parent.name}: {pool.get('architecture')}" for pool in pools})
    print(f"\nBLAS kernels: {'; '.join(kernels)}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data: see docs/benchmarks.md")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="fewer and smaller cases")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    if HAS_AVX512 and (os.environ.get("OPENBLAS_CORETYPE") != "SkylakeX" or "OPENBLAS_L2_SIZE" in os.environ):
        parser.error("the peers need their best BLAS kernel: set OPENBLAS_CORETYPE=SkylakeX and unset OPENBLAS_L2_SIZE")

    settings = Settings(arguments.data, arguments.quick, thread_count(None))
    print(f"CPU: {binding.get_host_cpu_name()} ({INSTRUCTION_SET}), {settings.threads} threads.")
    for suite in arguments.suites or SUITES:
        importlib.import_module(f"benchmarks.{suite}").run(settings)
    print_libraries()


if __name__ == "__main__":
    main()
