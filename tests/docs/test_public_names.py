"""The names that load lazily are the ones that editors and type checkers see, and each is documented."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

import covey
import covey.plot


@pytest.mark.parametrize("package", [covey, covey.plot], ids=lambda package: package.__name__)
def test_the_stub_names_what_the_package_exports(package):
    stub = Path(package.__file__).with_suffix(".pyi")
    exported = {
        alias.asname: getattr(import_module(node.module), alias.name)
        for node in ast.parse(stub.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.name != "plot"
    }
    public = {name: getattr(package, name) for name in package.__all__ if name != "plot"}
    missing = [f"from {public[name].__module__} import {name} as {name}" for name in public.keys() - exported.keys()]
    assert not missing, f"add these lines to {stub}"
    assert exported == public


@pytest.mark.parametrize("package", [covey, covey.plot], ids=lambda package: package.__name__)
def test_every_public_name_has_a_docstring(package):
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []
