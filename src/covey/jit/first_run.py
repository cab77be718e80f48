"""What a first run needs before Numba loads: a folder for caches, and the line that says why the run is slow."""

import functools
import os
import stat
import sys
import tempfile
from pathlib import Path
from typing import Literal

_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH
announce_in: Literal["terminal", "anywhere", "nowhere"] = "terminal"
"""The library keeps out of a program's logs. The commands write to them too, unless they are quiet."""


def private_folder() -> Path | None:
    """The last resort for caches: a temporary folder that outlives the process. None if others could write to it."""
    if not hasattr(os, "geteuid"):
        return None
    try:
        folder = Path(tempfile.gettempdir()).resolve() / f"covey-{os.geteuid()}"
        folder.mkdir(0o700, exist_ok=True)
        own = folder.lstat()
        parents = [parent.stat() for parent in folder.parents]
    except OSError:
        return None
    is_own = stat.S_ISDIR(own.st_mode) and own.st_uid == os.geteuid() and not own.st_mode & _WRITABLE_BY_OTHERS
    return folder if is_own and all(map(_guards_its_entries, parents)) else None


def _guards_its_entries(parent: os.stat_result) -> bool:
    """Whoever may write to a folder may swap what is in it, unless it is sticky."""
    is_closed = not parent.st_mode & _WRITABLE_BY_OTHERS or bool(parent.st_mode & stat.S_ISVTX)
    return is_closed and parent.st_uid in (0, os.geteuid())


@functools.cache
def announce_compiling() -> None:
    if sys.stderr is None or announce_in == "nowhere":
        return
    if announce_in == "anywhere" or sys.stderr.isatty():
        print("covey: compiling for this processor. It takes a few seconds, once.", file=sys.stderr, flush=True)
