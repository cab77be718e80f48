"""Which encoders a table's columns get."""

from collections.abc import Iterator, Mapping

import polars as pl

from covey.tables.cells.spellings import Spelling
from covey.tables.columns.choices import find_options
from covey.tables.columns.coordinates import pair_by_name
from covey.tables.columns.levels import Level, count_levels
from covey.tables.columns.roles import Column
from covey.tables.columns.scales import find_scale, numbered_scale
from covey.tables.encoders import ENCODERS, Encoder, OptionEncoder, OrdinalEncoder, TickEncoder
from covey.tables.encoders.choice import as_list
from covey.tables.encoders.place import fit_place


def fit_encoders(sample: pl.DataFrame, columns: list[Column], spellings: Mapping[str, Spelling]) -> Iterator[Encoder]:
    """One for each column, or for each of its options. `spellings` say how the cells were read from text."""
    scales = _scales([sample[column.name] for column in columns if column.role == "ordinal"])
    pairs = pair_by_name(column.name for column in columns if column.role == "place")
    places = {each.name: each for north, east in pairs for each in fit_place(sample[north], sample[east])}
    for column in columns:
        cells = sample[column.name]
        if column.role == "ordinal":
            keys, labels, _ = zip(*scales[column.name], strict=True)
            yield OrdinalEncoder(column.name, keys=keys, labels=tuple(map(str.strip, labels))).fitted(cells)
        elif column.role == "place":
            yield places[column.name]
        elif column.role == "tick box":
            yield TickEncoder(column.name).fitted(cells)
        elif column.role == "multi-select":
            yield from _options(cells)
        else:
            spelling = spellings.get(column.name)
            kind = next(each for each in ENCODERS if column.role in each.roles and each.takes(cells, spelling))
            yield kind.fit(cells, column.is_named)


def _scales(columns: list[pl.Series]) -> dict[str, list[Level]]:
    """Questions share a scale, so an answer that nobody gave to one of them keeps its rank."""
    levels = {cells.name: count_levels(cells) for cells in columns}
    own = {
        each.name: find_scale(levels[each.name], each.count()) or numbered_scale(levels[each.name]) for each in columns
    }
    longest_first = sorted(own.values(), key=lambda scale: (-len(scale), scale))
    by_keys = {frozenset(level.key for level in scale): scale for scale in longest_first}
    shared = {}
    for name, scale in own.items():
        keys = {level.key for level in scale}
        shared[name] = next(other for others, other in by_keys.items() if keys <= others)
    return shared


def _options(cells: pl.Series) -> Iterator[OptionEncoder]:
    options = find_options(cells.cast(pl.String).drop_nulls())
    assert options is not None
    labels = pl.Series([level.label for level in sorted(options.levels)])
    for label, option in zip(labels, as_list(labels, options.separator), strict=True):
        name = f"{cells.name}: {label}"
        yield OptionEncoder(name, column=cells.name, separator=options.separator, option=option).fitted(cells)
