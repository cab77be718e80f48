"""Private folders for working copies, which do not outlive the process, and what to say when the disk is full."""

import errno
import gc
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_JANITOR = """
import os, shutil, sys, time
sys.stdin.read()
for _ in range(50):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""
"""A program whose input ends when this process does, even if it is killed."""
_waiting_janitors: list[subprocess.Popen] = []
_TEMP_ON_DISK = "/var/tmp"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def private_scratch(folder: Path, is_watched: bool = True, mode: int = 0o700) -> Iterator[Path]:
    """Make a folder that goes when the block ends. Watching it costs a small process, which waits idle."""
    janitor = _start_janitor(folder) if is_watched else None
    failure = None
    try:
        folder.mkdir(mode)
        yield folder
    except BaseException as error:
        failure = error
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            # Windows keeps a file while it is mapped, and the frames of an interrupted pass still hold their maps.
            traceback.clear_frames(failure.__traceback__ if failure else None)
            gc.collect()
            shutil.rmtree(folder, ignore_errors=True)
        if janitor and folder.exists():
            _waiting_janitors.append(janitor)
        elif janitor:
            with janitor:
                janitor.kill()


def _start_janitor(folder: Path) -> subprocess.Popen | None:
    if getattr(sys, "frozen", False) or not sys.executable:  # There is no Python to start.
        return None
    try:
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _JANITOR, os.path.abspath(folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # A signal to the terminal's processes must not end it too.
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError:
        return None


class FullDiskError(OSError):
    """Its message says what to do."""


@contextmanager
def naming_full_disk(folder: Path, what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except FullDiskError:
        raise
    except Exception as error:
        # Polars keeps the system's words, but not its number. Writing a picture does not import it.
        is_from_disk = isinstance(error, OSError) or type(error).__module__.startswith("polars")
        if not is_from_disk or not any(os.strerror(number) in str(error) for number in _NO_ROOM):
            raise
        raise FullDiskError(f"There is no room for {what} in {folder}; free some space, or {remedy}.") from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for large files, which goes when the block ends. It is on a disk: /tmp is often in memory."""
    is_on_disk = "TMPDIR" not in os.environ and os.access(_TEMP_ON_DISK, os.W_OK)
    parent = Path(os.path.abspath(_TEMP_ON_DISK if is_on_disk else tempfile.gettempdir()))
    with private_scratch(parent / f"covey-{uuid.uuid4().hex}") as folder:
        yield folder


@contextmanager
def scratch_file(folder: Path) -> Iterator[tuple[BinaryIO, Path]]:
    """A new file in a scratch folder, open for writing."""
    with naming_full_disk(folder.parent, "a working copy of the rows", "set TMPDIR to a folder on another disk"):
        descriptor, name = tempfile.mkstemp(dir=folder)
        with open(descriptor, "wb") as file:
            yield file, Path(name)
