"""Run this to write the `__init__.pyi` files, which show editors and type checkers the names that load lazily."""

from pathlib import Path

import covey
import covey.plot


def path_of(package):
    return Path(package.__file__).with_suffix(".pyi")


def stub_of(package):
    homes = sorted((getattr(package, name).__module__, name) for name in package.__all__ if name != "plot")
    lines = [f"from {module} import {name} as {name}" for module, name in homes]
    lines = ["from covey import plot as plot", *lines, "", "__version__: str"] if package is covey else [*lines, ""]
    return "\n".join(["# Written by tests/docs/stubs.py.", "", *lines, "__all__: list[str]", ""])


if __name__ == "__main__":
    for package in covey, covey.plot:
        path_of(package).write_text(stub_of(package), encoding="utf-8")
