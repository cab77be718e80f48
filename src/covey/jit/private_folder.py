"""The last resort for caches, where neither the installed package nor the home folder can be written to."""

import os
import stat
import tempfile
from pathlib import Path

_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


def private_folder() -> Path | None:
    """A temporary folder that outlives the process, or None if another user could put code in it."""
    if not hasattr(os, "geteuid"):
        return None
    try:
        folder = Path(tempfile.gettempdir()).resolve() / f"covey-{os.geteuid()}"
        folder.mkdir(0o700, exist_ok=True)
        own, parents = folder.lstat(), [parent.stat() for parent in folder.parents]
    except OSError:
        return None
    is_own = stat.S_ISDIR(own.st_mode) and own.st_uid == os.geteuid() and not own.st_mode & _WRITABLE_BY_OTHERS
    return folder if is_own and all(map(_guards_its_entries, parents)) else None


def _guards_its_entries(parent: os.stat_result) -> bool:
    """Whoever may write to a folder may swap what is in it, unless it is sticky."""
    is_closed = not parent.st_mode & _WRITABLE_BY_OTHERS or bool(parent.st_mode & stat.S_ISVTX)
    return is_closed and parent.st_uid in (0, os.geteuid())
