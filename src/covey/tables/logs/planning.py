"""Whether a table is a log, and what to work out for each customer. Both are judged on a sample of whole customers."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from covey.tables.cells.dates import is_birth
from covey.tables.cells.spellings import parse_columns, strip_text
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.columns.roles import CATEGORY_ROLES, NAMED, NUMBER_ROLES, GivenRole, infer_roles
from covey.tables.encoders import CategoryEncoder, DateEncoder
from covey.tables.encoders.category import YesNoEncoder
from covey.tables.encoders.number import SECONDS_A_DAY
from covey.tables.io.formats import column_names
from covey.tables.logs import names
from covey.tables.logs.lines import Lines
from covey.tables.logs.names import called
from covey.tables.logs.recipe import Figure, Recipe

MIN_CUSTOMERS = 20
MIN_DATES_EACH = 1.5
MAX_CHANGING = 0.05
"""A column describes the customer, and not the line, if no more than this share of those who came back changed it."""
MAX_CATEGORIES = 3
MAX_SHARES = 8
MIN_SHARE = 0.02
MIN_COVERED = 0.3
_MEASURING = ("recency", "value", "returns", "total", "mean")
_EPOCH_SECONDS = 3e8, 4e9  # from 1979 to 2096
_SERIAL_DAYS = 29_000, 72_000  # a spreadsheet's, for the same years


class _Sample:
    """Some customers' lines, without the columns in `left_out`."""

    def __init__(self, lines: Lines, by: str, left_out: Collection[str] = ()) -> None:
        cells, self.seen = lines.sample(by)
        self.by = by
        self.doubts = {name: each.doubt for name, each in lines.spellings.items() if each.doubt}
        self.table = strip_text(parse_columns(cells, {k: v for k, v in lines.spellings.items() if k != by}))
        self.columns = [name for name in cells.columns if name != by and name not in left_out and cells[name].count()]
        self.order = next((name for name in called(names.ORDER, self.columns) if self._may_be_ids(name)), None)
        if self.order is not None:
            self.table = self.table.with_columns(cells[self.order])
        self.date = self._find_date()
        numbers = [name for name in self.columns if self._is_number(name) and name not in (self.order, self.date)]
        self.quantity = next(iter(called(names.QUANTITY, numbers)), None)
        self.price = next(iter(called(names.PRICE, numbers)), None)
        self.amounts = [name for name in called(names.AMOUNT, numbers) if self._changes(name, self.table)]

    def _may_be_ids(self, name: str) -> bool:
        cells = self.table[name]
        is_whole = not cells.dtype.is_float() or (cells == cells.floor()).all()
        return is_whole and not (cells.dtype.is_temporal() or cells.dtype.is_nested()) and cells.n_unique() > 2

    def _is_number(self, name: str) -> bool:
        return self.table[name].dtype.is_numeric() or (name in self.doubts and not self._is_date(name))

    def _is_date(self, name: str) -> bool:
        cells = self.table[name]
        is_doubtful_date = "`day_first`" in self.doubts.get(name, "")
        is_serial = cells.dtype.is_numeric() and called(names.SERIAL, [name]) and cells.is_between(*_SERIAL_DAYS).all()
        return bool(is_serial or is_doubtful_date or DateEncoder.takes(cells, None))

    def ticks_a_day(self, name: str) -> int:
        """How many of a column's units make a day, if it counts seconds or milliseconds since 1970. Otherwise 0."""
        cells = self.table[name]
        if not (cells.dtype.is_numeric() and called(names.EPOCH, [name])):
            return 0
        return sum(SECONDS_A_DAY * n for n in (1, 1000) if (cells / n).is_between(*_EPOCH_SECONDS).all())

    def _find_date(self) -> str | None:
        dates = [
            name for name in self.columns if (self._is_date(name) or self.ticks_a_day(name)) and not is_birth(name)
        ]
        dates = list(dict.fromkeys(called(names.DATE, dates) + dates))
        return next((name for name in dates if self._changes(name, self.table)), None)

    def _changes(self, name: str, table: pl.DataFrame, within: str | None = None) -> bool:
        """Whether a column differs between one customer's lines. If none has two, it may."""
        groups = table.select(group=within or self.by, cell=name).drop_nulls().group_by("group")
        counts = groups.agg(pl.len(), pl.col("cell").n_unique()).filter(pl.col("len") > 1)["cell"]
        return len(counts) == 0 or (counts > 1).sum() > MAX_CHANGING * len(counts)

    def lasting(self, columns: list[str]) -> list[str]:
        """The columns that describe the customer. One order's lines share more, such as how it was paid."""
        occasion = self.order or self.date
        table = self.table.filter(pl.col(occasion).n_unique().over(self.by) > 1) if occasion else self.table
        return [name for name in columns if not self._changes(name, table)]

    @property
    def factors(self) -> tuple[str, ...]:
        """The columns whose product is a line's value."""
        if self.price and self.quantity:
            return self.price, self.quantity
        return tuple(self.amounts[:1] or filter(None, [self.price]))

    def repeats_totals(self) -> bool:
        """Whether each of an order's lines seems to hold the amount of all of them."""
        return bool(self.order and len(self.factors) == 1) and not self._changes(
            self.factors[0], self.table, self.order
        )


def customer_column(lines: Lines) -> str | None:
    """The column to roll up by, if the table is plainly a log: named customers who come back, and buy or order."""
    columns = lines.table.columns
    if not called(names.ORDER + names.PRICE + names.QUANTITY + names.AMOUNT, columns):
        return None
    by = next((name for name in called(names.CUSTOMER, columns) if not lines.table.schema[name].is_nested()), None)
    if by is None or (isinstance(lines.table, pl.DataFrame) and lines.table[by].n_unique() > 0.8 * len(lines.table)):
        return None
    sample = _Sample(lines, by)
    n_customers = sample.table[by].n_unique()
    if n_customers < MIN_CUSTOMERS or sample.date is None or not (sample.order or sample.factors or sample.quantity):
        return None
    n_later_dates = sample.table.select(by, sample.date).n_unique() - n_customers
    return by if 1 + n_later_dates / n_customers / sample.seen >= MIN_DATES_EACH else None


def plan_rollup(
    lines: Lines, by: str, given: Mapping[str, GivenRole], outcomes: Collection[str] = (), shown: Collection[str] = ()
) -> Recipe:
    """`given` holds the user's roles. `outcomes` and `shown` keep their names, and nothing else is made from them."""
    if lines.table.schema[by].is_nested():
        raise ValueError(f"Column {by!r} holds lists or objects, so it cannot name the customers.")
    apart = [name for name in dict.fromkeys([*outcomes, *shown]) if name != by]
    sample = _Sample(lines, by, {*apart, *(name for name, each in given.items() if each.role == "ignored")})
    if sample.table.height == 0:
        raise ValueError(f"Column {by!r} is empty, so it names no customer.")
    figures = list(_core_figures(sample))
    if sample.repeats_totals():
        warnings.warn(
            f"{sample.factors[0]!r} is the same on all of an order's lines. If it is the order's total, the value "
            "counts it several times; keep one line for each order.",
            stacklevel=2,
        )

    used = {sample.date, sample.order, sample.quantity, sample.price, *sample.amounts}
    others = [name for name in sample.columns if name not in used or name in given] + apart
    roles = {each.name: each.role for each in infer_roles(sample.table.select(others), given)} if others else {}
    usable = [name for name in others if roles[name] in NUMBER_ROLES + CATEGORY_ROLES or name in apart]
    lasting = sample.lasting([name for name in usable if not sample.table[name].dtype.is_nested()])
    unasked = set(called(names.CALENDAR, usable)) - set(given)
    categories = []
    for name in usable:
        if name in outcomes and name not in lasting:
            figures.append(_outcome(sample.table[name], roles[name]))
        elif name in lasting or name in apart:
            figures.append(Figure(name, "latest", (name,)))
        elif name not in unasked and roles[name] == "number":
            figures.append(Figure(f"mean {name}", "mean", (name,)))
        elif name not in unasked and roles[name] in CATEGORY_ROLES:
            categories.append(_shares(sample, name, is_named=name in given and given[name].reason == NAMED))
    categories = sorted(filter(None, categories), key=lambda shares: shares[0].columns[0] not in given)
    n_given = sum(shares[0].columns[0] in given for shares in categories)
    figures += [share for shares in categories[: max(n_given, MAX_CATEGORIES)] for share in shares]

    counted = [name for name in lasting if roles[name] in NUMBER_ROLES and name not in shown]
    counted += [name for each in figures if each.kind in _MEASURING for name in each.columns]
    measured = tuple(dict.fromkeys(counted))
    spellings = lines.narrowed(list(measured), measured, {}).spellings if measured else {}
    ticks_a_day = sample.ticks_a_day(sample.date) if sample.date else 0
    return Recipe(by, sample.date, _distinct(figures, by), dict(spellings), measured, ticks_a_day)


def _core_figures(sample: _Sample) -> Iterator[Figure]:
    if sample.date:
        yield Figure("recency", "recency", (sample.date,))
    yield Figure("frequency", "frequency", (sample.order,) if sample.order else ())
    if sample.factors:
        yield Figure("value", "value", sample.factors)
    elif sample.quantity:
        yield Figure(f"total {sample.quantity}", "total", (sample.quantity,))
    if sample.date:
        yield Figure("tenure", "tenure", (sample.date,))
    if signed := tuple(dict.fromkeys(filter(None, [sample.quantity, *sample.factors]))):
        yield Figure("returns", "returns", signed)


def _outcome(cells: pl.Series, role: str) -> Figure:
    if role == "yes/no":
        return Figure(cells.name, "any", (cells.name,), YesNoEncoder.fit(cells, is_named=True), level=1)
    return Figure(cells.name, "total" if role == "number" else "latest", (cells.name,))


def _shares(sample: _Sample, name: str, is_named: bool) -> list[Figure]:
    """One for each main level. Several customers must share it, so that its name points to none of them."""
    cells = sample.table[name]
    if YesNoEncoder.takes(cells, None):
        return [Figure(f"{name} share", "share", (name,), YesNoEncoder.fit(cells, is_named), level=1)]
    category = CategoryEncoder.fit(cells, is_named)
    codes = category.read(cells)
    main = [
        code
        for code, share in enumerate(category.shares)
        if MIN_SHARE <= share <= 1 - MIN_SHARE
        and sample.table[sample.by].filter(codes == code).n_unique() >= GROUP_ROWS
    ][: 1 if len(category.keys) == 2 else MAX_SHARES]
    if not is_named and category.shares[main].sum() < MIN_COVERED:
        return []
    keys, labels = (tuple(np.array(each, object)[main]) for each in (category.keys, category.labels))
    category = replace(category, keys=keys, labels=labels, shares=category.shares[main])
    return [Figure(f"{name} {label} share", "share", (name,), category, code) for code, label in enumerate(labels)]


def _distinct(figures: list[Figure], by: str) -> tuple[Figure, ...]:
    """A column that is carried over keeps its name, so a figure that would have the same one gives way."""
    order = sorted(range(len(figures)), key=lambda place: not figures[place].is_carried)
    chosen = dict(zip(order, column_names([by, *(figures[place].name for place in order)])[1:], strict=True))
    return tuple(figure._replace(name=chosen[place]) for place, figure in enumerate(figures))
