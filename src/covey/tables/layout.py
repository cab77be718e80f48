"""Finding the table in a grid of cells: under its title and header, above its totals and footnotes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from covey.tables.numbers import MISSING_WORDS, evaluated, parse_numbers

HEAD_ROWS = 100
MAX_ROWS_ABOVE = 30
MAX_ROWS_BELOW = 10
TOTALS_NOTE = "Left out the last row, which holds totals."
_IS_BLANK = ~pl.first().str.contains(r"\S").fill_null(False)
_FIGURE = re.compile(r"\W{0,3}\d(?:[\d\W]|[eET](?=[-+\d]))*Z?")
_TOTAL = re.compile(r"\W*((grand |sub)?total[es]?|sum(m[ae])?|gesamt|totaal|итого|合计|合計)\b", re.IGNORECASE)


class NoRowsError(ValueError):
    """A file holds no row. In a folder, that is no fault."""


class Layout(NamedTuple):
    names: list[str]
    """The header's cells; empty for a column that has no name."""
    first_row: int
    notes: list[str]


def find_layout(head: list[list[str]], header: bool | None = None) -> Layout:
    """Where the data begins among a file's first rows, and what its columns are called."""
    rows = [[cell.strip() for cell in row] for row in head]
    filled = [index for index, row in enumerate(rows) if any(row) and not _is_comment(row)]
    if not filled:
        raise NoRowsError("the table has no rows")
    lower = [rows[index] for index in filled[len(filled) // 2 :]]
    figures = _figure_columns(lower)
    top = _top_row(rows, filled, figures, lower)
    if header is None:
        header = _is_header(rows[top], figures, [rows[index] for index in filled if index > top])
    while not header and top - 1 in filled and _is_sparse_data(rows[top - 1], rows[top], figures):
        top -= 1

    notes = (
        [f"Left out what stands above the table, which begins in row {top + 1}."] if any(map(any, rows[:top])) else []
    )
    if not header:
        width = Counter(map(len, lower)).most_common(1)[0][0]
        return Layout([""] * width, top, [*notes, "The first row is data, not a header; --header says otherwise."])
    if top + 2 < len(rows) and _is_units(rows[top + 1], figures):
        return Layout(rows[top], top + 2, [*notes, "Left out the row of units under the header."])
    return Layout(rows[top], top + 1, notes)


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(("# ", "```")) and not any(row[1:]) and not row[0].startswith("# of")


def _is_figure(cell: str) -> bool:
    return _FIGURE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not _is_figure(cell) and cell.lower() not in MISSING_WORDS and cell.lower().lstrip("+-") != "inf"


def _cells(row: list[str], columns: list[int]) -> list[str]:
    return [row[column] if column < len(row) else "" for column in columns]


def _figure_columns(rows: list[list[str]]) -> list[int]:
    """Columns that mostly hold numbers or dates. A word in one of them marks a header."""
    lead = Counter[int]()
    for row in rows[-20:]:
        for column, cell in enumerate(row):
            lead[column] += 1 if _is_figure(cell) else -2 * _is_word(cell)
    return [column for column, count in lead.items() if count > 0]


def _top_row(rows: list[list[str]], filled: list[int], figures: list[int], lower: list[list[str]]) -> int:
    """The header, or the first row of data if there is none. Titles are narrower, or stand apart."""
    usual = sorted(sum(map(bool, row)) for row in lower)[len(lower) // 2]
    best, best_rank = filled[0], (0, False)
    for index in filled[:MAX_ROWS_ABOVE]:
        row = rows[index]
        cells = _cells(row, figures)
        is_wide = 2 * sum(map(bool, row)) > usual and not row[0].endswith(":")
        n_figures, n_words = sum(map(_is_figure, cells)), sum(map(_is_word, cells))
        if figures and n_figures > n_words and (is_wide or 2 * n_figures > len(figures)) and row[0][-1:] != ":":
            has_header = best < index and 2 * sum(map(bool, rows[best])) > usual
            return best if has_header else index
        is_joined = index + 1 == len(rows) or any(rows[index + 1])
        rank = (len(set(row) - {""}) + (row[0] == "" and all(row[1:])), is_joined)
        if rank > best_rank and not row[0].endswith(":"):
            best, best_rank = index, rank
        if not figures and is_wide and is_joined and rank[0] >= usual:
            break
    return best


def _is_header(row: list[str], figures: list[int], below: list[list[str]]) -> bool:
    if not below:
        return not any(map(_is_figure, row))
    if not figures:
        n_repeated = sum(any(_cells(other, [column]) == [cell] for other in below) for column, cell in enumerate(row))
        return 2 * n_repeated <= len(row) or row in below
    cells = _cells(row, figures)
    n_words = sum(map(_is_word, cells))
    if n_words and (2 * n_words >= len(cells) or all(map(_is_word, _cells(row, figures[:1])))):
        return True
    # Numbers can be names too: years, or the 0, 1, 2 that pandas writes.
    named = [column for column, cell in zip(figures, cells, strict=True) if cell.isdecimal()]
    values = [int(row[column]) for column in named]
    steps = {after - before for before, after in pairwise(values)}
    under = [cell for other in below for cell in _cells(other, named) if cell]
    if len(steps) != 1 or steps == {0} or len(values) + n_words < sum(map(bool, cells)):
        return False
    if all(1900 <= value <= 2100 for value in values):
        return 2 * sum(cell.isdecimal() and 1900 <= int(cell) <= 2100 for cell in under) < len(under)
    return values[0] == 0 and steps == {1} and 10 * sum(cell.isdecimal() for cell in under) < len(under)


def _is_sparse_data(row: list[str], following: list[str], figures: list[int]) -> bool:
    return len(row) == len(following) and not any(map(_is_word, _cells(row, figures)))


def _is_units(row: list[str], figures: list[int]) -> bool:
    """Words stand over the figures, and nothing over the columns of text but words in brackets. Or all are dashes."""
    if len(figures) > 1 and set("".join(row)) == {"-"}:
        return True
    others = [cell for column, cell in enumerate(row) if column not in figures and cell not in ("", "-")]
    cells = _cells(row, figures)
    has_unit = any(_is_word(cell) and (len(cells) > 1 or cell[0] in "([") for cell in cells)
    return has_unit and not any(map(_is_figure, cells)) and all(cell[0] in "([" for cell in others)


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


def trim(body: pl.DataFrame, layout: Layout) -> tuple[pl.DataFrame, list[str]]:
    """Name the columns, and leave out empty rows, empty unnamed columns, repeated headers, totals and footnotes."""
    body, notes = without_footnotes(body)
    kept = filled_columns(body, layout)
    body = named(data_rows(body, layout), layout, kept)
    if body.height >= 3 and is_totals(body[-1], [body]):
        return body.head(-1), [*layout.notes, *notes, TOTALS_NOTE]
    return body, [*layout.notes, *notes]


def filled_columns(body: pl.DataFrame, layout: Layout) -> set[int]:
    """The places of the columns that have a name or a cell."""
    pairs = enumerate(zip(layout.names, body, strict=True))
    return {
        place for place, (name, column) in pairs if name or not (_blank(column[:10]).all() and _blank(column).all())
    }


def named(body: pl.DataFrame, layout: Layout, kept: set[int]) -> pl.DataFrame:
    names = column_names([layout.names[place] for place in sorted(kept)])
    return pl.DataFrame([body.to_series(place).alias(name) for place, name in zip(sorted(kept), names, strict=True)])


def data_rows(body: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """All but the empty rows and the repeats of the header. It may be any stretch of a table."""
    is_left_out = _all(map(_blank, body))
    titled = [(name, column) for name, column in zip(layout.names, body, strict=True) if name]
    if len(titled) > 1 and all(column.dtype == pl.String for _, column in titled):
        is_left_out |= _all(column.eq_missing(name) for name, column in titled)
    return body.filter(~is_left_out) if is_left_out.any() else body


def _all(masks: Iterator[pl.Series]) -> pl.Series:
    """Where every mask is true. Later ones are not computed once the answer is nowhere."""
    both = next(masks)
    while both.any() and (mask := next(masks, None)) is not None:
        both &= mask
    return both


def _blank(column: pl.Series) -> pl.Series:
    return evaluated(_IS_BLANK, column) if column.dtype == pl.String else column.is_null()


def without_footnotes(body: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A footnote is a lone text in the first column, after a gap or marked as a comment."""
    tails = [column.tail(HEAD_ROWS).to_list() for column in body]
    filled = [tail[-MAX_ROWS_BELOW - 1 :] for tail in tails if any(map(_shown, tail))]
    rows = [list(map(_shown, row)) for row in zip(*filled, strict=True)]
    n_rows = len(rows)
    for index in range(len(rows) - 1, 0, -1):
        row = rows[index]
        if any(row[1:]) or _is_figure(row[0]) or (len(row) == 1 and row[0] and not _is_comment(row)):
            break
        if not any(row) or (_is_comment(row) and not any(map(any, rows[index + 1 : n_rows]))):
            n_rows = index
    notes = ["Left out the notes under the table."] * any(map(any, rows[n_rows:]))
    return body.head(body.height - len(rows) + n_rows), notes


def _shown(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def is_totals(last: pl.DataFrame, parts: Iterable[pl.DataFrame]) -> bool:
    """The last row is labelled as a total, and holds a column's sum: a firm called Total is still a row.

    `parts` make up the table, that row included. They are read only if the row has such a label.
    """
    if not any(isinstance(cell, str) and _TOTAL.match(cell) for cell in last.row(0)):
        return False
    readings = {
        (column.name, mark): value
        for column in last
        for mark in ".,"
        if (value := parse_numbers(column.cast(pl.String), mark)[0])
    }
    sums, counts = dict.fromkeys(readings, 0.0), dict.fromkeys(readings, 0)
    for part in parts:
        for name, mark in readings:
            values = parse_numbers(part[name].cast(pl.String), mark)
            sums[name, mark] += float(values.sum())
            counts[name, mark] += values.count()
    return any(counts[key] > 2 and abs(sums[key] / total - 2) < 1e-3 for key, total in readings.items())
