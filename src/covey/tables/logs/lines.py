"""A log's lines, in memory or on disk. Customers and orders stay as given: a parsed id can lose digits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from covey.tables.cells.numbers import MISSING_WORDS
from covey.tables.cells.spellings import Spelling, infer_spellings, parse_columns
from covey.tables.io.long_table import LongTable

STRETCH_LINES = 250_000
SAMPLE_PIECES = 6
SAMPLE_CUSTOMERS = 2000
SAMPLE_LINES = 20_000
NOBODY = sorted(MISSING_WORDS | {"guest", "anonymous"})


def customer_keys(cells: pl.Series) -> pl.Series:
    """One text for all the ways to write an id, or null for no customer. A column with gaps turns 7 into 7.0."""
    keys = cells.cast(pl.String).str.strip_chars().str.replace(r"^(\d+)\.0+$", "$1")
    is_nobody = keys.str.to_lowercase().is_in(NOBODY).fill_null(True)
    if (keys.head(1000).str.contains(r"^[A-Z]{2,5}$").mean() or 0) > 0.5:  # type: ignore[operator]
        is_nobody &= keys.ne_missing("NA")  # Among such codes it is a country or a region.
    return keys.set(is_nobody, None)


@dataclass(frozen=True)
class Lines:
    table: pl.DataFrame | LongTable
    spellings: Mapping[str, Spelling]
    """How to read the columns of text that hold numbers or dates."""

    @classmethod
    def of(cls, table: pl.DataFrame | LongTable, spellings: Mapping[str, Spelling]) -> Self:
        """`spellings` are those that a command has found for a frame. Without any, they are inferred."""
        if isinstance(table, LongTable):
            return cls(table, table.spellings)
        return cls(table, spellings or infer_spellings(table))

    def narrowed(self, names: list[str], measured: Iterable[str], learned: Mapping[str, Spelling]) -> Self:
        """Only these columns, of which the `measured` are parsed whatever other words they hold."""
        table = self.table.select(names)
        measured = list(measured)
        shown = table.specimens if isinstance(table, LongTable) else table
        unsettled = [name for name in measured if name in shown.schema and name not in self.spellings]
        found = infer_spellings(shown.select(unsettled), force=True, learned=learned) | dict(self.spellings)
        spellings = {name: found[name] for name in measured if name in found}
        for spelling in spellings.values():
            if spelling.doubt:
                raise ValueError(spelling.doubt)
        return type(self)(replace(table, spellings=spellings) if isinstance(table, LongTable) else table, spellings)

    @property
    def n_stretches(self) -> int:
        return len(self.table.pieces) if isinstance(self.table, LongTable) else -(-self.table.height // STRETCH_LINES)

    def stretch(self, place: int) -> pl.DataFrame:
        """Some lines, with the columns that have a spelling parsed."""
        if not isinstance(self.table, LongTable):
            return parse_columns(self.table.slice(place * STRETCH_LINES, STRETCH_LINES), dict(self.spellings))
        cells = self.table.pieces[place].cells(self.table.schema)
        return cells.with_columns(self.table.meaning(place, cells.select(list(self.spellings))))

    def sample(self, by: str) -> tuple[pl.DataFrame, float]:
        """The cells of some customers' lines, with their keys for `by`, and the share of those lines that was seen."""
        table = self.table
        if isinstance(table, LongTable):
            places = np.unique(np.linspace(0, len(table.pieces) - 1, SAMPLE_PIECES).round().astype(int))
            table = pl.concat(table.pieces[place].cells(table.schema) for place in places)
        seen = table.height / self.table.height
        ids = table[by].cast(pl.String)
        distinct = ids.unique().sort()
        chosen = distinct.sample(min(len(distinct), SAMPLE_CUSTOMERS), seed=0)
        table = table.filter(ids.is_in(chosen.implode()))
        table = table.with_columns(customer_keys(table[by])).drop_nulls(by)
        if table.height > SAMPLE_LINES:  # Sorted first, so that the lines' order cannot change the sample.
            flat = table.select(name for name, dtype in table.schema.items() if not dtype.is_nested())
            rows = flat.hash_rows().arg_sort().head(SAMPLE_LINES)
            seen *= SAMPLE_LINES / table.height
            table = table[rows]
        return table, seen
