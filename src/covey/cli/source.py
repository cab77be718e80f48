"""A command's input: held in memory or, if it is large, left on disk."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covey.cli.console import note, step
from covey.methods import streaming_methods
from covey.tables.cells.spellings import Spelling
from covey.tables.io import reading
from covey.tables.io.disk import scratch_folder
from covey.tables.io.formats import Caution, Hints
from covey.tables.io.long_table import LongTable
from covey.tables.io.reading import open_table, read_cells, total_bytes

SLOW_READ_BYTES = 20_000_000


class Source(NamedTuple):
    cells: Any
    """The cells as given, for writing back: a frame or a `LongTable`."""
    table: Any
    """What they mean: a frame, or the same `LongTable`."""
    keys: Sequence[str]
    """A frame's index, and the columns that come from the names of folders."""
    spellings: dict[str, Spelling]
    gaps: np.ndarray
    """For each record among the rows that was left out, the number of rows above it."""
    locate: Callable[[int], str] = "{:,}".format

    @property
    def is_long(self) -> bool:
        return isinstance(self.table, LongTable)

    def cell_parts(self) -> Iterator[pl.DataFrame]:
        return self.cells.all_cells() if self.is_long else iter([self.cells])

    def in_line(self, parts: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Bare labels, with one more for each record that was left out, so that they line up with the input."""
        start = 0
        for labels in parts:
            is_own = (self.gaps <= start + labels.height) & (self.gaps > (start or -1))
            places = self.gaps[is_own] - start
            start += labels.height
            if len(places):
                order = pl.Series(np.insert(np.arange(labels.height), places, -1)).replace(-1, None)
                labels = labels.select(pl.all().gather(order)).with_columns(pl.col("^cluster$").fill_null(-1))
            yield labels

    def raw_table(self, ignored: list[str], quiet: bool) -> Any:
        """The columns that --raw clusters."""
        if self.keys and not quiet:
            note(f"With --raw, an index and the columns from folders' names are not clustered: {', '.join(self.keys)}.")
        left_out = {*ignored, *self.keys}
        return self.table.select(name for name in self.table.columns if name not in left_out)


@contextmanager
def _reading(file: Path, size: float, quiet: bool) -> Iterator[None]:
    with step(f"Reading {file.name}", quiet), ThreadPoolExecutor(1) as pool:
        if size > SLOW_READ_BYTES:
            # Every command goes on to load scikit-learn and Numba, which need the GIL while Polars does not.
            pool.submit(import_module, "covey.kmeans.estimator")
        yield


def read_source(file: Path, hints: Hints, quiet: bool, interprets: bool = True) -> Source:
    """The whole table, in memory. Remarks go to standard error. Unless it `interprets`, no text is parsed."""
    advice = f"Only `covey fit` and `covey predict` stream their input and, with --raw, only {streaming_methods()}."
    with _reading(file, total_bytes(file), quiet):
        found = read_cells(file, hints, advice)
        spellings = found.spellings(hints) if interprets else {}
        table, notes = found.interpret(spellings)
    _remark(notes, quiet)
    return Source(found.cells, table, found.keys, spellings, found.gaps, found.locate)


@contextmanager
def open_source(
    file: Path,
    hints: Hints,
    quiet: bool,
    may_stream: bool = True,
    scheduler: str | None = None,
    interprets: bool = True,
) -> Iterator[Source]:
    """The table, which stays on disk if it is large or is to be read by a scheduler's workers."""
    size = total_bytes(file)
    is_large = size > reading.LARGE_BYTES
    if scheduler is None and not (is_large and may_stream):
        remark = f"This method needs all the rows in memory; with --raw, only {streaming_methods()} stream them."
        _remark([remark] * is_large, quiet)
        yield read_source(file, hints, quiet, interprets)
        return
    if scheduler is not None:
        _check_scheduler(scheduler)
    with scratch_folder() as scratch:
        with _reading(file, size, quiet):
            table = open_table(file, scratch, hints, is_shared=scheduler is not None)
        _remark([*table.notes, f"Streaming {table.height:,} rows from disk."], quiet)
        table = replace(table, scheduler=scheduler)
        yield Source(table, table, table.keys, table.spellings, table.gaps)
        _remark(table.unreadable_notes(), quiet=False)


def _check_scheduler(address: str) -> None:
    """Learn that none answers before a long read, not after it."""
    from covey.backends.inputs import on_cluster
    from covey.core.chunks import chunks_of

    with on_cluster(chunks_of(np.zeros((1, 1))), address):
        pass


def _remark(notes: list[str], quiet: bool) -> None:
    for remark in notes:
        if not quiet or isinstance(remark, Caution):
            note(remark)
