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
from covey.tables import opening
from covey.tables.disk import scratch_folder
from covey.tables.formats import Hints
from covey.tables.long_table import LongTable
from covey.tables.reading import read_cells
from covey.tables.spellings import Spelling

SLOW_READ_BYTES = 20_000_000
COPIES_IN_MEMORY = 4


class Source(NamedTuple):
    cells: Any
    """The cells as given, for writing back: a frame or a `LongTable`."""
    table: Any
    """What they mean: a frame, or the same `LongTable`."""
    keys: Sequence[str]
    """The columns that come from the names of folders."""
    spellings: dict[str, Spelling]
    locate: Callable[[int], str] = "{:,}".format

    @property
    def is_long(self) -> bool:
        return isinstance(self.table, LongTable)

    def cell_parts(self) -> Iterator[pl.DataFrame]:
        return self.cells.all_cells() if self.is_long else iter([self.cells])

    def raw_table(self, ignored: list[str], quiet: bool) -> Any:
        """The columns that --raw clusters."""
        if self.keys and not quiet:
            note(f"With --raw, the columns from folders' names are not clustered: {', '.join(self.keys)}.")
        left_out = {*ignored, *self.keys}
        return self.table.select(name for name in self.table.columns if name not in left_out)


@contextmanager
def _reading(file: Path, size: float, quiet: bool) -> Iterator[None]:
    with step(f"Reading {file.name}", quiet), ThreadPoolExecutor(1) as pool:
        if size > SLOW_READ_BYTES:
            # Every command goes on to load scikit-learn and Numba, which need the GIL while Polars does not.
            pool.submit(import_module, "covey.estimators.kmeans")
        yield


def read_source(file: Path, hints: Hints, quiet: bool) -> Source:
    """The whole table, in memory. Remarks go to standard error."""
    if (size := opening.unpacked_bytes(file)) > opening.LARGE_BYTES:
        from covey.engine.capacity import require_memory

        advice = "Only `covey fit` and `covey predict` stream their input and, with --raw, only for kmeans."
        require_memory(int(COPIES_IN_MEMORY * size), f"Holding {file.name}", advice)
    with _reading(file, size, quiet):
        found = read_cells(file, hints)
        spellings = found.spellings(hints)
        table, notes = found.interpret(spellings)
    _remark(notes, quiet)
    return Source(found.cells, table, found.keys, spellings, found.locate)


@contextmanager
def open_source(
    file: Path, hints: Hints, quiet: bool, may_stream: bool = True, scheduler: str | None = None
) -> Iterator[Source]:
    """The table, which stays on disk if it is large or is to be read by a scheduler's workers."""
    size = opening.unpacked_bytes(file)
    is_large = size > opening.LARGE_BYTES
    if scheduler is None and not (is_large and may_stream):
        _remark(["This method needs all the rows in memory; with --raw, only kmeans streams them."] * is_large, quiet)
        yield read_source(file, hints, quiet)
        return
    if scheduler is not None:
        _check_scheduler(scheduler)
    with scratch_folder() as scratch:
        with _reading(file, size, quiet):
            table = opening.open_table(file, scratch, hints, is_shared=scheduler is not None)
        _remark([*table.notes, f"Streaming {table.height:,} rows from disk."], quiet)
        table = replace(table, scheduler=scheduler)
        yield Source(table, table, table.keys, table.spellings)
        _remark(table.unreadable_notes(), quiet)


def _check_scheduler(address: str) -> None:
    """Learn that none answers before a long read, not after it."""
    from covey.engine.chunks import chunks_of
    from covey.estimators.places import on_cluster

    with on_cluster(chunks_of(np.zeros((1, 1))), address):
        pass


def _remark(notes: list[str], quiet: bool) -> None:
    for remark in [] if quiet else notes:
        note(remark)
