"""Rerun the three published experiments, which generate their own data: `python -m benchmarks.papers`."""

import argparse
from pathlib import Path

from benchmarks import lebedev, lu_jiang, villagra
from benchmarks.harness import Settings
from covey.jit.threads import thread_count


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.papers", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer instances and runs")
    settings = Settings(Path(), parser.parse_args().quick, thread_count(None))
    for experiment in (villagra, lebedev, lu_jiang):
        experiment.run(settings)


if __name__ == "__main__":
    main()
