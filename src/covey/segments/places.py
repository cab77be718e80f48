"""What the haversine metric means for a table: its rows are grouped by their places alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from covey.segments.space import Space
from covey.tables.columns.relevance import Relevance


def asks_for_places(parameters: Mapping[str, Any] | None) -> bool:
    return (parameters or {}).get("metric") == "haversine"


def with_plain_metric(parameters: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """The method's parameters for the features of `on_places`, which are not angles."""
    return {**(parameters or {}), "metric": "euclidean"} if asks_for_places(parameters) else parameters


def on_places(space: Space, sample: pl.DataFrame) -> Space:
    """The space of the table's one place, in kilometres. Its Euclidean distances rank pairs as haversine does."""
    preparation = space.preparation
    if len(preparation.places) != 1:
        found = f"{len(preparation.places)} such pairs; `ignore` all but one" if preparation.places else "no such pair"
        raise ValueError(
            "The metric haversine needs two columns of angles with names such as latitude and longitude, "
            f"and the table has {found}."
        )
    reason = "the rows are grouped by their places"
    verdicts = {
        name: Relevance(float(place in preparation.places[0]), reason) for place, name in enumerate(preparation.names)
    }
    if space.vocabulary is not None:
        texts = space.vocabulary.columns
        columns = [
            each._replace(weight=0.0, treatment=f"left out; {reason}") if each.name in texts else each
            for each in preparation.columns
        ]
        preparation = replace(preparation, columns=tuple(columns))
    values = preparation.read(sample)
    return Space(preparation.reweighted(verdicts, values[~preparation.are_extreme(values)]))
