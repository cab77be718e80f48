"""Folders for working copies, which are private and do not outlive the process, however it ends."""

import gc
import os
import shutil
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
