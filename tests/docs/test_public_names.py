"""The names that load lazily are the ones that editors and type checkers see, and each is documented."""

import pytest
from docs.stubs import path_of, stub_of

import covey
import covey.plot


@pytest.mark.parametrize("package", [covey, covey.plot], ids=lambda package: package.__name__)
def test_the_stub_names_what_the_package_exports(package):
    assert path_of(package).read_text(encoding="utf-8") == stub_of(package), "run python tests/docs/stubs.py"


@pytest.mark.parametrize("package", [covey, covey.plot], ids=lambda package: package.__name__)
def test_every_public_name_has_a_docstring(package):
    assert [name for name in package.__all__ if not getattr(package, name).__doc__] == []
