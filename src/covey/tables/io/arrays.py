"""Matrices in files, which are mapped into memory a slice at a time: .npy files, and scratch files."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.lib import format as npy

from covey.core.chunks import Chunk, chunk_rows, float_type
from covey.tables.io.disk import scratch_file
from covey.tables.io.formats import place_names


class Header(NamedTuple):
    """Where in a file a matrix lies, and how."""

    shape: tuple[int, int]
    dtype: np.dtype
    order: Literal["C", "F"] = "C"
    offset: int = 0

    def map_rows(self, content: Path | bytes, start: int, stop: int) -> np.ndarray:
        """The map lasts as long as the result, so a pass over a file keeps few of its pages in the process."""
        if isinstance(content, bytes):
            return np.ndarray(self.shape, self.dtype, content, self.offset, order=self.order)[start:stop]
        return np.asarray(np.memmap(content, self.dtype, "r", self.offset, self.shape, self.order)[start:stop])

    def spans(self) -> list[tuple[int, int]]:
        return spans(self.shape[0], self.shape[1] * float_type(self.dtype).itemsize)


def spans(n_rows: int, row_bytes: float) -> list[tuple[int, int]]:
    """The start and the end of each chunk."""
    step = chunk_rows(max(int(row_bytes), 1), np.dtype(np.uint8))
    return [(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def read_header(file: BinaryIO, size: int) -> Header:
    """That of a .npy file of `size` bytes, which must hold rows of numbers and be whole."""
    if file.read(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
        raise ValueError("it is not a .npy file")
    file.seek(0)
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    if len(shape) not in (1, 2) or dtype.kind not in "biuf":
        raise ValueError(f"it must hold rows of numbers, not {dtype} of shape {shape}")
    n_rows, width = (*shape, 1)[:2]
    if size - file.tell() < n_rows * width * dtype.itemsize:
        raise EOFError
    return Header((n_rows, width), dtype, "F" if is_fortran else "C", file.tell())


def array_cells(array: np.ndarray) -> pl.DataFrame:
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return pl.from_numpy(array, place_names(array.shape[1]), orient="row")


def store(matrices: Iterable[np.ndarray], folder: Path) -> list[Chunk]:
    """Write matrices of one width and type under each other, and return chunks that read them back."""
    n_rows = 0
    with scratch_file(folder) as (file, path):
        for matrix in matrices:
            file.write(np.ascontiguousarray(matrix).data)
            n_rows += len(matrix)
    header = Header((n_rows, matrix.shape[1]), matrix.dtype)
    return [Chunk(stop - start, partial(header.map_rows, path, start, stop)) for start, stop in header.spans()]


def spilled(values: np.ndarray, folder: Path) -> np.ndarray:
    """The same values, mapped from a working copy."""
    with scratch_file(folder) as (file, path):
        file.write(values.data)
    return np.asarray(np.memmap(path, values.dtype, "r"))
