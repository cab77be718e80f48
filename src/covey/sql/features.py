"""What each encoder does, as SQL: from a column's cells to its values, and from those to its features."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.sql.cells import read_duration, read_number
from covey.sql.dates import read_date
from covey.sql.dialects import combination, first_of, literal
from covey.sql.levels import read_code, read_option
from covey.sql.steps import Steps
from covey.tables.cells.spellings import Spelling
from covey.tables.columns.levels import MASK
from covey.tables.encoders import (
    CategoryEncoder,
    DateEncoder,
    DurationEncoder,
    NumberEncoder,
    OptionEncoder,
    OrdinalEncoder,
    PlaceEncoder,
    TickEncoder,
)
from covey.tables.encoders.choice import NOT_TICKED
from covey.tables.encoders.number import MAX_SCORE
from covey.tables.encoders.place import EARTH_RADIUS


class Feature(NamedTuple):
    name: str
    may_be_missing: bool


class InexpressibleError(ValueError):
    def __init__(self, cause: str, remedy: str = "Use `covey predict`") -> None:
        super().__init__(f"SQL cannot express this model, because {cause}. {remedy}.")


def read_value(steps: Steps, encoder: Any, spelling: Spelling | None) -> str:
    """As the encoder's `read`. A kind is known by that method, so that one with a new way of reading is refused."""
    if (read := _READERS.get(type(encoder).read)) is None:
        raise InexpressibleError(f"of how it reads column {encoder.name!r}", "Leave that out, or use `covey predict`")
    return read(steps, encoder, spelling)


def _number(steps: Steps, encoder: NumberEncoder, spelling: Spelling | None) -> str:
    if isinstance(encoder, DurationEncoder):
        return _duration(steps, encoder, spelling)
    value = read_number(steps, encoder.name, spelling)
    for code in encoder.missing_codes:
        value = f"NULLIF({value}, {code!r})"
    return steps.let(value)


def _date(steps: Steps, encoder: DateEncoder, spelling: Spelling | None) -> str:
    return read_date(steps, steps.cell(encoder.name), spelling)


def _duration(steps: Steps, encoder: DurationEncoder, spelling: Spelling | None) -> str:
    if spelling is not None:
        warnings.warn(
            f"In column {encoder.name!r}, the query reads 1:20:00 or seconds; 1h 20m counts as missing.", stacklevel=2
        )
    return read_duration(steps, encoder.name)


def _level(steps: Steps, encoder: CategoryEncoder, spelling: Spelling | None) -> str:
    if any(key.startswith("X") and not key.startswith(MASK) for key in encoder.keys):
        raise InexpressibleError(f"of how covey 0.1.0 hid the values of column {encoder.name!r}", "Fit it again")
    return read_code(steps, steps.cell(encoder.name), encoder._codes(), unknown=str(len(encoder.keys)))


def _rank(steps: Steps, encoder: OrdinalEncoder, spelling: Spelling | None) -> str:
    ranks = {key: rank for rank, key in enumerate(encoder.keys, 1)}
    return steps.let(steps.dialect.as_double(read_code(steps, steps.cell(encoder.name), ranks)))


def _tick(steps: Steps, encoder: TickEncoder, spelling: Spelling | None) -> str:
    blanks = dict.fromkeys(filter(None, NOT_TICKED), 0)
    return steps.let(f"COALESCE({read_code(steps, steps.cell(encoder.name), blanks, unknown='1')}, 0)")


def _option(steps: Steps, encoder: OptionEncoder, spelling: Spelling | None) -> str:
    return read_option(steps, steps.cell(encoder.column), encoder.separator, encoder.option)


def _angle(steps: Steps, encoder: PlaceEncoder, spelling: Spelling | None) -> str:
    angle = f"{read_number(steps, encoder.name, spelling)} * {encoder.degrees!r}"
    return steps.let(first_of([(f"ABS({angle}) <= {encoder.limit}", angle)]))


_READERS: dict[Callable[..., np.ndarray], Callable[[Steps, Any, Spelling | None], str]] = {
    NumberEncoder.read: _number,
    DateEncoder.read: _date,
    CategoryEncoder.read: _level,
    OrdinalEncoder.read: _rank,
    TickEncoder.read: _tick,
    OptionEncoder.read: _option,
    PlaceEncoder.read: _angle,
}


def project(steps: Steps, encoder: PlaceEncoder, latitude: str, longitude: str) -> list[Feature]:
    """As the encoder's `project`. Half a place is none, and nor is 0, 0."""
    is_known = f"ABS({latitude}) + ABS({longitude}) > 0"
    north, east = (steps.let(first_of([(is_known, f"{each} * {np.pi / 180!r}")])) for each in (latitude, longitude))
    directions = f"COS({north}) * COS({east})", f"COS({north}) * SIN({east})", f"SIN({north})"
    offsets = [
        steps.let(f"{EARTH_RADIUS} * {direction} - {middle!r}")
        for direction, middle in zip(directions, encoder.origin.tolist(), strict=True)
    ]
    return [Feature(steps.let(combination(axis / encoder.unit, offsets)), True) for axis in encoder.axes.T]


def encode(steps: Steps, encoder: Any, value: str) -> list[Feature]:
    """As the encoder's `encode`."""
    if isinstance(encoder, NumberEncoder):
        return [Feature(steps.let(_score(encoder, value)), True)]
    codes = np.arange(len(encoder.keys) + 1.0)
    *points, of_gap = encoder.encode(np.append(codes, np.nan))
    features = []
    for by_code, missing in zip(np.transpose(points), of_gap, strict=True):
        sizes, counts = np.unique(by_code, return_counts=True)
        usual = sizes[counts.argmax()]
        cases = [(f"{value} = {code}", literal(size)) for code, size in enumerate(by_code) if size != usual]
        size = first_of([(f"{value} IS NULL", literal(missing)), *cases], literal(usual))
        features.append(Feature(steps.let(steps.dialect.as_double(size)), False))
    return features


def _score(encoder: NumberEncoder, value: str) -> str:
    ends = encoder.mean + encoder.deviation * np.array([-MAX_SCORE, MAX_SCORE])
    with np.errstate(over="ignore"):
        low, high = np.sinh(ends) * encoder.knee if encoder.knee else ends
    compressed = f"ASINH({value} / {literal(encoder.knee)})" if encoder.knee else value
    bounds = [(f"{value} < {literal(low)}", literal(-MAX_SCORE)), (f"{value} > {literal(high)}", literal(MAX_SCORE))]
    return first_of(bounds, f"({compressed} - {encoder.mean!r}) / {literal(encoder.deviation)}")
