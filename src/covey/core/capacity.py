"""Refusing a job that cannot fit in memory, before anything is allocated."""

import psutil

from covey.core.cgroups import spare_bytes

_TRIFLE = 2**24  # bytes; to ask the system takes longer than a job this small


def _usable() -> int:
    """The system would grant more than this, and kill the process later."""
    return min([int(psutil.virtual_memory().available), *spare_bytes()])


def is_modest(n_bytes: int) -> bool:
    """Whether this much may be taken only to save time."""
    return n_bytes <= _TRIFLE or n_bytes <= _usable() // 3


def affordable(least: int, most: int, job: str, advice: str) -> int:
    """The bytes to take for a job that needs `least` and could use `most`."""
    if most <= _TRIFLE:
        return most
    if least > (usable := _usable()):
        raise MemoryError(
            f"{job} needs {least / 1e9:,.1f} GB of memory, and this machine or container can spare "
            f"{usable / 1e9:,.1f} GB. {advice}"
        )
    return min(max(least, usable // 3), most)


def require_memory(n_bytes: int, job: str, advice: str) -> None:
    affordable(n_bytes, n_bytes, job, advice)
