"""What a file may name: covey's exported estimators, the records in the table below, and NumPy's generators.

A file gives a record's saved name and its fields. So a class can move, be renamed and gain fields that have defaults.
"""

import dataclasses
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

import covey

RECORDS = {
    "Balance": "segments.limits:Balance",
    "Candidate": "auto.contest:Candidate",
    "CategoryEncoder": "tables.encoders.category:CategoryEncoder",
    "CellGrid": "density.grid:Grid",
    "Cells": "density.grid:Cells",
    "Choice": "segments.choice:Choice",
    "Column": "tables.columns.roles:Column",
    "CondensedTree": "density.hdbscan:CondensedTree",
    "Condition": "segments.rules:Condition",
    "DateEncoder": "tables.encoders.date:DateEncoder",
    "DurationEncoder": "tables.encoders.duration:DurationEncoder",
    "Edges": "neighbours.spanning_kernels:Edges",
    "Figure": "tables.logs.recipe:Figure",
    "Fence": "auto.arrays:Fence",
    "GeneticSearch": "search.genetic:GeneticSearch",
    "GowerColumns": "distances.gower:GowerColumns",
    "Grid": "som.grid:Grid",
    "Group": "segments.levels:Group",
    "HybridSearch": "search.hybrid:HybridSearch",
    "KChoice": "evaluation.choosing:KChoice",
    "LatitudeEncoder": "tables.encoders.place:LatitudeEncoder",
    "LongitudeEncoder": "tables.encoders.place:LongitudeEncoder",
    "Level": "segments.levels:Level",
    "LowRank": "tables.columns.covariance:LowRank",
    "Meanings": "segments.meanings:Meanings",
    "MemeticSearch": "search.memetic:MemeticSearch",
    "Metric": "distances.metric:Metric",
    "NumberEncoder": "tables.encoders.number:NumberEncoder",
    "OptionEncoder": "tables.encoders.choice:OptionEncoder",
    "OrdinalEncoder": "tables.encoders.ordinal:OrdinalEncoder",
    "Outcome": "segments.outcomes:Outcome",
    "Preparation": "tables.columns.preparation:Preparation",
    "Profile": "segments.profiles:Profile",
    "Prototypes": "centres.prototypes:Prototypes",
    "Recipe": "tables.logs.recipe:Recipe",
    "Rule": "segments.rules:Rule",
    "Segment": "segments.explanation:Segment",
    "SentenceEncoder": "segments.sentences:SentenceEncoder",
    "Space": "segments.space:Space",
    "Spelling": "tables.cells.spellings:Spelling",
    "SwarmSearch": "search.swarm:SwarmSearch",
    "TickEncoder": "tables.encoders.choice:TickEncoder",
    "Topics": "segments.texts:Topics",
    "TypicalRow": "segments.explanation:TypicalRow",
    "Unit": "tables.cells.numbers:Unit",
    "Vocabulary": "segments.documents:Vocabulary",
    "YearEncoder": "tables.encoders.year:YearEncoder",
    "YesNoEncoder": "tables.encoders.category:YesNoEncoder",
}
"""Each saved name, and where its class is within `covey`. Loading imports only what a file holds."""
_SAVED_NAMES = {f"covey.{path}": name for name, path in RECORDS.items()}
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}


def estimator_class(name: str) -> type | None:
    found = getattr(covey, name) if name in covey.__all__ else None
    return found if isinstance(found, type) and issubclass(found, BaseEstimator) else None


def field_names(kind: Any) -> tuple[str, ...] | None:
    """None unless it is a named tuple or a dataclass."""
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return getattr(kind, "_fields", None)


def _defaults(kind: Any) -> dict[str, Any]:
    if not dataclasses.is_dataclass(kind):
        return kind._field_defaults
    fields = dataclasses.fields(kind)
    absent = dataclasses.MISSING
    made = {field.name: field.default_factory() for field in fields if callable(field.default_factory)}
    return {field.name: field.default for field in fields if field.default is not absent} | made


def saved_name(kind: type) -> str | None:
    return _SAVED_NAMES.get(f"{kind.__module__}:{kind.__name__}")


def record_class(name: str, fields: set[str]) -> type | None:
    """The record with this saved name, if it can be made from these fields."""
    if name not in RECORDS:
        return None
    kind = resolve_name(f"covey.{RECORDS[name]}")
    known = set(field_names(kind) or ())
    return kind if known - set(_defaults(kind)) <= fields <= known else None


def make_record(kind: Any, values: dict[str, Any]) -> Any:
    """Set the fields, and run none of the class's code."""
    values = _defaults(kind) | values
    if not dataclasses.is_dataclass(kind):
        return kind(**values)
    record = object.__new__(kind)  # type: ignore[arg-type]
    for name, value in values.items():
        object.__setattr__(record, name, value)
    return record


def generator_state(generator: np.random.Generator | np.random.RandomState) -> dict[str, Any]:
    if isinstance(generator, np.random.RandomState):
        return {"legacy": True, "bits": generator.get_state(legacy=False), "seeds": None}
    seeds = generator.bit_generator.seed_seq  # `spawn` draws on these, not on the bits
    return {"legacy": False, "bits": generator.bit_generator.state, "seeds": getattr(seeds, "state", None)}


def make_generator(state: dict[str, Any]) -> np.random.Generator | np.random.RandomState:
    bits = state["bits"]
    seeds = state["seeds"] or {}
    # NumPy takes these on trust, as places in its buffers and as a size to allocate.
    places = {624: bits["state"].get("pos", 0), 4: bits.get("buffer_pos", 0), 1024: seeds.get("pool_size", 0)}
    if not all(0 <= place <= most for most, place in places.items()):
        raise ValueError("a random generator's state is out of range")
    source = _BIT_GENERATORS[bits["bit_generator"]](np.random.SeedSequence(**seeds))
    if state["legacy"]:
        generator = np.random.RandomState(source)
        generator.set_state(bits)
        return generator
    source.state = bits
    return np.random.Generator(source)
