"""Replacing a set of output files: all of them once they are whole, or none."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from covey.tables.disk import naming_full_disk


@contextmanager
def replacing(folder: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files move into `folder` if the block ends without an error.

    No file moves if one of them cannot, or would replace any of `inputs`.
    """
    scratch = _unused_name(folder)
    scratch.mkdir()  # On Windows, the files of a temporary folder would stay closed to other users.
    try:
        with naming_full_disk(folder, "the results", "write them to another disk"):
            yield scratch
        outputs = [folder / name for name in sorted(os.listdir(scratch))]
        check_outputs(outputs, inputs)
        _move_in([(scratch / output.name, output) for output in outputs])
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """As `replacing`, for one file. It yields the name to write under."""
    check_outputs([path], [])
    scratch = _unused_name(path.parent)
    try:
        with naming_full_disk(path.parent, "the results", "write them to another disk"):
            yield scratch
        _move_in([(scratch, path)])
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise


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
