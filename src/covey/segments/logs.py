"""A `Segmenter` with `by`: it segments a log's customers, and each line takes its customer's segment."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from covey.tables.cells.spellings import NO_SPELLINGS, Spelling
from covey.tables.columns.changes import AsOf, as_days
from covey.tables.columns.preparation import ASKED
from covey.tables.columns.roles import NAMED, Column, GivenRole, given_roles
from covey.tables.io.long_table import LongTable
from covey.tables.io.writing import with_labels
from covey.tables.logs.lines import Lines
from covey.tables.logs.planning import plan_rollup
from covey.tables.logs.recipe import USUAL_FIGURES, Figure, Recipe
from covey.tables.logs.rolling import MIN_CUSTOMERS_TO_DATE, Rollup, roll_up
from covey.tables.names import find_columns, match_columns

if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter

MAX_SPAN_RATIO = 1.5
RETURNS_WEIGHT = 0.3
"""Most customers return nothing. At full weight, one returned line would part those who are otherwise alike."""
_OPTIONS = {"ignore": "ignored", "categorical": "category", "numeric": "number", "text": "free text"}
_LABELS = ("cluster", "distance", "outlier")
_NO_CUSTOMER = {"labels_": -1, "distances_": np.nan, "outliers_": False}


def fit_customers(model: "Segmenter", table: Any, **fit_params: Any) -> Rollup:
    """Fit `model` to a log's customers. Its results for each row, such as `labels_`, are then theirs."""
    if not isinstance(model.by, str):
        raise ValueError(f"by must be the name of one column, not {model.by!r}.")
    (by,) = find_columns([model.by], table.columns)
    present = list(dict.fromkeys(table.columns + USUAL_FIGURES))
    given = given_roles(present, **{option: getattr(model, option) for option in _OPTIONS})
    if texts := [name for name, each in given.items() if each.role == "free text"]:
        raise ValueError(f"A roll-up has no texts, so `text` cannot take {texts[0]!r}; segment the lines for that.")
    lines = Lines.of(table, fit_params.pop("spellings", NO_SPELLINGS))
    recipe = getattr(fit_params.get("previous"), "recipe_", None)
    if recipe is None:
        outcomes, shown = (_named(names, table.columns) for names in (model.outcomes, model.show))
        recipe = plan_rollup(lines, by, given, outcomes, shown)
    elif match_columns([recipe.by], table.columns) != [by]:
        raise ValueError(f"The previous model segments by {recipe.by!r}, and not by {by!r}.")
    recipe = _with_load(recipe, model.balance_by)
    rolled = roll_up(lines, recipe._replace(days=None))
    if rolled.customers.height == 1:
        raise ValueError(f"Column {by!r} names only one customer, who cannot be divided.")
    recipe = recipe._replace(days=rolled.days, n_lines=table.height, n_unowned=rolled.n_unowned)

    options = _settings(model, recipe, rolled.customers, given)
    minor = _minor_weights(recipe, options)
    plain = copy.copy(model).set_params(by=None, **options | {"weights": minor | options["weights"] or None})
    plain.fit(rolled.customers, **fit_params)
    settings = model.get_params(deep=False)
    model.__dict__.update({name: value for name, value in vars(plain).items() if name not in settings})
    columns = tuple(_explained(column, recipe, given, column.name in minor) for column in model.columns_)
    unitless = tuple(each.name for each in recipe.figures if each.kind not in ("value", "total", "mean", "latest"))
    preparation = replace(model.space_.preparation, columns=columns, unitless=unitless)
    model.space_ = replace(model.space_, preparation=preparation)
    model.recipe_ = recipe
    model.rollup_ = with_labels(rolled.customers, model.assignments_)
    return rolled


def _with_load(recipe: Recipe, balance_by: Any) -> Recipe:
    """A customer's load is one of the figures, the sum of a column of the log, or the number of "lines"."""
    if not isinstance(balance_by, str) or _named(balance_by, [each.name for each in recipe.figures]):
        return recipe
    summed = _named(balance_by, [name for name in recipe.measured if name != recipe.date])
    added = [Figure(name, "total", (name,)) for name in summed]
    if not added and balance_by == "lines":
        added = [Figure("lines", "frequency")]
    return recipe._replace(figures=(*recipe.figures, *added))


def _named(names: Any, present: list[str]) -> list[str]:
    """Those of a parameter's columns that are the log's. The others may be the roll-up's."""
    return list(filter(None, match_columns([names] if isinstance(names, str) else names or [], present)))


def _settings(
    model: "Segmenter", recipe: Recipe, customers: pl.DataFrame, given: Mapping[str, GivenRole]
) -> dict[str, Any]:
    """The model's column options, in the roll-up's terms."""
    figures = [figure for figure in recipe.figures if figure.name in customers.columns]
    roles = {recipe.by: "ignored"}
    for figure in figures:
        own = given.get(figure.name)
        if any(name in given and given[name].role == "ignored" for name in figure.columns):
            roles[figure.name] = "ignored"
        elif own is not None and (own.reason == NAMED or figure.is_carried):
            roles[figure.name] = own.role
        elif not figure.is_carried and customers[figure.name].n_unique() > 2:
            roles[figure.name] = "number"  # or a count could pass for a serial number, and 99 days for "no answer"
    for name in _named(model.outcomes, customers.columns):
        roles.pop(name, None)
    weights = dict[str, float]()
    for name, weight in (model.weights or {}).items():
        made = [figure.name for figure in figures if any(match_columns([name], list(figure.columns)))]
        weights |= dict.fromkeys([name] if _named(name, customers.columns) or not made else made, weight)
    options = {option: [name for name in roles if roles[name] == role] or None for option, role in _OPTIONS.items()}
    return options | {"weights": weights}


def _minor_weights(recipe: Recipe, options: dict[str, Any]) -> dict[str, float]:
    """For the figures that count less, unless the user has weighed them."""
    names = [each.name for each in recipe.figures if each.kind == "returns" and each.name in (options["numeric"] or ())]
    return {name: RETURNS_WEIGHT for name in names if not _named(list(options["weights"]), [name])}


def _explained(column: Column, recipe: Recipe, given: Mapping[str, GivenRole], is_minor: bool) -> Column:
    if is_minor:
        column = column._replace(treatment=column.treatment.replace(ASKED, "counts less, as most lines are kept"))
    if column.name == recipe.by:
        return column._replace(role="identifier", reason="the lines were rolled up by it")
    figure = next((each for each in recipe.figures if each.name == column.name), None)
    if figure is None or (column.reason == NAMED and (column.role == "ignored" or column.name in given)):
        return column
    is_plain = column.reason == NAMED or (figure.is_carried and column.role in ("number", "category", "date"))
    return column._replace(reason=figure.meaning) if is_plain else column


def fit_log(model: "Segmenter", table: Any, **fit_params: Any) -> None:
    """As `fit_customers`, with results for each line."""
    rolled = fit_customers(model, table, **fit_params)
    for name, for_nobody in _NO_CUSTOMER.items():
        setattr(model, name, rolled.spread(getattr(model, name), for_nobody))
    if rolled.n_unowned:
        warnings.warn(unowned_note(rolled, str(model.by)), stacklevel=4)


def unowned_note(rolled: Rollup, by: str) -> str:
    n_lines = len(rolled.owners)
    verb = "has" if rolled.n_unowned == 1 else "have"
    return f"{rolled.n_unowned:,} of {n_lines:,} lines {verb} no customer in {by!r}, and so no segment (cluster -1)."


def is_log_for(model: Any, table: Any) -> bool:
    """A model of customers also takes a table that is rolled up already."""
    recipe = getattr(model, "recipe_", None)
    return recipe is not None and not recipe.has_made(table.columns)


def roll_up_again(recipe: Recipe, table: Any, as_of: AsOf, spellings: Mapping[str, Spelling] = NO_SPELLINGS) -> Rollup:
    """A new log's customers. `spellings` are those that a command has found."""
    lines = Lines(table, table.spellings if isinstance(table, LongTable) else spellings)
    rolled = roll_up(lines, recipe, None if as_of is None else as_days(as_of))
    if remark := span_note(rolled, recipe):
        warnings.warn(remark, stacklevel=2)
    return rolled


def span_note(rolled: Rollup, recipe: Recipe) -> str:
    """Counts and sums are comparable only between logs of about one length."""
    if not (rolled.days and recipe.days) or rolled.customers.height < MIN_CUSTOMERS_TO_DATE:
        return ""
    now, before = (round(end - start) + 1 for start, end in (rolled.days, recipe.days))
    if 1 / MAX_SPAN_RATIO <= now / before <= MAX_SPAN_RATIO:
        return ""
    return (
        f"This log covers {now:,} days and the model's covered {before:,}, so its {recipe.noun}s seem "
        f"{'less' if now < before else 'more'} active than they are. Use the lines of as long a period."
    )


def place_lines(model: "Segmenter", table: Any, accept_changes: bool, as_of: AsOf) -> Any:
    """Each line's `Placement`."""
    assert model.recipe_ is not None
    rolled = roll_up_again(model.recipe_, table, as_of)
    placement = model._place(rolled.customers, accept_changes, as_of)
    return type(placement)(*map(rolled.spread, placement, _NO_CUSTOMER.values()))


def assigned_customers(model: "Segmenter", table: Any, accept_changes: bool, as_of: AsOf) -> pl.DataFrame:
    if model.recipe_ is None:
        raise ValueError("This model was fitted without `by`, so it rolls nothing up.")
    customers = roll_up_again(model.recipe_, table, as_of).customers
    return with_labels(customers, model.assign(customers, accept_changes=accept_changes, as_of=as_of))


def as_customers(model: "Segmenter", table: Any) -> tuple["Segmenter", Any]:
    """The model and the table of its fit, with a row for each customer if it has `by`."""
    if model.recipe_ is None:
        return model, table
    if is_log_for(model, table):
        table = roll_up_again(model.recipe_, table, None).customers
    if (rollup := model.rollup_) is not None:
        model = copy.copy(model)
        model.__dict__.update(zip(_NO_CUSTOMER, (rollup[name].to_numpy() for name in _LABELS), strict=True))
    return model, table
