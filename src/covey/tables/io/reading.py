"""Reading a file or a folder, whole or as a `LongTable`: first its cells as given, then what they mean."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from covey.core.capacity import require_memory
from covey.forks import require_polars
from covey.tables.cells.spellings import Spelling, apply_spellings, infer_spellings, specimens, strip_text
from covey.tables.io import formats
from covey.tables.io.cutting import cut_in_memory, cut_on_disk, unpacked_bytes
from covey.tables.io.folders import Member, conformed, list_members, shared_schema
from covey.tables.io.formats import NO_HINTS, ROW_ID, Caution, Hints, NoRowsError, and_more
from covey.tables.io.long_table import NO_GAPS, Cut, LongTable, Piece
from covey.tables.parallel import map_ahead

COPIES_IN_MEMORY = 4
LARGE_BYTES = 256 * 2**20
"""Past this size, unpacked, the commands do not hold a table in memory."""
N_SPECIMENS = 5000


class TableFile(NamedTuple):
    """A file's cells as given, and remarks for the user on how they were found."""

    cells: pl.DataFrame
    notes: list[str]
    usual_decimal: str | None = None
    """The decimal mark that the file's format implies, for numbers that do not show theirs."""
    keys: Sequence[str] = ()
    """The columns that are no part of the rows themselves: a frame's index, and those from the names of folders."""
    files: Sequence[tuple[str, int]] = ()
    """Each file's name and number of rows."""
    gaps: np.ndarray = NO_GAPS
    """For each record among the rows that was left out, the number of rows above it."""

    def locate(self, number: int) -> str:
        """Words for a row, counted from 1."""
        for name, n_rows in self.files:
            if number <= n_rows:
                return f"{number:,} of {name}"
            number -= n_rows
        return f"{number:,}"

    def spellings(self, hints: Hints = NO_HINTS) -> dict[str, Spelling]:
        return infer_spellings(self.cells, hints.decimal, hints.day_first, self.usual_decimal, learned=hints.learned)

    def interpret(self, spellings: dict[str, Spelling]) -> tuple[pl.DataFrame, list[str]]:
        """The table with its numbers and dates parsed, and all remarks on reading it."""
        table, notes = apply_spellings(self.cells, spellings)
        return strip_text(table), [*self.notes, *map(Caution, notes)]


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
) -> pl.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, JSON Lines or .npy file as people really save it.

    Titles, empty records and totals are left out, with a warning that says where they stood.

    Numbers are read through decimal commas, thousands marks,
    currency signs and units; 12% is 0.12. Codes with leading zeros and the text ``NA`` stay text. So does a column
    that can be read in two ways, such as 01/02/2024, until `decimal` or `day_first` settles it.

    Parameters
    ----------
    path : str or path
        The file, which may be gzipped. Its suffix gives the format, or else its first bytes do. Or a
        folder of such files with the same columns, in which a subfolder named ``key=value`` adds a column.
    sheet : str, optional
        A workbook's sheet. By default, the first that holds a table.
    header : bool, optional
        Whether a row names the columns. Unnamed columns become ``column_1``, ``column_2`` and so on.
    separator, encoding : str, optional
        Those of a text file. Detected by default.
    decimal : {".", ","}, optional
        The decimal mark. Detected by default.
    day_first : bool, optional
        Whether 01/02/2024 is in February. Detected by default.

    Returns
    -------
    polars.DataFrame
    """
    require_polars()
    found = read_cells(path, Hints(sheet, header, separator, encoding), "KMeans and `covey fit` can stream it.")
    warn_of(found.notes)
    if formats.format_of(list_members(Path(path))[0][0].path) == "Parquet":  # pandas shows no such column either
        found = found._replace(cells=found.cells.drop(key for key in found.keys if key.startswith(ROW_ID)))
    return found.interpret(found.spellings(Hints(decimal=decimal, day_first=day_first)))[0]


def warn_of(notes: list[str]) -> None:
    for note in notes:
        if isinstance(note, Caution):
            warnings.warn(str(note), stacklevel=3)


def read_cells(path: str | os.PathLike[str], hints: Hints = NO_HINTS, advice: str = "") -> TableFile:
    """The table in a file or a folder, with no cell changed. `advice` is for one that does not fit in memory."""
    path = Path(path)
    require_memory(int(COPIES_IN_MEMORY * total_bytes(path)), f"Holding {path.name}", advice)
    found = cut_members(path, lambda member: cut_in_memory(member, hints))
    parts = []
    for member, cut in zip(found.members, found.cuts, strict=True):
        with formats.reading(member.name):
            parts.append(conformed(cut.cells(), found.schema, member.keys))
    sizes = [(member.name, part.height) for member, part in zip(found.members, parts, strict=True)]
    return TableFile(pl.concat(parts), found.notes, found.usual_decimal, found.keys, sizes, found.gaps)


def total_bytes(path: Path) -> float:
    """About how much a file or a folder holds, unpacked."""
    return sum(map(unpacked_bytes, list_members(path)[0]))


class CutFiles(NamedTuple):
    """The files of one table that have rows, and what holds for all of them. See `TableFile`."""

    members: list[Member]
    cuts: list[Cut]
    schema: pl.Schema
    notes: list[str]
    usual_decimal: str | None
    keys: list[str]
    gaps: np.ndarray


def cut_members(path: Path, cut: Callable[[Member], Cut]) -> CutFiles:
    listed, notes = list_members(path)
    members = []
    cuts = []
    for member in listed:
        try:
            with formats.reading(member.name):
                cuts.append(cut(member))
            members.append(member)
        except NoRowsError:
            if member is listed[-1] and not members:
                raise
    index = list(dict.fromkeys(name for each in cuts for name in each.index_columns))
    marks = {each.usual_decimal for each in cuts}
    starts = np.cumsum([0, *(sum(piece.n_rows for piece in each.pieces) for each in cuts)])
    return CutFiles(
        members=members,
        cuts=cuts,
        schema=shared_schema(members, [each.schema for each in cuts], index),
        notes=notes + (_notes_by_file(members, cuts) if path.is_dir() else cuts[0].notes),
        usual_decimal=marks.pop() if len(marks) == 1 else None,
        keys=index + [key for key in members[0].keys if key not in cuts[0].schema],
        gaps=np.concatenate([start + each.gaps for start, each in zip(starts, cuts, strict=False)]),
    )


def _notes_by_file(members: list[Member], cuts: list[Cut]) -> list[str]:
    names: dict[str, list[str]] = {}
    for member, cut in zip(members, cuts, strict=True):
        for note in cut.notes:
            names.setdefault(note, []).append(member.name)
    return [type(note)(f"{files[0]}{and_more(len(files) - 1)}: {note}") for note, files in names.items()]


def open_table(path: Path, scratch: Path, hints: Hints = NO_HINTS, is_shared: bool = False) -> LongTable:
    """Survey a table without holding it. Text is read through once, to count and check its rows.

    `scratch` is a folder for working copies, which must outlast the table. With `is_shared`, other machines will read
    the pieces, so each refers to the user's own file.
    """
    density = N_SPECIMENS / max(total_bytes(path), 1)

    def draw(rows: pl.DataFrame) -> pl.DataFrame:
        return specimens(rows, 1 + int(density * (rows.estimated_size() + rows.height * rows.width)))

    found = cut_members(path, partial(cut_on_disk, hints=hints, scratch=None if is_shared else scratch, sample=draw))
    members, cuts, schema, *_ = found
    texts = {name: dtype for name, dtype in schema.items() if dtype == pl.String}
    n_rows = sum(piece.n_rows for cut in cuts for piece in cut.pieces)

    def look_at(piece: Piece) -> pl.DataFrame:
        return specimens(piece.cells(texts), 1 + N_SPECIMENS * piece.n_rows // n_rows)

    all_pieces = []
    shown = []
    for member, cut in zip(members, cuts, strict=True):
        is_alike = cut.schema.names() == schema.names()
        own = [piece._replace(keys=member.keys, text=piece.text if is_alike else None) for piece in cut.pieces]
        all_pieces += own
        if cut.specimens is not None:
            shown += [conformed(rows, texts, member.keys) for rows in cut.specimens]
        elif texts:
            shown += map_ahead(look_at, own)
    sample = pl.concat(shown, rechunk=True) if shown else pl.DataFrame()
    spellings = infer_spellings(sample, hints.decimal, hints.day_first, found.usual_decimal, learned=hints.learned)
    return LongTable(all_pieces, schema, spellings, sample, found.notes, found.keys, scratch, found.gaps)
