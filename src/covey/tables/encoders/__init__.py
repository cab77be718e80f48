"""One encoder for each kind of column: how its cells become values, and its values features.

A value is a float, and NaN is a missing one. It is either a point on a line (`NumberEncoder`) or the code of a level
(`CategoryEncoder`), and weights, profiles, rules and the checks of new tables know only those two. So a new kind of
column is one file here that extends either class, and its name in `ENCODERS` or its case in `fitting.py`.
"""

from covey.tables.encoders.category import CategoryEncoder, YesNoEncoder
from covey.tables.encoders.choice import OptionEncoder, TickEncoder
from covey.tables.encoders.date import DateEncoder
from covey.tables.encoders.duration import DurationEncoder
from covey.tables.encoders.number import NumberEncoder
from covey.tables.encoders.ordinal import OrdinalEncoder
from covey.tables.encoders.place import LatitudeEncoder, LongitudeEncoder, PlaceEncoder
from covey.tables.encoders.year import YearEncoder

__all__ = [
    "ENCODERS",
    "CategoryEncoder",
    "DateEncoder",
    "DurationEncoder",
    "Encoder",
    "LatitudeEncoder",
    "LongitudeEncoder",
    "NumberEncoder",
    "OptionEncoder",
    "OrdinalEncoder",
    "PlaceEncoder",
    "TickEncoder",
    "YesNoEncoder",
]

Encoder = NumberEncoder | CategoryEncoder

ENCODERS: tuple[type[Encoder], ...] = (
    DateEncoder,
    DurationEncoder,
    YearEncoder,
    NumberEncoder,
    YesNoEncoder,
    CategoryEncoder,
    LatitudeEncoder,
    LongitudeEncoder,
)
"""A number, date or category gets the first that has its role and takes its cells."""
