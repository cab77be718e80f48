"""Room on the disk: working copies that go when they are done with, and what is said when there is none."""

import errno
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from covey.tables.io.scratch import private_scratch

_TEMP_ON_DISK = "/var/tmp"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
