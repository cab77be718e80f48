"""How a log's lines become one row for each customer. A model keeps it, so it holds nothing about any of them."""

import re
from typing import Literal, NamedTuple

from covey.tables.cells.spellings import Spelling
from covey.tables.encoders import CategoryEncoder
from covey.tables.logs.names import CUSTOMER, called
from covey.tables.names import match_columns, words_of

Kind = Literal["recency", "frequency", "value", "tenure", "returns", "total", "mean", "share", "any", "latest"]
USUAL_FIGURES = ["recency", "frequency", "value", "tenure", "returns"]


class Figure(NamedTuple):
    """A column of the roll-up."""

    name: str
    kind: Kind
    columns: tuple[str, ...] = ()
    """The log's columns that it comes from. A value is the sum of their product, and a return has one of them negative.

    A frequency counts the distinct cells of its column, of which an empty one is one, or else the lines.
    """
    category: CategoryEncoder | None = None
    level: int = 0
    """The code, by `category`, of the lines that a share counts, or that make "any" true."""

    @property
    def is_carried(self) -> bool:
        """Whether it is one of the log's own columns, under its own name."""
        return self.kind != "value" and self.columns == (self.name,)

    @property
    def meaning(self) -> str:
        column = " times ".join(self.columns)
        label = self.category.labels[self.level] if self.category else ""
        return {
            "recency": f"days since the last {column}",
            "frequency": f"number of different {column}" if column else "number of lines",
            "value": f"sum of {column}",
            "tenure": f"days since the first {column}",
            "returns": f"share of lines with a negative {' or '.join(self.columns)}",
            "total": f"sum of {column}",
            "mean": f"mean of {column}",
            "share": f"share of lines whose {column} is {label}",
            "any": f"whether any line's {column} is {label}",
            "latest": f"latest {column}",
        }[self.kind]


class Recipe(NamedTuple):
    by: str
    """The column that names each line's customer."""
    date: str | None
    """The column that says when each line happened. Days are whole, and are counted up to the latest line."""
    figures: tuple[Figure, ...]
    spellings: dict[str, Spelling]
    """How the columns that came as text were read."""
    measured: tuple[str, ...]
    """The columns that are read as numbers or dates."""
    ticks_a_day: int = 0
    """For dates that are seconds or milliseconds since 1970."""
    days: tuple[float, float] | None = None
    """The fitted log's first and last moments, in days since 1970."""
    n_lines: int = 0
    n_unowned: int = 0
    """How many lines the fitted log had, and how many of them named no customer."""

    @property
    def columns(self) -> list[str]:
        names = [self.by, self.date, *(name for figure in self.figures for name in figure.columns)]
        return [name for name in dict.fromkeys(names) if name is not None]

    @property
    def noun(self) -> str:
        """What a row of the roll-up is, as the column's name has it: a customer, a patient or a store."""
        words = re.sub(r" ?\b(unique )?(id|no|nr|num|number|key|ref|code|name|uuid)$", "", words_of(self.by))
        if re.fullmatch(r"[a-z]{3,}[^sxyhz\W\d]", words) and words not in ("cust", "email"):  # Its plural adds an s.
            return words
        return "customer" if words in ("", "id") or called(CUSTOMER, [self.by]) else "row"

    def has_made(self, columns: list[str]) -> bool:
        """Whether a table with these columns is a roll-up already, and no log."""
        computed = [figure.name for figure in self.figures if not figure.is_carried]
        return all(match_columns(computed, columns)) and not all(match_columns(self.columns[1:] or [""], columns))
