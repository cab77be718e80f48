"""A process in which a peer fits, so that it can be cut off."""

import math
import multiprocessing
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from benchmarks.harness import best_time

_REPEAT_SECONDS = 0.5
_rows = np.zeros((0, 0))


def _load(path: Path) -> None:
    global _rows
    _rows = np.load(path)
    warnings.simplefilter("ignore")


def _fit(fit: Callable[[np.ndarray], Any], n_rows: int | None) -> tuple[float, Any]:
    return best_time(lambda: fit(_rows[:n_rows]), _REPEAT_SECONDS, 1)


class Worker:
    def __enter__(self) -> Self:
        self._folder = tempfile.TemporaryDirectory()
        self._path = Path(self._folder.name) / "rows.npy"
        self._pool = multiprocessing.get_context("spawn").Pool(1)
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.terminate()
        self._folder.cleanup()

    def give(self, X: np.ndarray) -> None:
        np.save(self._path, X)
        self._pool.apply(_load, (self._path,))

    def warm(self, fit: Callable[[np.ndarray], Any], n_rows: int) -> None:
        """Import and compile, on the first rows."""
        self._pool.apply(_fit, (fit, n_rows))

    def time(self, fit: Callable[[np.ndarray], Any], limit: float | None = None) -> tuple[float, Any]:
        """The seconds and the result. If it takes over `limit` they are infinity and None, and the process is new."""
        try:
            return self._pool.apply_async(_fit, (fit, None)).get(limit and limit + 2 * _REPEAT_SECONDS)
        except multiprocessing.TimeoutError:
            self._pool.terminate()
            self._pool = multiprocessing.get_context("spawn").Pool(1)
            self._pool.apply(_load, (self._path,))
            return math.inf, None
