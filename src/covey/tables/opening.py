"""Opening a file or a folder as a `LongTable`: which way each file is cut, and how its cells are spelled."""

import codecs
import gzip
from functools import partial
from pathlib import Path

import polars as pl

from covey.tables import blocks, formats, pieces
from covey.tables.disk import scratch_file
from covey.tables.folders import Member, conformed, list_members, shared_schema
from covey.tables.formats import NO_HINTS, Hints
from covey.tables.layout import NoRowsError
from covey.tables.long_table import LongTable
from covey.tables.parallel import map_ahead
from covey.tables.pieces import Cut, Piece
from covey.tables.reading import read_members, shared_decimal
from covey.tables.spellings import infer_spellings, specimens

LARGE_BYTES = 256 * 2**20
"""Past this size, unpacked, the commands do not hold a table in memory."""
WHOLE_BYTES = 32 * 2**20
"""Up to this size, unpacked, a file that cannot be read from the middle is one piece."""
USUAL_PACKING = 4
N_SPECIMENS = 5000


def unpacked_bytes(path: Path) -> float:
    """About how much a file or a folder holds."""
    return sum(map(_unpacked_bytes, list_members(path)[0]))


def _unpacked_bytes(member: Member) -> float:
    size = member.path.stat().st_size
    if formats.is_zipped(member.path):
        return size * USUAL_PACKING
    if formats.format_of(member.path) != "Parquet":
        return size
    with formats.reading(member.name):
        _, n_rows, row_bytes = pieces.measure_parquet(member.path)
    return n_rows * row_bytes


def open_table(path: Path, scratch: Path, hints: Hints = NO_HINTS, is_shared: bool = False) -> LongTable:
    """Survey a table without holding it. Text is read through once, to count and check its rows.

    `scratch` is a folder for working copies, which must outlast the table. With `is_shared`, other machines will read
    the pieces, so each refers to the user's own file.
    """
    density = N_SPECIMENS / max(unpacked_bytes(path), 1)
    members, cuts, notes = read_members(path, partial(_cut, hints, None if is_shared else scratch, density))
    schema = shared_schema(members, [cut.schema for cut in cuts])
    texts = {name: dtype for name, dtype in schema.items() if dtype == pl.String}
    n_rows = sum(piece.n_rows for cut in cuts for piece in cut.pieces)

    def look_at(piece: Piece) -> pl.DataFrame:
        return specimens(piece.cells(texts), 1 + N_SPECIMENS * piece.n_rows // n_rows)

    all_pieces, shown = [], []
    for member, cut in zip(members, cuts, strict=True):
        all_pieces += (own := [piece._replace(keys=member.keys) for piece in cut.pieces])
        if cut.specimens is not None:
            shown += [conformed(rows, texts, member.keys) for rows in cut.specimens]
        elif texts:
            shown += map_ahead(look_at, own)
    sample = pl.concat(shown, rechunk=True) if shown else pl.DataFrame()
    spellings = infer_spellings(
        sample,
        hints.decimal,
        hints.day_first,
        shared_decimal([cut.usual_decimal for cut in cuts]),
        learned=hints.learned,
    )
    notes += dict.fromkeys(note for cut in cuts for note in cut.notes)
    keys = [key for key in members[0].keys if key not in cuts[0].schema]
    return LongTable(all_pieces, schema, spellings, sample, notes, keys, scratch)


def _cut(hints: Hints, scratch: Path | None, density: float, member: Member) -> Cut:
    kind = formats.format_of(member.path)
    if kind in ("text", "JSON"):
        cut = _cut_text(member, hints, scratch, density)
    elif kind == "workbook" or (formats.is_zipped(member.path) and _unpacked_bytes(member) <= WHOLE_BYTES):
        cut = pieces.leave_whole(member, hints)
    else:
        plain = member._replace(path=_copy(member.path, scratch)) if formats.is_zipped(member.path) else member
        cut = pieces.cut_parquet(plain) if kind == "Parquet" else pieces.cut_array(plain)
    if not cut.pieces:
        raise NoRowsError("the table has no rows")
    return cut


def _cut_text(member: Member, hints: Hints, scratch: Path | None, density: float) -> Cut:
    """Plain UTF-8 is cut where it lies. Other text is one piece if it is small, and is otherwise copied as UTF-8."""
    path, is_json = member.path, formats.format_of(member.path) == "JSON"
    is_small = _unpacked_bytes(member) <= WHOLE_BYTES
    if formats.is_zipped(path) and not is_small:
        path = _copy(path, scratch)
    opening = blocks.read_opening(path)
    if (formats.is_zipped(path) or not opening.strip()) or (is_json and formats.is_json_array(opening)):
        return pieces.leave_whole(member, hints)

    def cut(path: Path) -> Cut:
        if is_json:
            return blocks.cut_json_lines(path, member.name)
        return blocks.cut_delimited(path, member.name, hints, density)

    # Only UTF-16 and UTF-32 can pass for UTF-8 throughout, and they show zero bytes at once.
    encoding = hints.encoding or (formats.find_encoding(opening[: 2**20]) if b"\0" in opening[:1000] else "utf-8")
    has_old_breaks = b"\n" not in opening
    if codecs.lookup(encoding).name in formats.UTF8_NAMES and not has_old_breaks:
        try:
            return cut(path)
        except UnicodeDecodeError as error:
            encoding = hints.encoding or formats.find_encoding(bytes(error.object))
    if is_small:
        return pieces.leave_whole(member, hints)
    found = cut(_copy(path, scratch, encoding, has_old_breaks))
    return found._replace(notes=formats.encoding_notes(encoding) + found.notes)


def _copy(path: Path, scratch: Path | None, encoding: str | None = None, has_old_breaks: bool = False) -> Path:
    """A working copy that is not zipped and, if an `encoding` is given, is in UTF-8."""
    if scratch is None:
        raise ValueError("workers can read a large file in pieces only if it is not zipped, and text only as UTF-8")
    decoder, n_lines = codecs.getincrementaldecoder(encoding or "utf-8")(), 0
    with (gzip.open if formats.is_zipped(path) else open)(path, "rb") as source, scratch_file(scratch) as (file, copy):
        while data := source.read(blocks.BLOCK_BYTES):
            if encoding is not None:
                try:
                    data = decoder.decode(data).encode()
                except UnicodeDecodeError as error:
                    line = n_lines + error.object[: error.start].count(b"\n") + 1
                    raise ValueError(f"line {line} is not in {encoding}; give the right --encoding") from None
                data = data.replace(b"\r", b"\n") if has_old_breaks else data
                n_lines += data.count(b"\n")
            file.write(data)
    return copy
