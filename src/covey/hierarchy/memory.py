"""Refusing a job that cannot fit, before anything is allocated."""

import psutil


def affordable(least: int, most: int, job: str, advice: str) -> int:
    """The bytes to take for a job that needs `least` and could use `most`."""
    usable = psutil.virtual_memory().available  # the system would grant more, and kill the process later
    if least > usable:
        raise MemoryError(
            f"{job} needs {least / 1e9:,.1f} GB of memory, and this machine can spare {usable / 1e9:,.1f} GB. {advice}"
        )
    return min(max(least, usable // 3), most)


def require_memory(n_bytes: int, job: str, advice: str) -> None:
    affordable(n_bytes, n_bytes, job, advice)
