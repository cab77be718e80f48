"""`roll_up` as SQL: from a log's lines to one row for each customer, whose figures then serve as a table's cells."""

from collections.abc import Iterable, Mapping

from covey.sql.cells import from_end, number_in, read_duration, read_number
from covey.sql.dates import read_date
from covey.sql.dialects import Dialect, first_of, literal
from covey.sql.features import read_value
from covey.sql.steps import KEY, Steps
from covey.tables.encoders import DateEncoder, Encoder
from covey.tables.logs.lines import NOBODY
from covey.tables.logs.recipe import Figure, Recipe
from covey.tables.logs.rolling import MIN_CUSTOMERS_TO_DATE

_IN_DAYS = ("recency", "tenure")


class LogSteps(Steps):
    """The key is the customer's id. Until `roll_up`, a step has a row for each line."""

    def __init__(self, dialect: Dialect, table: str, columns: Mapping[str, str], recipe: Recipe) -> None:
        super().__init__(dialect, table, columns)
        self.recipe = recipe
        self._figures: dict[str, str] = {}

    @property
    def key(self) -> str:
        """A column with gaps may have turned 7 into 7.0."""
        text = self._as_given(self.recipe.by)
        return first_of([(f"{from_end(text, 2, 2)} = '.0'", f"SUBSTR({text}, 1, LENGTH({text}) - 2)")], text)

    def cell(self, name: str) -> str:
        return self._figures[name] if self._figures else super().cell(name)

    def is_text(self, name: str) -> str:
        return "0" if self._figures else super().is_text(name)

    def first_step(self, cells: Mapping[str, str]) -> str:
        nobody = ", ".join(map(self.dialect.string, NOBODY))
        source = f"{self.table} AS t\nWHERE LOWER({self._as_given(self.recipe.by)}) NOT IN ({nobody})"
        return self.select([f"{self.key} AS {KEY}", *(f"{each} AS {name}" for each, name in cells.items())], source)

    def roll_up(self, encoders: Iterable[Encoder], last_day: float | None) -> None:
        """Work out the figures that these encoders read. Days are counted up to `last_day`, or else the latest line."""
        readers = {encoder.source: encoder for encoder in encoders}
        figures = [figure for figure in self.recipe.figures if figure.name in readers]
        totals = {each.name: self._total(each, readers[each.name]) for each in figures if each.kind not in _IN_DAYS}
        dated = [figure for figure in figures if figure.kind in _IN_DAYS]
        ends = [f"MIN({self._when()})", f"MAX({self._when()})"] if dated else []
        names = self.group("customers", [*totals.values(), *ends])
        values = dict(zip(totals, names, strict=False))
        if dated:
            first, last = names[-2:]
            end = self._end(first, last, last_day)
            for figure in dated:
                elapsed = f"{end} - {last if figure.kind == 'recency' else first}"
                values[figure.name] = first_of([(f"{elapsed} < 0", "0")], f"FLOOR({elapsed} + 1e-9)")
        self._figures = {name: self.let(self.dialect.as_text(value)) for name, value in values.items()}

    def _as_given(self, name: str) -> str:
        return f"TRIM({self.dialect.as_text(self.column(name))})"

    def _number(self, name: str) -> str:
        spelling = self.recipe.spellings.get(name)
        return read_duration(self, name) if spelling and spelling.is_duration else read_number(self, name, spelling)

    def _date(self, name: str) -> str:
        return read_date(self, self.cell(name), self.recipe.spellings.get(name))

    def _when(self) -> str:
        assert self.recipe.date is not None
        if self.recipe.ticks_a_day:
            return self.let(f"{number_in(self, self.cell(self.recipe.date))} / {literal(self.recipe.ticks_a_day)}")
        return self._date(self.recipe.date)

    def _total(self, figure: Figure, encoder: Encoder) -> str:
        """The figure, as an aggregate of a customer's lines."""
        if figure.kind == "frequency":
            orders = [self.of_table(self._as_given(name)) for name in figure.columns]
            return f"COUNT(DISTINCT COALESCE({orders[0]}, ''))" if orders else "COUNT(*)"
        if figure.kind == "latest":
            return f"MIN({self._latest(figure.columns[0], encoder)})"
        if figure.category is not None:
            counts = f"{read_value(self, figure.category, None)} = {figure.level}"
        elif figure.kind == "returns":
            counts = " OR ".join(f"{self._number(name)} < 0" for name in figure.columns)
        else:
            amount = self.let(" * ".join(map(self._number, figure.columns)))
            finite = first_of([(f"ABS({amount}) < 1e300", amount)])
            return _rounded(f"{'AVG' if figure.kind == 'mean' else 'SUM'}({finite})")
        tally = first_of([(counts, "1")], "0")
        return f"MAX({tally})" if figure.kind == "any" else _rounded(f"AVG({self.dialect.as_double(tally)})")

    def _latest(self, name: str, encoder: Encoder) -> str:
        """On each line, its customer's latest cell that is not empty. Of several at one time, the greatest counts."""
        cell = self.cell(name)
        if isinstance(encoder, DateEncoder):
            rank = self._date(name)
        elif name in self.recipe.measured:
            cell = rank = self._number(name)
        else:
            rank = self.of_table(f"NULLIF({self._as_given(name)}, ''){self.dialect.byte_order}")
        order = [f"CASE WHEN {rank} IS NULL THEN 1 ELSE 0 END", f"{rank} DESC"]
        order[1:1] = [f"{self._when()} DESC NULLS LAST"] if self.recipe.date else []
        return self.let(f"FIRST_VALUE({cell}) OVER (PARTITION BY {KEY} ORDER BY {', '.join(order)})")

    def _end(self, first: str, last: str, last_day: float | None) -> str:
        """The latest line's moment, but for a few that lie far ahead."""
        count = self.let(f"COUNT({last}) OVER ()")

        def quantile(value: str, share: float) -> str:
            place = self.let(f"ROW_NUMBER() OVER (ORDER BY {value} NULLS LAST)")
            return self.let(f"MAX(CASE WHEN {place} - 1 <= {share} * ({count} - 1) THEN {value} END) OVER ()")

        bulk = quantile(last, 0.99)
        is_near = f"{last} - {bulk} <= 365 OR {last} - {bulk} <= {bulk} - {quantile(first, 0.5)}"
        end = self.let(f"MAX(CASE WHEN {is_near} THEN {last} END) OVER ()")
        fitted_end = self.recipe.days[1] if self.recipe.days else 0.0
        if last_day is not None:
            given = repr(last_day + fitted_end % 1)
            return self.let(first_of([(f"{end} < {given}", given)], end))
        is_unsure = f"{count} < {MIN_CUSTOMERS_TO_DATE} AND {end} < {fitted_end!r}"
        return self.let(first_of([(is_unsure, repr(fitted_end))], end))


def _rounded(value: str) -> str:
    """What was bought and returned makes 0."""
    return f"ROUND({value} * 1e8) / 1e8"
