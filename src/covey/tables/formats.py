"""What whole files and pieces of files share: their formats, their encodings, and the wording of a failure."""

import gzip
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from covey.tables.layout import NoRowsError, column_names
from covey.tables.spellings import Spelling

Format = Literal["text", "JSON", "Parquet", ".npy", "workbook"]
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
UTF8_NAMES = ("ascii", "utf-8", "utf-8-sig")
CUT_SHORT = "it is cut short; copy or write it again"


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


def is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def format_of(path: Path) -> Format:
    return FORMATS.get(suffix_of(path), "text")


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a failure to make sense of a file into one sentence that names it."""
    try:
        yield
    except (ValueError, LookupError, EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError) as error:
        cause = CUT_SHORT if isinstance(error, EOFError) else str(error).partition("\n")[0].rstrip(".")
        raise (NoRowsError if isinstance(error, NoRowsError) else ValueError)(
            f"Cannot read {name}: {cause}."
        ) from error


def find_encoding(data: bytes) -> str:
    if data.isascii() and b"\0" not in data and b"\x1b" not in data:  # UTF-16 and ISO 2022 would have these.
        return "ascii"  # The detector takes longer to say so than Polars takes to read the text.
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data), encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
    if encoding is None:
        raise ValueError("it is not text, and its suffix is not .xlsx, .parquet or .npy")
    return encoding


def encoding_notes(encoding: str) -> list[str]:
    return [] if encoding.lower() in UTF8_NAMES else [f"Read the text as {encoding}; --encoding chooses another."]


def scan_parquet(source: Path | bytes) -> pl.LazyFrame:
    if isinstance(source, bytes):
        opening, ending = source[:4], source[-4:]
    else:
        with source.open("rb") as file:
            opening = file.read(4)
            file.seek(max(source.stat().st_size - 4, 0))
            ending = file.read(4)
    if opening in (b"", b"PAR1") and ending != b"PAR1":
        raise EOFError
    return flatten(pl.scan_parquet(source, glob=False, hive_partitioning=False))


def is_json_array(data: bytes) -> bool:
    return data[:1000].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")


def json_cells(data: bytes, n_lines_above: int = 0) -> pl.DataFrame:
    if n_lines_above == 0 and is_json_array(data):
        records = pl.read_json(data, infer_schema_length=None)
    else:
        try:
            records = pl.read_ndjson(data, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            # Polars refuses the NaN that Python writes, and does not say which line is at fault.
            lines = enumerate(data.decode().split("\n"), n_lines_above + 1)
            parsed = [_json_record(line, number) for number, line in lines if line.strip()]
            records = pl.DataFrame(parsed, infer_schema_length=None, strict=False)
    return flatten(records.lazy()).collect()


def _json_record(line: str, number: int) -> dict[str, object]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {number} is not valid JSON ({error.msg})") from None
    if not isinstance(record, dict):
        raise ValueError(f"line {number} is not a JSON object")
    return record


def flatten(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Distinct names, and a column for each field of a record."""
    names = frame.collect_schema().names()
    if renamed := {old: new for old, new in zip(names, column_names(names), strict=True) if old != new}:
        frame = frame.rename(renamed)
    while records := [name for name, dtype in frame.collect_schema().items() if dtype == pl.Struct]:
        frame = frame.unnest(records, separator=".")
    return frame
