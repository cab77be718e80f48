"""The memory limits of Linux's control groups, by which containers, systemd and Slurm confine a process.

psutil sees only the machine's memory.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_MEMBERSHIPS = Path("/proc/self/cgroup")
_MOUNTS = Path("/sys/fs/cgroup")


class _Version(NamedTuple):
    folder: str
    limit: str
    usage: str
    file_cache: tuple[str, ...]  # counts as used, but the kernel gives it up before it kills


_V1 = _Version("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file"))
_V2 = _Version("", "memory.max", "memory.current", ("active_file", "inactive_file"))


def _groups() -> Iterator[tuple[Path, _Version]]:
    """The process's groups and their ancestors. A container may have only its own, which is mounted as the root."""
    own = {_V1: PurePosixPath("/"), _V2: PurePosixPath("/")}
    with suppress(OSError, ValueError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:
                own[_V2] = PurePosixPath(path)
            elif "memory" in controllers.split(","):
                own[_V1] = PurePosixPath(path)
    for version, group in own.items():
        for each in (group, *group.parents):
            yield _MOUNTS / version.folder / each.relative_to("/"), version


def _used_bytes(group: Path, version: _Version) -> int:
    used = 0
    with suppress(OSError, ValueError):  # some sandboxes show only the limit
        used = int((group / version.usage).read_text())
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        used -= sum(int(counts.get(name, 0)) for name in version.file_cache)
    return used


def spare_bytes() -> Iterator[int]:
    """What is left under each limit that applies to this process."""
    for group, version in _groups():
        with suppress(OSError, ValueError):  # there is no such group, or its limit is "max"
            limit = int((group / version.limit).read_text())
            yield max(limit - _used_bytes(group, version), 0)
