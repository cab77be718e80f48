"""Opening a file or a folder as a `LongTable`: its pieces, and how its cells are spelled."""

from functools import partial
from pathlib import Path

import polars as pl

from covey.tables.cells.spellings import infer_spellings, specimens
from covey.tables.io.cutting import cut_on_disk
from covey.tables.io.folders import conformed
from covey.tables.io.formats import NO_HINTS, Hints
from covey.tables.io.long_table import LongTable
from covey.tables.io.pieces import Piece
from covey.tables.io.reading import cut_members, total_bytes
from covey.tables.parallel import map_ahead

LARGE_BYTES = 256 * 2**20
"""Past this size, unpacked, the commands do not hold a table in memory."""
N_SPECIMENS = 5000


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

    all_pieces, shown = [], []
    for member, cut in zip(members, cuts, strict=True):
        all_pieces += (own := [piece._replace(keys=member.keys) for piece in cut.pieces])
        if cut.specimens is not None:
            shown += [conformed(rows, texts, member.keys) for rows in cut.specimens]
        elif texts:
            shown += map_ahead(look_at, own)
    sample = pl.concat(shown, rechunk=True) if shown else pl.DataFrame()
    spellings = infer_spellings(sample, hints.decimal, hints.day_first, found.usual_decimal, learned=hints.learned)
    return LongTable(all_pieces, schema, spellings, sample, found.notes, found.keys, scratch, found.gaps)
