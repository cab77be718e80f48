"""What one pass keeps of a log. It grows with the customers and their orders, and not with the lines."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

OWNER = "owner"
MIN_PILE_ROWS = 2**19
_STARTS: dict[np.ufunc, float] = {np.add: 0.0, np.fmin: np.nan, np.fmax: np.nan}


class Term(NamedTuple):
    """A number for each line, and the way to combine a customer's."""

    combine: np.ufunc
    values: np.ndarray


class Totals:
    """For each term, a number for each customer. The lines count in their order, however they are cut up."""

    def __init__(self) -> None:
        self.terms: dict[str, Term] = {}

    def add(self, owners: np.ndarray, terms: dict[str, Term]) -> None:
        n_owners = int(owners.max(initial=0)) + 1
        for name, (combine, values) in terms.items():
            held = self.terms[name].values if name in self.terms else np.empty(0)
            if len(held) < n_owners:
                held = np.append(held, np.full(n_owners + n_owners // 8 - len(held), _STARTS[combine]))
                self.terms[name] = Term(combine, held)
            combine.at(held, owners, values.astype(np.float64, copy=False))

    def merged(self, owners: np.ndarray, n_owners: int) -> dict[str, np.ndarray]:
        """The totals under new numbers, of which several customers may share one. Those who get -1 are left out."""
        merged = {}
        while self.terms:
            name, (combine, held) = self.terms.popitem()
            merged[name] = np.full(n_owners + 1, _STARTS[combine])
            combine.at(merged[name], owners[: len(held)], held[: len(owners)])
        return {name: values[:-1] for name, values in merged.items()}


class Pile:
    """Rows with an `OWNER`, which `reduce` makes fewer whenever they have doubled."""

    def __init__(self, reduce: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        self.reduce = reduce
        self.parts: list[pl.DataFrame] = []
        self.limit = MIN_PILE_ROWS

    def add(self, rows: pl.DataFrame) -> None:
        self.parts.append(rows)
        if sum(map(len, self.parts)) > self.limit:
            self.limit = max(self.limit, 2 * self._reduced().height)

    def merged(self, owners: np.ndarray) -> pl.DataFrame:
        """See `Totals.merged`."""
        for place, part in enumerate(self.parts):
            renumbered = part.with_columns(pl.Series(OWNER, owners[part[OWNER].to_numpy()]))
            self.parts[place] = renumbered.filter(pl.col(OWNER) >= 0)
        return self._reduced()

    def _reduced(self) -> pl.DataFrame:
        """A share of the owners at a time, as grouping takes several times the rows' own memory."""
        rows = pl.concat(self.parts, how="vertical_relaxed")  # One stretch's numbers may all be whole.
        n_shares = 1 + rows.height // (2 * MIN_PILE_ROWS)
        self.parts = [self.reduce(rows.filter(pl.col(OWNER) % n_shares == share)) for share in range(n_shares)]
        return pl.concat(self.parts)
