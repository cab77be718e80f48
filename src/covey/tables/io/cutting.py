"""Which reader a file goes to, and what is done to its bytes first."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import polars as pl

from covey.tables.io import formats, json_records, limits
from covey.tables.io.blocks import OPENING_BYTES, as_utf8, find_form
from covey.tables.io.delimited import cut_delimited
from covey.tables.io.disk import scratch_file
from covey.tables.io.folders import Member
from covey.tables.io.formats import Content, Hints, NoRowsError
from covey.tables.io.long_table import Cut, Piece, Sampler, cut_array
from covey.tables.io.parquet import cut_parquet, read_footer
from covey.tables.io.workbooks import cut_workbook

WHOLE_BYTES = 32 * 2**20
"""Up to this size, unpacked, a file that cannot be read from the middle is one piece."""


def unpacked_bytes(member: Member) -> float:
    """About how much a file holds."""
    with formats.reading(member.name):
        if member.path.is_file() and formats.is_zipped(member.path):
            return formats.unpacked_size(member.path)
        if formats.format_of(member.path) != "Parquet" or not member.path.is_file():
            return member.path.stat().st_size
        footer = read_footer(member.path)
    return footer.n_rows * footer.row_bytes


def cut_in_memory(member: Member, hints: Hints) -> Cut:
    """Pieces that hold their rows."""
    kind = formats.format_of(member.path)
    data = b"".join(formats.unpacked(member.path)) if formats.is_zipped(member.path) else member.path.read_bytes()
    _check_filled(data, kind)
    if kind == "workbook":
        return _with_rows(cut_workbook(data, member.name, hints), [])
    if kind not in ("text", "JSON"):
        return _cut(data, kind, member.name, hints, None, [])
    form = find_form(data, hints.encoding)
    data = data if form.is_plain else b"".join(as_utf8(data, form))
    if kind == "JSON" and json_records.is_array(data):
        data = b"".join(json_records.as_lines(data))
    return _cut(data, kind, member.name, hints, None, form.notes)


def cut_on_disk(member: Member, hints: Hints, scratch: Path | None, sample: Sampler) -> Cut:
    """Pieces that read their rows when asked: from the file itself, or from a working copy in `scratch`."""
    path = member.path
    kind = formats.format_of(path)
    is_small = unpacked_bytes(member) <= WHOLE_BYTES
    if kind == "workbook" or (formats.is_zipped(path) and is_small):
        return _leave_whole(member, hints)
    if formats.is_zipped(path):
        stretches = formats.unpacked(path)
        path = _copy(limits.checking_lines(stretches) if kind == "text" else stretches, scratch)
    _check_filled(path, kind)
    if kind not in ("text", "JSON"):
        return _cut(path, kind, member.name, hints, sample, [])
    form = find_form(path, hints.encoding)
    if not form.is_plain:
        if is_small:
            return _leave_whole(member, hints)
        path = _copy(as_utf8(path, form), scratch)
    if kind == "JSON" and json_records.is_array(path):
        if is_small:
            return _leave_whole(member, hints)
        path = _copy(json_records.as_lines(path), scratch)
    return _cut(path, kind, member.name, hints, sample, form.notes)


def _check_filled(content: Content, kind: formats.Format) -> None:
    if formats.size_of(content) <= OPENING_BYTES and not formats.bytes_at(content, 0, OPENING_BYTES).strip():
        raise (NoRowsError if kind in ("text", "JSON") else ValueError)("the file is empty")


def _cut(
    content: Content, kind: formats.Format, name: str, hints: Hints, sample: Sampler | None, notes: list[str]
) -> Cut:
    if kind == "text":
        cut = cut_delimited(content, name, hints, sample)
    elif kind == "JSON":
        cut = json_records.cut_json(content, name, keeps_rows=sample is None)
    else:
        cut = cut_parquet(content, name) if kind == "Parquet" else cut_array(content, name)
    return _with_rows(cut, notes)


def _with_rows(cut: Cut, notes: list[str]) -> Cut:
    if not cut.pieces or not cut.schema:
        raise NoRowsError("the table has no rows")
    return cut._replace(notes=notes + cut.notes)


def _leave_whole(member: Member, hints: Hints) -> Cut:
    """One piece, for a file that can be read only from its start."""
    cut = cut_in_memory(member, hints)
    n_rows = sum(piece.n_rows for piece in cut.pieces)
    return cut._replace(pieces=[Piece(member.name, 0, n_rows, partial(_whole_cells, member, hints))])


def _whole_cells(member: Member, hints: Hints) -> pl.DataFrame:
    return cut_in_memory(member, hints).cells()


def _copy(stretches: Iterable[bytes], scratch: Path | None) -> Path:
    if scratch is None:
        raise ValueError(
            "workers can read a large file in pieces only if it is not zipped, is no JSON array, and has text in UTF-8"
        )
    with scratch_file(scratch) as (file, copy):
        file.writelines(stretches)
    return copy
