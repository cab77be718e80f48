"""Every example in a docstring gives the output that it shows."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

import covey

SOURCE = Path(covey.__file__).parent
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name, empty_folder):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(import_module(name), optionflags=flags, verbose=False)
    assert result.attempted
    assert not result.failed
