import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import covey

_MODULES = {
    "constants": "STEP = 1\n",
    "adding": """
from covey.jit.compiler import helper
from covey.toy.constants import STEP

@helper
def step(values):
    return values[0] + STEP
""",
    "first": """
from covey.jit.compiler import kernel
from covey.toy import (  # a comment (with brackets)
    adding,
)

@kernel
def run(values):
    return adding.step(values)
""",
    "second": """
from covey.jit.compiler import kernel

@kernel
def run(values):
    return values[0] * 2
""",
    "__init__": "",
}
_CALL = """
import numpy
from covey.toy import first, second
{before}
for run in first.run, second.run:
    print(int(run(numpy.array([10], "{dtype}"))), "loaded" if run.stats.cache_hits else "compiled")
"""


class Installation:
    """A copy of covey with a package of two tiny kernels, of which the first reaches a constant through a helper."""

    def __init__(self, folder):
        self.package = folder / "covey"
        self.cache = folder / "cache"
        shutil.copytree(Path(covey.__file__).parent, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        (self.package / "toy").mkdir()
        for name, text in _MODULES.items():
            self.write(name, text)

    def write(self, name, text):
        (self.package / "toy" / f"{name}.py").write_text(text)

    def run(self, code, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment |= {"PYTHONPATH": str(self.package.parent), "NUMBA_CACHE_DIR": str(self.cache)} | variables
        command = [sys.executable, "-B", "-c", code]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def call(self, first="", before="", dtype="f8", **variables):
        """Call both kernels in a new process. `first` runs before the imports, and `before` before the calls."""
        return self.run(first + _CALL.format(before=before, dtype=dtype), **variables)


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path)
