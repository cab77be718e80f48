"""What every reader shares: the names of a table's columns, and remarks for its caller."""

import re

ROW_ID = "row_id"
"""The name for a frame's row numbers, which a file holds without a name."""


class Caution(str):
    """A note that records were left out or may be misread. It is shown even to a caller who asked for quiet."""


def and_more(n_others: int) -> str:
    return f" and {n_others:,} more" if n_others > 0 else ""


class NoRowsError(ValueError):
    """A file holds no row. In a folder, that is no fault."""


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
