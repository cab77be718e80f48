"""Explaining labels that a test makes up, so that it depends on no method."""

import numpy as np
import polars as pl

from covey.segments.explanation import explain
from covey.segments.space import draw_sample, fit_space
from covey.tables.columns.roles import given_roles


def sampled(table, weights=None, **roles):
    """The space, in which every column that can count does, and a sample of all the rows."""
    given = given_roles(table.columns, **roles)
    space = fit_space(table, given, None, 0, {})
    if space.vocabulary is None:
        everything = {encoder.source: 1 for encoder in space.preparation.encoders}
        space = fit_space(table, given, everything | (weights or {}), 0, {})
    return space, draw_sample(space, table, np.arange(table.height), table.height, np.random.default_rng(0))


def explained(columns, labels, **settings):
    space, sample = sampled(pl.DataFrame(columns).fill_nan(None), **settings)
    return explain(space, sample, labels, np.zeros(len(labels)), dict.fromkeys(np.unique(labels).tolist(), 1.0))


def names(columns, labels, **settings):
    return [segment.name for segment in explained(columns, labels, **settings)]
