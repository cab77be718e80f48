"""A folder of files as one table: which files count, in what order, and the columns that they share."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from covey.tables.io.formats import FORMATS, Caution, and_more, format_of, suffix_of

_HIDDEN = (".", "_", "~$")
_DOUBTFUL_SUFFIXES = ("", ".txt", ".dat", ".json")
"""Beside other tables these are remarks or settings. They count only in a folder that has no other."""
_VERSIONED = {
    "_delta_log": "a Delta",
    "metadata/*.metadata.json*": "an Iceberg",
    ".hoodie*": "a Hudi",
    "snapshot/snapshot-*": "a Paimon",
}
"""What marks a table that keeps the files of its earlier versions beside the current ones."""
_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


class Member(NamedTuple):
    path: Path
    name: str
    """What messages call it."""
    keys: dict[str, str | None]
    """The columns that folders named key=value add."""


def list_members(path: Path) -> tuple[list[Member], list[str]]:
    """A file by itself, or the tables anywhere in a folder with part-2 before part-10; and remarks for the user."""
    path = Path(os.path.abspath(path)) if path.exists() else path
    if not path.is_dir():
        return [Member(path, path.name, {})], []
    inner = path
    while "=" in inner.name or inner.name == "data":  # It may be a part of such a table.
        inner = inner.parent
        _refuse_versioned(inner)
    # A link such as latest -> 2025 leads to the same files again.
    found = list({file.resolve(): file for file in _walk(path)}.values())
    files = list(filter(_is_table, found)) or [
        file for file in found if suffix_of(file) in _DOUBTFUL_SUFFIXES and file.stem.lower() != "readme"
    ]
    if not files:
        raise ValueError(f"The folder {path.name} holds no CSV, Parquet, JSON Lines, Excel or .npy file.")
    members = [
        Member(file, file.relative_to(path.parent).as_posix(), _keys(file.relative_to(path).parts[:-1]))
        for file in files
    ]
    for member in members:
        if format_of(member.path) != format_of(files[0]):
            raise ValueError(
                f"{members[0].name} and {member.name} have different formats; keep one table's files in the folder."
            )
    if twice := sorted({file.with_name(file.name + ".gz") for file in files} & set(files)):
        raise ValueError(f"{twice[0].name} and {twice[0].stem} would give the same rows twice; keep one in the folder.")
    others = sorted(file.name for file in set(found) - set(files))
    note = f"Left out {', '.join(others[:3])}{and_more(len(others) - 3)}, as not part of the table."
    are_all_remarks = all(name.lower().startswith(("readme", "licen")) for name in others)
    return members, [note if are_all_remarks else Caution(note)] * bool(others)


def _is_table(file: Path) -> bool:
    return suffix_of(file) in FORMATS.keys() - _DOUBTFUL_SUFFIXES or format_of(file) == "Parquet"


def _refuse_versioned(folder: Path) -> None:
    for pattern, kind in _VERSIONED.items():
        if any(folder.glob(pattern)):
            raise ValueError(
                f"{folder.name} is {kind} table, whose files may hold deleted or replaced rows; "
                "export its current rows as Parquet."
            )


def _walk(folder: Path) -> Iterator[Path]:
    _refuse_versioned(folder)
    for path in sorted(folder.iterdir(), key=_natural_order):
        if path.is_dir() and ("=" in path.name or not path.name.startswith(_HIDDEN)):
            yield from _walk(path)
        elif not path.name.startswith(_HIDDEN):
            yield path


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", path.name))], path.name


def _keys(folders: Iterable[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {unquote(key): None if value == _NULL_KEY else unquote(value) for key, value in pairs}


def shared_schema(members: Sequence[Member], schemas: Sequence[pl.Schema], index: Sequence[str]) -> pl.Schema:
    """The columns of the files and then of their folders.

    Files may differ in their order and width of numbers, and in the `index`, which pandas stores only if it has gaps.
    """
    if len(members) == 1 and not members[0].keys:
        return schemas[0]
    shared = pl.DataFrame()
    for member, schema in zip(members, schemas, strict=True):
        own = pl.DataFrame(schema={**schema, **{key: pl.String for key in member.keys if key not in schema}})
        if member is members[0] or own.schema == shared.schema:
            shared = own
            continue
        extra = [f"has {name!r}" for name in own.columns if name not in shared.schema and name not in index]
        lacking = [f"lacks {name!r}" for name in shared.columns if name not in own.schema and name not in index]
        clashing = [] if extra or lacking else _clashes(own.schema, shared.schema)
        if differences := extra[:2] + lacking[:2] + clashing[:2]:
            raise ValueError(
                f"The columns of {member.name} differ from those of {members[0].name}: it {' and '.join(differences)}. "
                "Give every file the same columns, or move it out of the folder."
            )
        shared = pl.concat([shared, own], how="diagonal_relaxed")
    return shared.schema


def _clashes(own: pl.Schema, shared: pl.Schema) -> list[str]:
    def fit_together(one: pl.DataType, other: pl.DataType) -> bool:
        if isinstance(one, pl.Array) and isinstance(other, pl.Array) and one.shape != other.shape:
            return False
        try:
            pl.concat([pl.DataFrame(schema={"cell": each}) for each in (one, other)], how="vertical_relaxed")
        except pl.exceptions.PolarsError:
            return False
        return pl.Null in (one, other) or pl.String in (one, other) or one.is_temporal() == other.is_temporal()

    return [
        f"has {dtype} and not {shared[name]} in {name!r}"
        for name, dtype in own.items()
        if name in shared and not fit_together(dtype, shared[name])
    ]


def conformed(
    cells: pl.DataFrame | pl.LazyFrame, schema: Mapping[str, pl.DataType], keys: Mapping[str, str | None]
) -> pl.DataFrame:
    """Some of a file's rows, with exactly these columns. Only those are read from a lazy frame."""
    own = cells.collect_schema()
    if list(own.items()) == list(schema.items()):
        return cells if isinstance(cells, pl.DataFrame) else cells.collect()
    added = {name: pl.lit(keys.get(name), pl.String) for name in schema if name not in own}
    wanted = [pl.col(name).cast(dtype) for name, dtype in schema.items()]
    return cells.lazy().with_columns(**added).select(wanted).collect()
