"""Refusing a job that cannot fit in memory, before anything is allocated.

psutil sees only the machine's memory. Containers, systemd and Slurm set lower limits through Linux's control groups.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_UNCHECKED_BYTES = 2**24  # asking the system takes longer than a job this small
_MEMBERSHIPS = Path("/proc/self/cgroup")
_MOUNTS = Path("/sys/fs/cgroup")


class _Version(NamedTuple):
    folder: str
    limit: str
    usage: str
    file_cache: tuple[str, ...]  # counts as used, but the kernel gives it up before it kills


_V1 = _Version(
    folder="memory",
    limit="memory.limit_in_bytes",
    usage="memory.usage_in_bytes",
    file_cache=("total_active_file", "total_inactive_file"),
)
_V2 = _Version(folder="", limit="memory.max", usage="memory.current", file_cache=("active_file", "inactive_file"))


def _usable() -> int:
    """The system would grant more than this, and kill the process later."""
    return min([int(psutil.virtual_memory().available), *_spare_in_cgroups()])


def is_modest(n_bytes: int) -> bool:
    """Whether this much may be taken only to save time."""
    return n_bytes <= _UNCHECKED_BYTES or n_bytes <= _usable() // 3


def affordable(needed: int, wanted: int, job: str, advice: str) -> int:
    """The bytes to take for a job that must have `needed` and could use `wanted`."""
    if wanted <= _UNCHECKED_BYTES:
        return wanted
    if needed > (usable := _usable()):
        raise MemoryError(
            f"{job} needs {needed / 1e9:,.1f} GB of memory, and this machine or container can spare "
            f"{usable / 1e9:,.1f} GB. {advice}"
        )
    return min(max(needed, usable // 3), wanted)


def require_memory(n_bytes: int, job: str, advice: str) -> None:
    affordable(n_bytes, n_bytes, job, advice)


def _cgroups() -> Iterator[tuple[Path, _Version]]:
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


def _spare_in_cgroups() -> Iterator[int]:
    """What is left under each limit that applies to this process."""
    for group, version in _cgroups():
        with suppress(OSError, ValueError):  # there is no such group, or its limit is "max"
            limit = int((group / version.limit).read_text())
            yield max(limit - _used_bytes(group, version), 0)
