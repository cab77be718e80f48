"""Refusing a job that cannot fit, before anything is allocated."""

import os
import sys

_USABLE_SHARE = 0.85


def _usable_bytes() -> int:
    """Linux and macOS grant any allocation and kill the process later. Windows refuses it, and NumPy says how large."""
    if sys.platform == "win32":
        return sys.maxsize
    return int(_USABLE_SHARE * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def affordable(least: int, most: int, job: str, advice: str) -> int:
    """The bytes to take for a job that needs `least` and could use `most`."""
    if least > (usable := _usable_bytes()):
        raise MemoryError(
            f"{job} needs {least / 1e9:,.1f} GB of memory, and this machine can spare {usable / 1e9:,.1f} GB. {advice}"
        )
    return min(max(least, usable // 3), most)


def require_memory(n_bytes: int, job: str, advice: str) -> None:
    affordable(n_bytes, n_bytes, job, advice)
