"""Run some cases of the sweep."""

import argparse
import os

from benchmarks.sweep.cases import find_cases
from benchmarks.sweep.table import sweep

_THREAD_LIMITS = ["OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "POLARS_MAX", "RAYON_NUM", "PARLAY_NUM"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="a module's name, or any part of a line of --list, with * and ?")
    parser.add_argument("--list", action="store_true", help="name the cases and run none")
    parser.add_argument("--cpu", action="store_true", help="one thread and CPU time, for tuning beside other jobs")
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--times", type=float, default=1, help="multiply the number of rows")
    arguments = parser.parse_args()
    entries = find_cases(arguments.patterns)
    if not entries:
        parser.error("no case matches")
    if arguments.list:
        print(*entries, sep="\n")
        return
    if arguments.cpu:
        os.environ.update({f"{limit}_THREADS": "1" for limit in _THREAD_LIMITS})  # the worker inherits them
    sweep(entries, arguments.cpu, not arguments.alone, arguments.times)


if __name__ == "__main__":
    main()
