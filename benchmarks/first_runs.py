"""Each command's first run, which compiles its kernels, against the limit of 20 s.

`python -m benchmarks.first_runs WORD...` runs the commands that hold any of the words.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import covey
from benchmarks.harness import Settings, duration, print_table, print_verdict
from covey.methods import DEFAULT_METHOD, METHODS
from covey.tables.example import example_table

LIMIT = 20
COMMANDS = [
    "example new.csv",
    "fit customers.csv",
    "fit vectors.npy",
    "predict model.covey customers.csv",
    "compare customers.csv --out comparison",
    "classify customers.csv --target plan",
    "image photo.jpg",
    "image photo.jpg --regions",
]
BY_METHOD = [f"fit customers.csv --method {name}" for name in METHODS if name != DEFAULT_METHOD]


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    says_why: bool


def write_inputs(folder: Path) -> None:
    table = example_table()
    table.write_csv(folder / "customers.csv")
    covey.save(covey.Segmenter().fit(table), folder / "model.covey")
    np.save(folder / "vectors.npy", np.random.default_rng(0).standard_normal((3000, 64), np.float32))
    Image.fromarray(load_sample_image("china.jpg")).save(folder / "photo.jpg")


def _children_cpu_time() -> float:
    times = os.times()  # Windows gives 0 for these
    return times.children_user + times.children_system


def run_command(command: str, folder: Path, cache: str) -> Run:
    began, cpu_began = time.perf_counter(), _children_cpu_time()
    done = subprocess.run(
        [sys.executable, "-m", "covey", *shlex.split(command)],
        cwd=folder,
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        capture_output=True,
    )
    if done.returncode:
        raise SystemExit(f"covey {command} failed: {done.stderr.decode(errors='replace')}")
    return Run(time.perf_counter() - began, _children_cpu_time() - cpu_began, b"compiling" in done.stderr)


def measure(commands: Sequence[str]) -> None:
    firsts, silent = {}, []

    def rows(folder: Path) -> Iterator[list[Any]]:
        for command in commands:
            with tempfile.TemporaryDirectory() as cache:
                first, second = (run_command(command, folder, cache) for _ in range(2))
                n_compiled = len(list(Path(cache).rglob("*.nbc")))
            firsts[command] = first.seconds
            if first.says_why != bool(n_compiled) or second.says_why:
                silent.append(command)
            times = first.seconds, first.cpu_seconds, second.seconds
            yield [f"`covey {command}`", *map(duration, times), n_compiled, "yes" if first.says_why else "no"]

    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        columns = ["command", "first run", "its CPU time", "second run", "kernels compiled", "says why"]
        print_table("First runs, each with an empty cache of kernels", columns, rows(Path(folder)))
    slowest = max(firsts, key=firsts.__getitem__)
    print_verdict(f"The slowest, `covey {slowest}`", duration(firsts[slowest]), f"{LIMIT} s", firsts[slowest] <= LIMIT)
    print_verdict("Commands whose line about compiling is missing or repeated", str(len(silent)), "0", not silent)


def run(settings: Settings) -> None:
    measure(COMMANDS if settings.quick else COMMANDS + BY_METHOD)


if __name__ == "__main__":
    measure([command for command in COMMANDS + BY_METHOD if any(word in command for word in sys.argv[1:] or [""])])
