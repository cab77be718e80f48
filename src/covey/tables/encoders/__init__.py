"""One encoder for each kind of column: how its cells become values, and its values features.

A value is a float, and NaN is a missing one. It is either a point on a line (`NumberEncoder`) or the code of a level
(`CategoryEncoder`), and weights, profiles, rules and the checks of new tables know only those two. So a new kind of
column is one file here that extends either class, and its name in `ENCODERS`.
"""

import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.encoders.category import CategoryEncoder, YesNoEncoder
from covey.tables.encoders.date import DateEncoder
from covey.tables.encoders.duration import DurationEncoder
from covey.tables.encoders.number import NumberEncoder

Encoder = NumberEncoder | CategoryEncoder

ENCODERS: tuple[type[Encoder], ...] = (DateEncoder, DurationEncoder, NumberEncoder, YesNoEncoder, CategoryEncoder)
"""A column gets the first that has its role and takes its cells."""


def fit_encoder(cells: pl.Series, role: str, spelling: Spelling | None, is_named: bool) -> Encoder:
    """`spelling` is how the cells were read from text. `is_named` is whether the user gave the column its role."""
    kind = next(each for each in ENCODERS if role in each.roles and each.takes(cells, spelling))
    return kind.fit(cells, is_named)
