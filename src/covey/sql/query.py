"""The whole query for a model."""

import re
import warnings
from collections.abc import Callable, Mapping
from datetime import date
from itertools import compress
from typing import Any

import numpy as np

from covey.methods import method_of
from covey.segments.segmenter import Segmenter
from covey.sql.dialects import DIALECTS, Dialect, literal
from covey.sql.features import Feature, InexpressibleError, encode, project, read_value
from covey.sql.gaps import estimate_gaps
from covey.sql.logs import LogSteps
from covey.sql.nearest import LABEL, Targets, label_rows
from covey.sql.steps import KEY, Steps
from covey.tables.cells.spellings import Spelling
from covey.tables.columns.changes import _days_until, as_days
from covey.tables.columns.preparation import Preparation
from covey.tables.encoders import DateEncoder, PlaceEncoder
from covey.tables.io.databases import table_parts
from covey.tables.names import find_columns, listed

_CASES: dict[str, Callable[[str], str]] = {"lower": str.lower, "upper": str.upper, "keep": str}


def segment_query(
    model: Any,
    table: str,
    dialect: str,
    *,
    case: str = "keep",
    renamed: Mapping[str, str] | None = None,
    as_of: date | str | None = None,
    is_rolled_up: bool = False,
) -> str:
    """One SELECT that returns the table's columns and `cluster`, as the model's `predict` would give it.

    `case` is that of the table's column names beside the model's, and `renamed` gives those that differ otherwise.
    A model of a log's customers takes the log, unless the table `is_rolled_up`.
    """
    if not isinstance(model, Segmenter) or not hasattr(model, "segments_"):
        raise InexpressibleError("it is not a segmentation from `covey fit` without --raw or --edges")
    if model.space_.vocabulary is not None:
        raise InexpressibleError("it groups rows by their text")
    targets = _targets(model)
    own = DIALECTS[dialect]
    if is_rolled_up and model.recipe_ is None:
        raise ValueError("--rolled-up is for a model that was fitted on a log's customers, and this one was not.")
    recipe = None if is_rolled_up else model.recipe_
    names = model.feature_names_in_.tolist() if recipe is None else recipe.columns
    columns = {name: _CASES[case](name) for name in names}
    columns |= zip(find_columns(renamed or {}, names), (renamed or {}).values(), strict=True)

    preparation = model.space_.preparation
    spellings = preparation.spellings
    if recipe is None:
        steps = Steps(own, _quoted_table(table, own), columns)
    else:
        steps = LogSteps(own, _quoted_table(table, own), columns, recipe)
        steps.roll_up(compress(preparation.encoders, preparation.weights), None if as_of is None else as_days(as_of))
        spellings = spellings | {name: each for name, each in recipe.spellings.items() if each.formats}
    features = _features(steps, preparation, spellings, as_of)
    steps.settle("read", [each.name for each in features])
    estimate_gaps(steps, features, np.eye(len(features)) @ preparation.precision)
    label_rows(steps, [each.name for each in features], targets)
    join = f"{steps.table} AS t\n{own.join} {steps.last} ON {steps.last}.{KEY} = {steps.key}"
    label = f"COALESCE({steps.last}.{LABEL}, -1) AS {LABEL}"  # A line with no customer has no match.
    query = "WITH RECURSIVE " + ",\n".join(steps.written) + "\n" + steps.select(["t.*", label], join)
    if len(query) > own.max_characters:
        raise InexpressibleError(
            f"its query would have {len(query):,} characters, and the limit for {dialect} is {own.max_characters:,}",
            "Fit it on fewer columns or with --method kmeans",
        )
    return query


def _quoted_table(table: str, dialect: Dialect) -> str:
    parts = table_parts(table)
    if dialect.name == "snowflake" and '"' not in table:  # It stores a name that had no quotes in capitals.
        parts = [part.upper() if re.fullmatch(r"\w+", part, re.ASCII) else part for part in parts]
    return ".".join(map(dialect.quoted, parts))


def _targets(model: Segmenter) -> Targets:
    preparation = model.space_.preparation
    matrix = np.diag(preparation.weights[preparation.owners])
    matrix = matrix if preparation.mixing is None else matrix @ preparation.mixing
    if model.prototypes_ is not None:
        points, labels, radii, turn = model.prototypes_
        matrix = matrix if turn is None else matrix @ turn
        return Targets(matrix, points, model.numbering_[labels], radii)
    estimator = model.estimator_
    if not method_of(estimator).has_centres or getattr(estimator, "metric", "euclidean") != "euclidean":
        raise InexpressibleError(
            f"its method, {model.method}, does not assign rows by their straight-line distance from centres",
            "Fit it with the default method and metric, or use `covey predict`",
        )
    points = np.asarray(estimator.cluster_centers_, float)
    return Targets(matrix, points, model.numbering_, np.full(len(points), np.inf))


def _features(
    steps: Steps, preparation: Preparation, spellings: Mapping[str, Spelling], as_of: date | str | None
) -> list[Feature]:
    encoders = {place: preparation.encoders[place] for place in np.flatnonzero(preparation.weights).tolist()}
    days_passed = 0.0 if as_of is None else _days_until(preparation, as_of)
    values = {}
    for place, encoder in encoders.items():
        values[place] = read_value(steps, encoder, spellings.get(encoder.name))
        if isinstance(encoder, DateEncoder) and days_passed:
            values[place] = steps.let(f"{values[place]} - {literal(days_passed)}")
    features = []
    for place, encoder in encoders.items():
        if isinstance(encoder, PlaceEncoder):
            north, east = next(pair for pair in preparation.places if place in pair)
            features += project(steps, encoder, values[north], values[east])
        else:
            features += encode(steps, encoder, values[place])
    if as_of is None and (dates := [repr(each.name) for each in encoders.values() if isinstance(each, DateEncoder)]):
        warnings.warn(
            f"The query measures {listed(dates, 'and')} as on the day of the fit; for a later table, give `as_of`.",
            stacklevel=2,
        )
    return features
