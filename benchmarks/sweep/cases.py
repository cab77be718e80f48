"""How a case is declared, and how the cases are found."""

import importlib
import pkgutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal, NamedTuple

from benchmarks.sweep.inputs import Input, Sample


class After(NamedTuple):
    """A job with a part that is not timed: ``job(prepare(data), data)``."""

    prepare: Callable[[Any], Any]
    job: Callable[[Any, Any], Any]


Job = Callable[[Any], Any] | After


@dataclass(frozen=True)
class Case:
    name: str
    operation: Literal["fit", "predict", "transform", "score", "save", "load", "plot", "command"]
    input: Input
    covey: Job
    """Takes the input in its container. All the jobs of a case return the same kind of result."""
    peers: Mapping[str, Job] = field(default_factory=dict)
    quality: Callable[[Sample, Any], float] | None = None
    """Judges a job's result without covey, and is not timed. Lower is better."""


class Entry(NamedTuple):
    """A case, and where a worker can find it."""

    module: str
    position: int

    @property
    def case(self) -> Case:
        return _cases_of(self.module)[self.position]

    def __str__(self) -> str:
        return f"{self.module}: {self.case.name} {self.case.operation}, {self.case.input}"


def _cases_of(module: str) -> Sequence[Case]:
    return getattr(importlib.import_module(f"{__package__}.{module}"), "CASES", [])


def find_cases(patterns: Sequence[str] = ()) -> list[Entry]:
    """The cases of the modules that are named, and those whose title holds any other pattern. By default, all."""
    modules = [each.name for each in pkgutil.iter_modules([Path(__file__).parent]) if each.name != "__main__"]
    parts = [f"*{pattern.lower()}*" for pattern in patterns if pattern not in modules]
    whole = [module for module in modules if module in patterns or not patterns]
    entries = [Entry(module, at) for module in (modules if parts else whole) for at in range(len(_cases_of(module)))]
    return [each for each in entries if each.module in whole or any(fnmatchcase(str(each).lower(), p) for p in parts)]


def python(*arguments: object) -> str:
    """Run Python in a new process and return what it printed: ``python("-m", "covey", "fit", path)``."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()[-200:]}")
    return done.stdout
