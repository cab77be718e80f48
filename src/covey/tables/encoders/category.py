"""A column of categories: an indicator for each common level."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.columns.levels import (
    ANSWERS,
    MASK,
    common_levels,
    count_levels,
    digest_of,
    impersonal_levels,
    is_yes_no,
    level_keys,
    old_digest_of,
)

LEVEL_SIZE = 0.5
"""A level's indicator, beside a number's standard deviation of 1."""
OTHER = "(other)"


@dataclass(frozen=True)
class CategoryEncoder:
    """A value is the place of its level in `keys`. Any other level has the code ``len(keys)``."""

    name: str
    keys: tuple[str, ...]
    labels: tuple[str, ...]
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Each level's frequency. They stand in for a missing or unknown level."""

    roles: ClassVar[tuple[str, ...]] = ("category", "yes/no")
    is_parsed: ClassVar[bool] = False
    has_gaps: ClassVar[bool] = True
    """Whether a blank cell is a missing value."""

    @staticmethod
    def takes(cells: pl.Series, spelling: Spelling | None) -> bool:
        return True

    @classmethod
    def fit(cls, cells: pl.Series, is_named: bool) -> Self:
        return cls(cells.name, *cls._levels(cells, is_named)).fitted(cells)

    def fitted(self, cells: pl.Series) -> Self:
        """The same levels, with their shares among these cells."""
        codes = self.read(cells)
        codes = codes[~np.isnan(codes)].astype(np.intp)
        return replace(self, shares=np.bincount(codes, minlength=len(self.keys) + 1)[:-1] / max(len(codes), 1))

    @staticmethod
    def _levels(cells: pl.Series, is_named: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Their keys and labels. Unless the user named the column, none is personal."""
        levels = common_levels(count_levels(cells), len(cells))
        levels = levels if is_named else impersonal_levels(cells.name, levels)
        return tuple(level.key for level in levels), tuple(level.label for level in levels)

    @property
    def source(self) -> str:
        """The table's column that it reads."""
        return self.name

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}: {label}" for label in self.labels]

    def treatment(self, is_used: bool) -> list[str]:
        masking = ["values that may be names are hidden, unless you name it as categorical"] * self._has_masks
        return ["an indicator for each value"] * is_used + masking

    @property
    def _has_masks(self) -> bool:
        return any(key.startswith("X") for key in self.keys)

    def read(self, cells: pl.Series) -> np.ndarray:
        if cells.dtype != pl.String or not self.labels:
            return self._by_key(cells)
        # Most cells are spelled just as the label is, which one look-up shows.
        exact = cells.cast(pl.Enum(self.labels), strict=False).to_physical()
        codes = exact.cast(pl.Float64).to_numpy(writable=True)
        if exact.null_count() > cells.null_count():
            others = np.flatnonzero(np.isnan(codes))
            codes[others] = self._by_key(cells.gather(others))
        return codes

    def _codes(self) -> dict[str, int]:
        return {key: code for code, key in enumerate(self.keys)}

    def _by_key(self, cells: pl.Series) -> np.ndarray:
        distinct = cells.drop_nulls().unique()
        keys = level_keys(distinct.fill_nan(None) if distinct.dtype.is_float() else distinct)
        if self._has_masks:
            digest = digest_of if any(key.startswith(MASK) for key in self.keys) else old_digest_of
            keys = pl.Series([key and (key if key in self.keys else digest(key)) for key in keys], dtype=pl.String)
        codes = keys.replace_strict(self._codes(), default=len(self.keys), return_dtype=pl.Float64)
        codes = codes.set(keys.is_null(), None)
        texts = cells.cast(pl.String)
        return texts.replace_strict(distinct.cast(pl.String), codes, default=None, return_dtype=pl.Float64).to_numpy()

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Centred indicators. An unknown or missing level gets their mean, which is zero."""
        points = np.vstack([np.eye(len(self.keys)) - self.shares, np.zeros(len(self.keys))])
        return (LEVEL_SIZE * points).take(np.fmin(values, len(self.keys)).astype(np.intp), axis=0)


@dataclass(frozen=True)
class YesNoEncoder(CategoryEncoder):
    """Two levels, however yes and no are said."""

    @staticmethod
    def takes(cells: pl.Series, spelling: Spelling | None) -> bool:
        return cells.n_unique() <= 3 * len(ANSWERS) and is_yes_no(count_levels(cells))

    @staticmethod
    def _levels(cells: pl.Series, is_named: bool) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return ("no", "yes"), ("no", "yes")

    def _codes(self) -> dict[str, int]:
        return {word: self.keys.index(answer) for word, answer in ANSWERS.items()}
