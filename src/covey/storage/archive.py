"""The container: a ZIP archive of one JSON document, its arrays and a checksum. docs/model-file.md specifies it."""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

import covey
from covey.storage.migration import from_version_1

FORMAT = "covey model"
VERSION = 2
_DOCUMENT = "model.json"
_CHECKSUM = "checksum"
_REPACKED_BYTES = 2**24  # We never compress, but a small file that someone has zipped again may unpack to this.
_MAX_EMPTY_LINES = 2**24


class FileFault(ValueError):
    """Completes a sentence that begins with the file's name."""


def damaged(detail: str) -> FileFault:
    return FileFault(f"is damaged ({detail}); copy it again, or fit the model again")


def too_new(detail: str) -> FileFault:
    return FileFault(f"needs a newer covey than {covey.__version__} ({detail}); upgrade covey")


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def _checksum(contents: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for content in contents:
        digest.update(content)
    return digest.hexdigest().encode()


def write_archive(path: Path, model: Any, arrays: list[np.ndarray]) -> None:
    """The same model always gives the same bytes."""
    document = {"format": FORMAT, "version": VERSION, "covey": covey.__version__, "model": model}
    members = {_DOCUMENT: json.dumps(document, allow_nan=False, separators=(",", ":")).encode()}
    for number, array in enumerate(arrays):
        buffer = io.BytesIO()
        np.lib.format.write_array(buffer, array, version=(1, 0), allow_pickle=False)
        members[_array_name(number)] = buffer.getvalue()
    members[_CHECKSUM] = _checksum(members.values())
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content)
        file.flush()
        os.fsync(file.fileno())


def read_archive(data: bytes) -> tuple[Any, list[np.ndarray]]:
    """The model as JSON values, and read-only views of the arrays that it refers to."""
    if not data.startswith(b"PK"):
        raise FileFault("is not a covey model" if data else "is empty, not a covey model")
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile:
        raise damaged("its end is missing or unreadable") from None
    if _DOCUMENT not in archive.namelist():
        raise FileFault(f"is damaged or not a covey model: it has no {_DOCUMENT}")
    allowance = len(data) + _REPACKED_BYTES

    def read(name: str) -> bytes:
        nonlocal allowance
        entry = archive.getinfo(name)
        allowance -= entry.file_size
        if allowance < 0 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged("it claims to hold more than it does")
        with archive.open(entry) as member:
            return member.read(entry.file_size)

    contents = [read(_DOCUMENT)]
    document = json.loads(contents[0])
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise FileFault("is not a covey model")
    if document["version"] > VERSION:
        raise too_new(f"its format is version {document['version']}")
    n_arrays = sum(name.endswith(".npy") for name in archive.namelist())
    contents += [read(_array_name(number)) for number in range(n_arrays)]
    if _checksum(contents) != read(_CHECKSUM):
        raise damaged("it has changed since it was written")
    model = from_version_1(document["model"]) if document["version"] == 1 else document["model"]
    return model, [_array(content) for content in contents[1:]]


def _array(content: bytes) -> np.ndarray:
    """`np.load` would allocate whatever the header asks for before it finds that the cells are not there."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    cells = np.frombuffer(content, dtype, offset=stream.tell())  # It refuses objects.
    return shaped(cells, shape, "F" if is_fortran else "C")


def shaped(cells: np.ndarray, shape: Sequence[int], order: Literal["C", "F"] = "C") -> np.ndarray:
    if math.prod(shape) != len(cells) or math.prod(max(side, 1) for side in shape) > len(cells) + _MAX_EMPTY_LINES:
        raise damaged("an array does not have its stated shape")
    return cells.reshape(shape, order=order)
