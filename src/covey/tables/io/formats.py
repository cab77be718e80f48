"""What every reader shares: a file's format and packing, its columns' names, and remarks and errors for the caller."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.io import limits

ROW_ID = "row_id"
"""The name for a frame's row numbers, which a file holds without a name."""
Format = Literal["text", "JSON", "Parquet", ".npy", "workbook"]
Content = Path | bytes
"""A file on disk, or its bytes."""

FORMATS: dict[str, Format] = {
    ".csv": "text",
    ".tsv": "text",
    ".jsonl": "JSON",
    ".ndjson": "JSON",
    ".json": "JSON",
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".npy": ".npy",
    ".xlsx": "workbook",
    ".xlsm": "workbook",
    ".xls": "workbook",
    ".ods": "workbook",
}
_SIGNATURES: dict[bytes, Format] = {b"PAR1\x15": "Parquet", b"\x93NUMPY": ".npy", b'{"': "JSON"}
ZIP_SIGNATURE = b"PK\x03\x04"
CUT_SHORT = "it is cut short; copy or write it again"
_UNPACKING_STEP = 2**22


class Caution(str):
    """A note that records were left out or may be misread. It is shown even to a caller who asked for quiet."""


def and_more(n_others: int) -> str:
    return f" and {n_others:,} more" if n_others > 0 else ""


class NoRowsError(ValueError):
    """A file holds no row. In a folder, that is no fault."""


def column_names(header: list[str]) -> list[str]:
    """Distinct names: an empty one is numbered by its place, and a repeat by its count."""
    names: dict[str, None] = {}
    given = set(header)
    for place, cell in enumerate(header, 1):
        # Polars takes these names for patterns that select columns.
        name = stem = f"({cell})" if re.fullmatch(r"\*|\^.*\$", cell, re.DOTALL) else cell or f"column_{place}"
        count = 1
        while name in names or (name != cell and name in given):
            count += 1
            name = f"{stem}_{count}"
        names[name] = None
    return list(names)


def place_names(width: int) -> list[str]:
    """The names of columns that have none."""
    return column_names([""] * width)


def are_unnamed(names: list[str]) -> bool:
    return names == place_names(len(names))


class Hints(NamedTuple):
    """What the user says about a file, in place of what would be detected. See `read_table`."""

    sheet: str | None = None
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    learned: Mapping[str, Spelling] | None = None
    """How a model's own file was spelled."""


NO_HINTS = Hints()


def opened(content: Content) -> BinaryIO:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def size_of(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def bytes_at(content: Content, start: int, size: int) -> bytes:
    with opened(content) as file:
        file.seek(start)
        return file.read(size)


def _signature(path: Path) -> bytes:
    return bytes_at(path, 0, 64) if path.is_file() else b""  # A pipe can be read only once.


def is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz" or _signature(path).startswith(b"\x1f\x8b")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def format_of(path: Path) -> Format:
    """By the suffix or, where that says nothing, by the first bytes."""
    if (suffix := suffix_of(path)) in FORMATS:
        return FORMATS[suffix]
    opening = _signature(path)
    if not suffix and opening.startswith(ZIP_SIGNATURE):
        return "workbook"
    return next((kind for signature, kind in _SIGNATURES.items() if opening.startswith(signature)), "text")


def unpacked(path: Path) -> Iterator[bytes]:
    """A gzipped file's content, a stretch at a time."""
    n_bytes = 0
    with gzip.open(path) as file:
        while data := file.read(_UNPACKING_STEP):
            n_bytes += len(data)
            _check_gzip(path, n_bytes)
            yield data


def unpacked_size(path: Path) -> int:
    """That of a gzipped file, to judge by its trailer and by how well its opening is packed."""
    size = path.stat().st_size
    with path.open("rb") as packed, gzip.open(packed) as file:
        n_bytes = len(file.read(_UNPACKING_STEP))
        if n_bytes < _UNPACKING_STEP:
            return n_bytes
        estimate = n_bytes * size // packed.tell()
    # The trailer counts modulo 4 GB, and only the last of several joined files.
    n_bytes = max(estimate, int.from_bytes(bytes_at(path, size - 4, 4), "little"))
    _check_gzip(path, n_bytes)
    return n_bytes


def _check_gzip(path: Path, n_bytes: int) -> None:
    limits.check_unpacked(n_bytes, path.stat().st_size, limits.GZIP_FREE_BYTES, "if it is whole, unpack it first")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failure to make sense of a file into one sentence that names it."""
    from_polars = pl.exceptions.PolarsError, pl.exceptions.PanicException
    try:
        yield
    except (ValueError, LookupError, EOFError, zlib.error, gzip.BadGzipFile, *from_polars) as error:
        cause = CUT_SHORT if isinstance(error, EOFError) else str(error).partition("\n")[0].rstrip(".")
        raise (NoRowsError if isinstance(error, NoRowsError) else ValueError)(
            f"Cannot read {name}: {cause}."
        ) from error
