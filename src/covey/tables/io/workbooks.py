"""A workbook's table. Calamine reads the cells, once the sheet is known to fit in memory."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl

from covey.tables.io import limits
from covey.tables.io.formats import ZIP_SIGNATURE, Caution, Hints, NoRowsError
from covey.tables.io.headers import HEAD_ROWS, find_layout
from covey.tables.io.long_table import Cut
from covey.tables.io.trimming import Records, assemble, survey
from covey.tables.io.values import as_column, as_text, kinds_of, type_for

_STEP_BYTES = 2**23
_FILLED_CELL = r"""<(?:[a-z0-9]+:)?c(?: [^<>]*[^/<>])?>\s*<[^/]"""
_ADDRESS = r""" r=["'][A-Z]{1,3}[0-9]{1,9}"""


class _Extent(NamedTuple):
    n_filled: int
    last_row: int
    last_column: str

    def check(self, sheet: str) -> None:
        """Calamine holds the whole rectangle up to the farthest cells, empty or not."""
        width = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(self.last_column[::-1]))
        if self.last_row * width > limits.FREE_CELLS + limits.MAX_CELLS_PER_FILLED_CELL * self.n_filled:
            raise ValueError(
                f"the sheet {sheet!r} reaches to {self.last_column}{self.last_row} but has only {self.n_filled:,} "
                "filled cells; delete the stray cells in the rows below the table and the columns beside it"
            )


def cut_workbook(data: bytes, name: str, hints: Hints) -> Cut:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        extents = _measure_sheets(data) if data.startswith(ZIP_SIGNATURE) else {}
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            title, notes = _choose_sheet(book, extents, hints.sheet)
            if title in extents:
                extents[title].check(title)
            sheet = book.get_sheet_by_name(title, load_merged_cells=False)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, NotImplementedError, RuntimeError) as error:
        raise ValueError(f"it is not a readable workbook ({str(error).splitlines()[0]})") from error

    rows = sheet.to_python(empty_as_none=True)
    first_line = sheet.start[0] + 1 if sheet.start else 1
    del sheet
    while rows and all(cell is None or (type(cell) is str and not cell.strip()) for cell in rows[-1]):
        rows.pop()
    head = [["" if cell is None else as_text(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    layout = find_layout(head, range(first_line, first_line + len(head)), hints.header, "row")
    if not (body := rows[layout.first_row :]):
        raise NoRowsError("the table has no rows")

    columns = {}
    has_fractions_in_text = False
    for place in range(len(layout.names)):
        cells = [row[place] for row in body]
        kinds = kinds_of(cells)
        column = columns[str(place)] = _as_shown(as_column(cells, kinds, type_for(kinds or {str})))
        has_fractions_in_text |= column.dtype == pl.String and any(type(cell) is float and cell % 1 for cell in cells)
    lines = first_line + layout.first_row + np.arange(len(body))
    records = Records(pl.DataFrame(columns), lines, np.full(len(body), len(columns)))
    cut = assemble(name, [survey(records, layout)], layout)
    return cut._replace(notes=notes + cut.notes, usual_decimal="." if has_fractions_in_text else None)


def _as_shown(column: pl.Series) -> pl.Series:
    """A workbook stores whole numbers as floats."""
    if column.dtype != pl.Float64:
        return column
    whole = column.cast(pl.Int64, strict=False)
    return whole if whole.cast(pl.Float64).equals(column) else column


def _choose_sheet(book: Any, extents: dict[str, _Extent], wanted: str | None) -> tuple[str, list[str]]:
    """By default, the first visible sheet that has a tenth of the cells of the largest."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    titles = book.sheet_names
    if wanted is not None and wanted not in titles:
        raise ValueError(f"it has no sheet {wanted!r}, only {', '.join(map(repr, titles))}")
    if wanted is not None or len(titles) == 1:
        return wanted or titles[0], []
    sizes = dict.fromkeys(titles, 0)
    for each in book.sheets_metadata:
        if each.name in extents:
            sizes[each.name] = extents[each.name].n_filled
        elif each.typ == SheetTypeEnum.WorkSheet:
            sheet = book.get_sheet_by_name(each.name, load_merged_cells=False)
            sizes[each.name] = sheet.height * sheet.width
        sizes[each.name] *= each.visible == SheetVisibleEnum.Visible
    title, *others = (title for title, size in sizes.items() if 10 * size >= max(sizes.values()))
    if others:
        return title, [Caution(f"Read the sheet {title!r} but not {', '.join(map(repr, others))}; `sheet` chooses.")]
    return title, [f"Read the sheet {title!r}; `sheet` chooses another."]


def _measure_sheets(data: bytes) -> dict[str, _Extent]:
    """Check a zipped workbook's size, and measure its sheets if it is an .xlsx. Their own word for it may be wrong."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        n_bytes = sum(member.file_size for member in archive.infolist())
        limits.check_unpacked(n_bytes, len(data), limits.WORKBOOK_FREE_BYTES, "save the table as CSV")
        parts = _sheet_parts(archive)
        extents = {}
        for member in archive.infolist():
            # Reading to its end also proves that a part is no longer than it claims.
            with archive.open(member) as file:
                if member.filename in parts:
                    extents[parts[member.filename]] = _measure(file)
                else:
                    while file.read(_STEP_BYTES):
                        pass
        return extents


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each sheet's title, by the name of its part."""
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= set(archive.namelist()):
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): posixpath.join("xl", link.get("Target", "")).lstrip("/") for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        targets[value]: sheet.attrib["name"]
        for sheet in sheets
        for attribute, value in sheet.items()
        if attribute.endswith("}id") and value in targets
    }


def _measure(file: IO[bytes]) -> _Extent:
    extent = _Extent(0, 0, "")
    for text in _stretches(file):
        tags = pl.Series([text]).str.extract_all(_FILLED_CELL).explode().drop_nulls()
        addresses = tags.str.extract(_ADDRESS, 0).str.slice(len(' r="')).drop_nulls()
        rows = addresses.str.strip_chars_start("ABCDEFGHIJKLMNOPQRSTUVWXYZ").cast(pl.Int64)
        columns = addresses.str.strip_chars_end("0123456789").unique()
        extent = _Extent(
            extent.n_filled + len(tags),
            max(extent.last_row, int(rows.to_numpy().max(initial=0))),
            max([extent.last_column, *columns], key=lambda letters: (len(letters), letters)),
        )
    return extent


def _stretches(file: IO[bytes]) -> Iterator[str]:
    """A sheet's XML in stretches that overlap, so that no cell's tag is lost at a cut."""
    held = b""
    while data := file.read(_STEP_BYTES):
        yield (held + data).decode(errors="ignore")
        held = data[-200:]
