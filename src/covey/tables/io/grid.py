"""What the cells and rows at the top of a file look like, before anything is parsed."""

import re
from collections.abc import Sequence
from functools import cached_property

from covey.tables.cells.numbers import MISSING_WORDS

MAX_FIGURE_LENGTH = 100
_FIGURE = re.compile(r"\W{0,3}\d(?:[\d\W]|[eET](?=[-+\d]))*Z?")
AMOUNT = re.compile(r"[^\w<>]{0,3}\d+(?:[.,'\s]\d{2,3}(?=\D))*(?:[.,'\s]\d*)?(?:[eE][-+]?\d+)?\s?[^\w+%]{0,2}")
_DIGIT = re.compile(r"\d")
YEAR = re.compile(r"(?:19|20)\d\d")
NO_RESULT = re.compile(
    r"[<>≤≥].*|n\W?[dmrt]\W?|b[dq]l|b?l?lo[dq]|tb[acd]|trace|pending|refused|absent|(?:not|below|above) .*", re.I
)
"""What stands in a column of figures where a row has none."""
Row = list[str]


def is_figure(cell: str) -> bool:
    return len(cell) <= MAX_FIGURE_LENGTH and _FIGURE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not is_figure(cell) and cell.lower() not in MISSING_WORDS and cell.lower().lstrip("+-") != "inf"


def is_comment(row: Row) -> bool:
    return row[0].startswith(("# ", "```")) and not any(row[1:]) and not row[0].startswith("# of")


def may_name_columns(row: Sequence[str], figures: list[int]) -> bool:
    """Whether a row among the data looks like the header of another table."""
    given = [cell for cell in row if cell]
    is_over_figures = any(cells_at(list(row), figures))
    are_names = all(is_word(cell) and not NO_RESULT.fullmatch(cell) for cell in given)
    return len(set(given)) == len(given) > 1 and is_over_figures and are_names


def cells_at(row: Row, columns: Sequence[int]) -> Row:
    return [row[column] if column < len(row) else "" for column in columns]


def n_filled(row: Row) -> int:
    return sum(map(bool, row))


def _kind(figure: str) -> str:
    """Amounts, shares and the rest, such as dates and ranges."""
    return "amount" if AMOUNT.fullmatch(figure) else "share" if figure.endswith("%") else "other"


class Body:
    """Rows of data, against which a row above them is judged."""

    def __init__(self, rows: list[Row], figures: list[int]) -> None:
        self.rows = rows
        self.figures = figures

    def column(self, place: int) -> Row:
        return [row[place] for row in self.rows if place < len(row) and row[place]]

    @cached_property
    def levels(self) -> dict[int, set[str]]:
        """The answers in each column of text that has a few, often repeated."""
        texts = set(range(max(map(len, self.rows), default=0))) - set(self.figures)
        columns = {place: self.column(place) for place in sorted(texts)}
        return {place: set(cells) for place, cells in columns.items() if 2 <= len(set(cells)) <= len(cells) / 3}

    def could_hold(self, row: Row) -> bool:
        """Whether each of a row's cells also stands in some other row, as tick boxes repeat their column's name."""
        others = [other for other in self.rows if other != row]
        return all(any(cells_at(other, [place]) == [cell] for other in others) for place, cell in enumerate(row))

    def is_foreign(self, cell: str, place: int) -> bool:
        """Whether a cell is of another kind than the figures under it."""
        if not is_figure(cell):
            return is_word(cell)
        under = self.column(place)
        if YEAR.fullmatch(cell):
            return 2 * sum(YEAR.fullmatch(other) is not None for other in under) < len(under)
        return not any(_kind(other) == _kind(cell) for other in under)

    def has_foreign_label(self, row: Row) -> bool:
        """Whether a text in the row lacks the digits that all its column's codes have."""
        texts = (place for place, cell in enumerate(row) if is_word(cell) and not _DIGIT.search(cell))
        return any(len(under := self.column(place)) > 2 and all(map(_DIGIT.search, under)) for place in texts)
