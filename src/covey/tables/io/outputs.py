"""Replacing a set of output files: all of them once they are whole, or none."""

import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from covey.tables.io.disk import naming_full_disk, private_scratch

# On Windows, files that are moved out of a closed folder would stay closed to other users.
_SCRATCH_MODE = 0o777 if os.name == "nt" else 0o700


@contextmanager
def replacing(folder: Path, inputs: Iterable[Path] = (), holds_rows: bool = True) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` if the block ends without an error.

    No file moves if one of them cannot, or would replace any of `inputs`. Each takes the permissions of the one that
    it replaces. A folder that `holds_rows` goes even if the process is killed.
    """
    with (
        naming_full_disk(folder, "the results", "write them to another disk"),
        private_scratch(_unused_name(folder), holds_rows, _SCRATCH_MODE) as scratch,
    ):
        yield scratch
        outputs = [folder / name for name in sorted(os.listdir(scratch))]
        check_outputs(outputs, inputs)
        for output in outputs:
            copy_access(output, scratch / output.name)
        _move_in([(scratch / output.name, output) for output in outputs])


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """As `replacing`, for one file. It yields the name to write under."""
    check_outputs([path], [])
    with replacing(path.parent, holds_rows=False) as scratch:
        yield scratch / path.name


def copy_access(earlier: Path, written: Path) -> None:
    """Give a new file the owner, group, mode and access list of an earlier one, if there is one."""
    if sys.platform == "win32" or not earlier.is_file():
        return
    old = earlier.stat()
    new = written.stat()
    with suppress(OSError):  # Some file systems have no permissions, and only root may give a file away.
        shutil.copystat(earlier, written)
    os.utime(written, ns=(new.st_atime_ns, new.st_mtime_ns))
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with suppress(OSError):
            os.chown(written, owner, group)
    if written.stat().st_gid != old.st_gid:  # What one group was allowed must not pass to another.
        with suppress(OSError):
            written.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)


def _unused_name(folder: Path) -> Path:
    if not folder.is_dir():
        if folder.exists():
            raise ValueError(f"{folder} is a file, not a folder for the results.")
        folder.mkdir(parents=True, exist_ok=True)
    return folder / f".covey-{uuid.uuid4().hex}"


def _move_in(moves: list[tuple[Path, Path]]) -> None:
    """Old files wait aside until the last new one is in. Windows refuses to move a file that a program has open."""
    old_files = []
    with ExitStack() as undo:
        for written, output in moves:
            try:
                if output is not moves[-1][1]:
                    if os.path.lexists(output):
                        old_files.append(_unused_name(output.parent))
                        os.replace(output, old_files[-1])
                        undo.callback(os.replace, old_files[-1], output)
                    undo.callback(output.unlink, missing_ok=True)
                os.replace(written, output)
            except PermissionError as error:
                raise PermissionError(
                    f"Cannot replace {output} ({error.strerror}); close it if it is open in another program."
                ) from error
        undo.pop_all()
    for path in old_files:
        path.unlink()


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse outputs that are folders, or are inputs under any name."""
    inputs = [path for path in inputs if path.exists()]
    for output in outputs:
        if output.is_dir():
            raise ValueError(f"{output} is a folder, so it cannot be written as a file.")
        if any(output.exists() and output.samefile(path) for path in inputs):
            raise ValueError(f"Writing {output} would overwrite the input; give another --out.")
        if any(output.resolve().is_relative_to(path.resolve()) for path in inputs if path.is_dir()):
            raise ValueError(f"{output} would be read with the input folder next time; give an --out outside it.")
