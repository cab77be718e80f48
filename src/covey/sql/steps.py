"""Named values, laid out as a chain of common table expressions in which each is worked out once."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from covey.sql.dialects import Dialect, chained

KEY = "row_key"
"""Every step has this column. It joins the last step back to the table, whose own columns the query cannot list."""
MAX_COLUMNS = 1600
"""PostgreSQL's limit, which is the lowest."""
MAX_NESTED_CALLS = 12
"""SQLite's parser has a short stack."""
_VALUE = re.compile(r"\bv\d+\b")


class Pending(NamedTuple):
    expression: str
    needs: frozenset[str]
    depth: int


class Steps:
    """`cell` and `let` name values, and `settle` writes the steps that work out the ones that are wanted."""

    def __init__(self, dialect: Dialect, table: str, columns: Mapping[str, str]) -> None:
        """`table` is quoted already. `columns` gives the table's name for each of the model's."""
        self.dialect = dialect
        self.table = table
        self.columns = columns
        self.written: list[str] = []
        self.last = ""
        self._cells: dict[str, str] = {}
        self._texts: dict[str, None] = {}
        self._pending: dict[str, Pending] = {}
        self._known: dict[str, str] = {}
        self._names: set[str] = set()

    def column(self, name: str) -> str:
        # SQLite would take an unknown name for a text, if it had no table before it.
        return f"t.{self.dialect.quoted(self.columns[name])}"

    def cell(self, name: str) -> str:
        """A column's text, in lower case and without spaces round it. Any type of column has one."""
        text = self.dialect.as_text(self.column(name))
        self._texts[text] = None
        return self.of_table(f"LOWER(TRIM({text}))")

    def is_text(self, name: str) -> str:
        """1 if the column is stored as text, and 0 if not."""
        return self.of_table(f"CASE WHEN {self.dialect.is_text.format(column=self.column(name))} THEN 1 ELSE 0 END")

    def of_table(self, expression: str) -> str:
        """A value that is worked out from the table's own columns."""
        if expression not in self._cells:
            self._cells[expression] = self.new_name()
        return self._cells[expression]

    @property
    def key(self) -> str:
        """The same text for all of the table's rows that have the same cells."""
        return chained("|| '|~|' ||", (f"COALESCE({text}, '')" for text in self._texts))

    def new_name(self) -> str:
        self._names.add(name := f"v{len(self._names) + 1}")
        return name

    def let(self, expression: str) -> str:
        if expression in self._names:
            return expression
        if expression in self._known:
            return self._known[expression]
        # A level's text may look like a value's name. That costs at most a column that is carried in vain.
        needs = frozenset(_VALUE.findall(expression))
        depth = 1 + max((self._pending[each].depth for each in needs if each in self._pending), default=0)
        self._pending[name := self.new_name()] = Pending(expression, needs & self._names, depth)
        self._known[expression] = name
        return name

    def replaced(self, text: str, pairs: Iterable[tuple[str, str]]) -> str:
        """The text with each of these replacements made in turn."""
        for count, (old, new) in enumerate(pairs, 1):
            is_control = len(old) == 1 and not old.isprintable()
            found = self.dialect.character.format(code=ord(old)) if is_control else self.dialect.string(old)
            text = f"REPLACE({text}, {found}, {self.dialect.string(new)})"
            text = self.let(text) if count % MAX_NESTED_CALLS == 0 else text
        return self.let(text)

    def first_step(self, cells: Mapping[str, str]) -> str:
        """One row for each key. `cells` gives the name for each expression."""
        columns = [f"MIN({expression}) AS {name}" for expression, name in cells.items()]
        return self._grouped([f"{self.key} AS {KEY}", *columns], f"{self.table} AS t")

    def _grouped(self, columns: Sequence[str], source: str) -> str:
        return self.select(columns, f"{source}\nGROUP BY 1{self.dialect.having}")

    def group(self, title: str, aggregates: Sequence[str]) -> list[str]:
        """Write steps until the last has one row for each key, with these aggregates, and return their names."""
        self.settle(f"for_{title}", [name for each in aggregates for name in _VALUE.findall(each)])
        named = {self.new_name(): each for each in aggregates}
        self.add(title, self._grouped([KEY, *(f"{each} AS {name}" for name, each in named.items())], self.last))
        return list(named)

    def settle(self, title: str, wanted: Sequence[str]) -> None:
        """Write steps until the last holds these values."""
        if not self.last:
            self.add("cells", self.first_step(self._cells))
        live = set(wanted)
        layers = []
        for depth in range(max((each.depth for each in self._pending.values()), default=0), 0, -1):
            own = {name: each for name, each in self._pending.items() if name in live and each.depth == depth}
            if own:
                carried = sorted(live - own.keys(), key=lambda name: int(name[1:]))
                layers.append([KEY, *carried, *(f"{each.expression} AS {name}" for name, each in own.items())])
                live = set(carried).union(*(each.needs for each in own.values()))
        for number, columns in enumerate(reversed(layers), 1):
            self.add(f"{title}_{number}", self.select(columns, self.last))
        self._pending.clear()
        self._known.clear()

    @staticmethod
    def select(columns: Sequence[str], source: str) -> str:
        if len(columns) > MAX_COLUMNS:
            raise ValueError(
                f"The model has too many columns for SQL: a step of the query would need over {MAX_COLUMNS:,}. "
                "Fit it on fewer, or use `covey predict`."
            )
        return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"

    def add(self, title: str, body: str, recursive_columns: Sequence[str] = ()) -> str:
        self.last = f"covey_{title}"
        names = (
            f" ({', '.join(recursive_columns)})" if recursive_columns and self.dialect.names_recursive_columns else ""
        )
        kept = "" if recursive_columns else self.dialect.kept
        self.written.append(f"{self.last}{names} AS {kept}(\n{body}\n)")
        return self.last
