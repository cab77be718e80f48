"""The source files that a kernel can reach: its module, and the covey modules which that imports, transitively."""

import functools
import hashlib
import re
import sys
import time
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from covey.jit import IMPORTED_AT

# Parsing whole files would slow every start. A match that is no import can only add a dependency.
_IMPORT = re.compile(r"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|.*)", re.MULTILINE)
_COMMENT = re.compile(r"#.*")


class _Source(NamedTuple):
    digest: str
    imports: frozenset[str]


@functools.cache
def _file_of(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package != "covey" or not module.islower():  # where file names ignore case, `TILE` would find tile.py
        return None
    stem = Path(sys.modules[package].__path__[0], *parts)
    return next((path for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None)


def _imports(text: str, package: str) -> frozenset[str]:
    modules: set[str] = set()
    for origin, listed in _IMPORT.findall(_COMMENT.sub("", text).replace("\\\n", " ")):
        names = [item.split()[0] for item in listed.strip("()").split(",") if item.strip()]
        if origin:
            parent = resolve_name(origin, package)
            names = [f"{parent}.{name}" if _file_of(f"{parent}.{name}") else parent for name in names]
        modules.update(filter(_file_of, names))
    return frozenset(modules)


@functools.cache
def _read(module: str) -> _Source:
    path = _file_of(module)
    if path is None:
        raise OSError(f"{module} is not a source file of covey")
    text = path.read_text("utf-8")
    status = path.stat()
    if any(IMPORTED_AT < changed <= time.time() for changed in (status.st_mtime, status.st_ctime)):
        raise OSError(f"{path} changed after covey was imported")
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    return _Source(digest=hashlib.sha256(text.encode()).hexdigest(), imports=_imports(text, package))


def source_digests(*modules: str) -> dict[str, str]:
    """The digest of each module that these reach. Raises OSError if the files may not be the code that is running."""
    digests = {}
    waiting = set(modules)
    while waiting:
        module = waiting.pop()
        source = _read(module)
        digests[module] = source.digest
        waiting |= source.imports - digests.keys()
    return digests
