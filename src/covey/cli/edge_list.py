"""Reading a table as a list of edges between named vertices."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from covey.cli import options
from covey.cli.console import note
from covey.cli.source import Source, read_source
from covey.graph.adjacency import as_graph
from covey.tables.frames import as_numbers
from covey.tables.io.formats import Hints


class EdgeList(NamedTuple):
    names: pl.Series
    """Of the vertices, as they first appear."""
    graph: sp.csr_array


def read_edges(source: Source, file: Path, hints: Hints, ignore: list[str] | None, quiet: bool) -> EdgeList:
    """Repeats of an edge add up, in either direction. A row with one end empty names a vertex and no edge."""
    source = read_source(file, hints, quiet=True) if source.is_long else source
    if source.table.width == 1 and hints.separator is None:  # as graph libraries write them
        hints = hints._replace(separator=" ")
        source = read_source(file, hints, quiet=True)
    columns = source.raw_table(options.named_columns(ignore, source.table.columns), quiet=True).columns
    *ends, weight = _roles(columns)
    sources, targets = (_as_names(source.cells[end]) for end in ends)
    names = pl.concat([sources, targets]).gather(np.arange(2 * len(sources)).reshape(2, -1).T.ravel())
    names = names.drop_nulls().unique(maintain_order=True).alias("vertex")
    if hints.header is None and not options.names_edges(ends) and names.is_in(ends).any():
        hints = hints._replace(header=False)  # the first edge was taken for a header
        return read_edges(read_source(file, hints, quiet=True), file, hints, ignore, quiet)
    if not quiet:
        unused = ", ".join(repr(name) for name in columns if name not in (*ends, weight))
        weighed = "have no weights" if weight is None else f"have their weights in {weight!r}"
        note(f"The edges join {ends[0]!r} and {ends[1]!r}, and {weighed}." + f" Not used: {unused}." * bool(unused))
        if len(alike := names.filter(names.str.normalize("NFKC").str.to_lowercase().is_duplicated())):
            note(
                f"Names that differ only in their letters' case or width, as {alike[0]!r} does, are separate vertices."
            )

    rows = np.flatnonzero(sources.is_not_null() & targets.is_not_null())
    if not len(rows):
        raise ValueError(f"No row has a vertex in both {ends[0]!r} and {ends[1]!r}, so there is no edge.")
    weights = np.ones(len(rows)) if weight is None else _weights(source, weight, rows)
    numbers = pl.int_range(len(names), dtype=pl.Int32, eager=True)
    pairs = tuple(end[rows].replace_strict(names, numbers).to_numpy() for end in (sources, targets))
    directed = sp.csr_array((weights, pairs), (len(names), len(names)))
    return EdgeList(names, as_graph(directed + directed.T))


def _roles(columns: list[str]) -> tuple[str, str, str | None]:
    """The columns of the two ends and of the weight: by their names if they have the usual ones, or else by place."""
    named = {name.casefold(): name for name in columns}
    weight = named.get(options.EDGE_WEIGHT)
    others = [name for name in columns if name != weight]
    if len(others) < 2:
        raise ValueError(
            "An edge list needs a column for each of an edge's two ends. If it has them, give `separator`."
        )
    first, second = next(
        ([named[end] for end in ends] for ends in options.EDGE_ENDS if set(ends) <= set(named)), others[:2]
    )
    if weight is None and len(columns) == 3:
        weight = next(name for name in columns if name not in (first, second))
    return first, second, weight


def _as_names(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        raise ValueError(f"Column {cells.name!r} must hold a name or a number for one vertex in each row.")
    is_float = cells.dtype.is_float()
    names = (cells.fill_nan(None) if is_float else cells).cast(pl.String).str.strip_chars().replace("", None)
    if is_float or names.str.contains(r"^-?\d+\.0$").all():  # whole numbers from a workbook, or beside a gap in pandas
        return names.str.strip_suffix(".0")
    return names.str.normalize("NFC")


def _weights(source: Source, column: str, rows: np.ndarray) -> np.ndarray:
    def locate(number: int) -> str:
        return source.locate(int(rows[number - 1]) + 1)

    try:
        weights = as_numbers(source.table[rows, [column]], locate)[:, 0].astype(np.float64)
    except ValueError as error:
        cause = str(error).partition(";")[0].partition(". ")[0].rstrip(".")
        raise ValueError(f"{cause}. If it is not the edges' weight, leave it out with `ignore`.") from None
    if weights.min() < 0:
        at = int(np.argmax(weights < 0))
        raise ValueError(f"Row {locate(at + 1)} has the negative weight {weights[at]:g}. Weights must be zero or more.")
    return weights
