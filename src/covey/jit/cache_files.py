"""The files of the kernel cache.

An entry is one file, named by digests of all that its code depends on, and there is no index. So a failed write,
a second writer or an upgrade can only cause a miss.
"""

import functools
import hashlib
import os
import time
import uuid
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numba

from covey.jit.first_run import private_folder

_PACKAGE_FOLDER = Path(__file__).parents[__name__.count(".") - 1]
_DIGITS = 16
_CHECKSUM_BYTES = 32
_KEPT_VERSIONS = 3  # of one kernel's sources: several installations or branches may share a folder
_DAY = 86_400
_RENEW_AFTER = 7 * _DAY
_REMOVE_AFTER = 180 * _DAY


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGITS]


class Entry(NamedTuple):
    """One compiled form of a kernel."""

    module: str
    function: str
    sources: str
    """Describes the source files that the kernel reaches."""
    variant: str
    """Describes the rest: argument types, processor, library versions and compiler settings."""

    @property
    def stem(self) -> str:
        return f"{self.module.rpartition('.')[2]}.{self.function}"

    def path_in(self, root: Path) -> Path:
        name = f"{self.stem}-{_digest(self.sources)}-{_digest(self.variant)}.nbc"
        return root / self.module.rpartition(".")[0] / name

    def checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(repr(self).encode() + payload).digest()


def _roots() -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR)
    yield _PACKAGE_FOLDER / "__pycache__"

    from platformdirs import user_cache_path

    with suppress(RuntimeError):  # the user has no home folder
        if (users := user_cache_path("covey", appauthor=False)).is_absolute():
            yield users
    if private := private_folder():
        yield private


def _scratch_beside(path: Path) -> Path:
    # `tempfile` retries for ever on Windows if access is denied (numba#8755), and other users cannot read its files.
    return path.with_suffix(f".{uuid.uuid4().hex[:8]}")


def _can_write(path: Path) -> bool:
    probe = _scratch_beside(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError:
        return False
    return True


def read(entry: Entry) -> bytes | None:
    """Look in each folder up to the first writable one, which is where `write` puts the entry."""
    for root in _roots():
        path = entry.path_in(root)
        with suppress(OSError):
            content = path.read_bytes()
            payload = content[_CHECKSUM_BYTES:]
            if content[:_CHECKSUM_BYTES] == entry.checksum(payload):
                _mark_as_used(path)
                return payload
        if _can_write(path):
            break
    return None


def write(entry: Entry, payload: bytes) -> None:
    """Store the entry whole or not at all."""
    root = next((root for root in _roots() if _can_write(entry.path_in(root))), None)
    if root is None:
        _warn_of_no_folder()
        return
    path = entry.path_in(root)
    scratch = _scratch_beside(path)
    with suppress(OSError):
        try:
            scratch.write_bytes(entry.checksum(payload) + payload)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    _remove_stale(root, entry)


@functools.cache
def _warn_of_no_folder() -> None:
    warnings.warn(
        "covey has no writable folder for its compiled code, so every process compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=2,
    )


def _mark_as_used(path: Path) -> None:
    with suppress(OSError):
        if time.time() - path.stat().st_mtime > _RENEW_AFTER:
            os.utime(path)


def _remove_stale(root: Path, entry: Entry) -> None:
    """Remove this kernel's entries for older sources, and any entry that has long gone unused."""
    last_used = {}
    digest = "[0-9a-f]" * _DIGITS
    for path in root.glob(f"covey*/*-{digest}-{digest}.*"):
        with suppress(OSError):  # another process may be removing it too
            last_used[path] = path.stat().st_mtime

    newest = entry.path_in(root)
    versions = [_digest(entry.sources)]
    for path in sorted(last_used, key=last_used.__getitem__, reverse=True):
        stem, sources, _ = path.name.rsplit("-", 2)
        is_same_kernel = path.parent == newest.parent and stem == entry.stem
        if is_same_kernel and sources not in versions:
            versions.append(sources)
        is_superseded = is_same_kernel and sources not in versions[:_KEPT_VERSIONS]
        if is_superseded or time.time() - last_used[path] > _REMOVE_AFTER:
            with suppress(OSError):
                path.unlink()
