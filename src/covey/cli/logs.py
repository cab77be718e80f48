"""The commands' part in rolling a log up: deciding to, saying so, and giving each line its customer's labels."""

from typing import Any

import numpy as np
import polars as pl

from covey.cli import options
from covey.cli.console import note
from covey.cli.source import Source
from covey.segments.logs import is_log_for, roll_up_again, unowned_note
from covey.segments.segmenter import NOISE_NAME
from covey.tables.encoders.date import show_day
from covey.tables.logs.lines import Lines
from covey.tables.logs.planning import customer_column
from covey.tables.logs.recipe import USUAL_FIGURES, Recipe
from covey.tables.logs.rolling import Rollup
from covey.tables.names import listed, match_columns


def choose_by(source: Source, by: str | None, keeps_lines: bool, earlier: Any, ignore: list[str] | None) -> str | None:
    """The column to roll up by: the one asked for, an earlier model's, or that of a table that is plainly a log."""
    present = source.table.columns
    if by is not None:
        named = options.named_columns([by], present)
        if len(named) != 1:
            raise ValueError(f"--by takes one column, not {len(named)}.")
        return named[0]
    if keeps_lines:
        return None
    if earlier is not None:
        recipe = getattr(earlier, "recipe_", None)
        return None if recipe is None or recipe.has_made(present) else recipe.by
    found = customer_column(Lines.of(source.cells, source.spellings))
    if found is None or match_columns([found], options.named_columns(ignore, nameable(present, found)))[0]:
        return None
    note(f"The table is a log, so it is rolled up to one row for each {found!r}; --lines segments the lines instead.")
    return found


def nameable(present: list[str], by: str | None) -> list[str]:
    """The columns that an option can name."""
    return present if by is None else list(dict.fromkeys(present + USUAL_FIGURES))


def rolled_for(model: Any, source: Source, as_of: str | None, quiet: bool) -> Rollup | None:
    """The customers of a new log, if the model segments those."""
    if not is_log_for(model, source.table):
        return None
    rolled = roll_up_again(model.recipe_, source.cells, as_of, source.spellings)
    remark_on(rolled, model.recipe_, quiet)
    return rolled


def remark_on(rolled: Rollup, recipe: Recipe, quiet: bool) -> None:
    if not quiet:
        figures = listed(rolled.customers.columns[1:], "and")
        n_customers = f"{rolled.customers.height:,} {recipe.noun}{'s' * (rolled.customers.height != 1)}"
        day = f" Days are counted up to {show_day(rolled.days[1])}." if rolled.days else ""
        note(f"Rolled {len(rolled.owners):,} lines up to {n_customers}, with {figures}.{day}")
    if rolled.n_unowned:
        note(unowned_note(rolled, recipe.by))


def about_rollup(recipe: Recipe, n_customers: int) -> dict[str, Any]:
    """For the summary."""
    first, last = map(show_day, recipe.days) if recipe.days else (None, None)
    return {
        "by": recipe.by,
        "n_customers": n_customers,
        "n_rows_without_customer": recipe.n_unowned,
        "first_day": first,
        "last_day": last,
        "figures": {figure.name: figure.meaning for figure in recipe.figures},
    }


def with_nobody(labels: pl.DataFrame) -> pl.DataFrame:
    """The customers' labels, and then a row for the lines that have no customer, which the place -1 finds."""
    nobody = pl.DataFrame({"cluster": -1, "cluster_name": NOISE_NAME, "outlier": False})
    return pl.concat([labels, nobody], how="diagonal_relaxed", rechunk=True)


def as_source(customers: pl.DataFrame) -> Source:
    return Source(customers, customers, (), {}, np.empty(0, np.int64))
