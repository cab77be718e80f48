"""Seeded inputs: kinds of rows, the containers that they come in, and a rotation through both."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

SMALL, MEDIUM, LARGE = 200, 20_000, 2_000_000
N_GROUPS = 8


class Sample(NamedTuple):
    rows: Any
    """An array, a CSR matrix, or a Polars frame if some columns are not numbers."""
    groups: np.ndarray
    """The group that each row was drawn from."""


Kind = Callable[[np.random.Generator, int, int], Sample]
Container = Literal["array", "pandas", "polars", "csv", "parquet", "npy"]


def _round_centres(rng: np.random.Generator, noise: np.ndarray, spread: float = 4) -> Sample:
    """Add a centre to each row of noise. The largest group is about three times the smallest."""
    shares = np.linspace(1, 3, N_GROUPS)
    centres = rng.normal(0, spread, (N_GROUPS, noise.shape[1]))
    groups = rng.choice(N_GROUPS, len(noise), p=shares / shares.sum())
    noise += centres[groups]
    return Sample(noise, groups)


def blobs(rng: np.random.Generator, n: int, d: int) -> Sample:
    return _round_centres(rng, rng.standard_normal((n, d)))


def heavy_tails(rng: np.random.Generator, n: int, d: int) -> Sample:
    return _round_centres(rng, rng.standard_normal((n, d)) / np.sqrt(rng.chisquare(2.5, (n, 1)) / 2.5))


def duplicates(rng: np.random.Generator, n: int, d: int) -> Sample:
    """A twentieth as many distinct rows, of which a few are very common."""
    rows, groups = blobs(rng, max(n // 20, 40), d)
    picks = (len(rows) * rng.random(n) ** 3).astype(int)
    return Sample(rows[picks], groups[picks])


def sorted_rows(rng: np.random.Generator, n: int, d: int) -> Sample:
    """By group, then by the first column."""
    rows, groups = blobs(rng, n, d)
    order = np.lexsort((rows[:, 0], groups))
    return Sample(rows[order], groups[order])


def wide(rng: np.random.Generator, n: int, d: int) -> Sample:
    """32 times the columns, in float32."""
    return _round_centres(rng, rng.standard_normal((n, 32 * d), np.float32), spread=0.5)


def sparse(rng: np.random.Generator, n: int, d: int) -> Sample:
    """Counts of 20 words a row, among 250 times the columns. Half of the words are typical of the row's group."""
    n_words, groups = 250 * d, rng.integers(N_GROUPS, size=n)
    words = (n_words * rng.random((n, 20)) ** 4).astype(np.int32)
    words[:, :10] = (words[:, :10] + (groups[:, None] + 1) * (n_words // (N_GROUPS + 1))) % n_words
    places = np.arange(n, dtype=np.int32).repeat(20), words.ravel()
    return Sample(sp.csr_matrix((np.ones(words.size), places), (n, n_words)), groups)


def fortran_order(rng: np.random.Generator, n: int, d: int) -> Sample:
    rows, groups = blobs(rng, n, d)
    return Sample(np.asfortranarray(rows), groups)


def integers(rng: np.random.Generator, n: int, d: int) -> Sample:
    rows, groups = blobs(rng, n, d)
    return Sample(np.rint(2 * rows).astype(np.int64), groups)


def categories(rng: np.random.Generator, n: int, d: int) -> Sample:
    """Columns of text with six levels. Seven cells in ten are typical of the row's group."""
    typical, groups = rng.integers(6, size=(N_GROUPS, d)), rng.integers(N_GROUPS, size=n)
    codes = np.where(rng.random((n, d)) < 0.7, typical[groups], rng.integers(6, size=(n, d)))
    levels = pl.Series(["ash", "birch", "cedar", "elm", "larch", "oak"])
    return Sample(pl.DataFrame({f"c{j}": levels.gather(codes[:, j]) for j in range(d)}), groups)


def mixed(rng: np.random.Generator, n: int, d: int) -> Sample:
    """Half of the columns are categories, and half are numbers to three places."""
    frame, groups = categories(rng, n, d // 2)
    numbers = rng.normal(0, 4, (N_GROUPS, d - d // 2))[groups] + rng.standard_normal((n, d - d // 2))
    return Sample(_as_frame(numbers.round(3)).hstack(frame), groups)


DENSE = [blobs, heavy_tails, duplicates, sorted_rows, wide, fortran_order, integers]
IN_MEMORY: list[Container] = ["array", "pandas", "polars"]


def _as_frame(rows: Any) -> pl.DataFrame:
    if isinstance(rows, pl.DataFrame):
        return rows
    return pl.DataFrame({f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(rows.T)})


class Input(NamedTuple):
    kind: Kind
    """One of the functions above, or a module's own."""
    n_rows: int
    n_columns: int = 8
    container: Container = "array"
    """"array" gives the rows as their kind made them. The three kinds of file give a path."""

    def __str__(self) -> str:
        columns = self.n_columns * {wide: 32, sparse: 250}.get(self.kind, 1)
        return f"{self.kind.__name__.replace('_', ' ')} {self.n_rows:,} x {columns:,} {self.container}"

    def make(self) -> tuple[Sample, Any]:
        """The sample, and its rows in their container. A file is written to the working folder."""
        sample = self.kind(np.random.default_rng(zlib.crc32(self.kind.__name__.encode())), self.n_rows, self.n_columns)
        path = Path(f"input-{self.n_rows}.{self.container}").resolve()
        match self.container:
            case "array":
                return sample, sample.rows
            case "pandas":
                return sample, _as_frame(sample.rows).to_pandas()
            case "polars":
                return sample, _as_frame(sample.rows)
            case "csv":
                _as_frame(sample.rows).write_csv(path, float_precision=6)
            case "parquet":
                _as_frame(sample.rows).write_parquet(path)
            case "npy":
                np.save(path, sample.rows)
        return sample, path


def rotation(
    name: str,
    sizes: Sequence[int],
    kinds: Sequence[Kind] = DENSE,
    containers: Sequence[Container] = IN_MEMORY,
    n_columns: int = 8,
) -> Iterator[Input]:
    """An input for each size, with the next kind and container. The name alone decides where the turns begin."""
    for turn, n_rows in enumerate(sizes, zlib.crc32(name.encode())):
        fitting = [kind for kind in kinds if kind is not wide or n_rows <= 10 * MEDIUM]
        kind, container = fitting[turn % len(fitting)], containers[turn % len(containers)]
        needs_array = kind in (sparse, fortran_order) and container in IN_MEMORY
        yield Input(kind, n_rows, n_columns, "array" if needs_array else container)
