"""What each database spells in its own way. The rest of a query is arithmetic, which they all share."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from covey.extras import import_extra

DIGITS = 10
MAX_OPERANDS = 40
"""A longer sum is nested, because the databases limit how deep an expression may be."""
_NUMBER = "^[-+]?(([0-9]{{1,99}}[.]?|[0-9]{{0,99}}[.][0-9]{{1,99}})(e[-+]?1?[0-9]{{1,2}})?|inf|infinity)$"


class Dialect(NamedTuple):
    name: str
    double: str
    text: str
    to_number: str
    """A text's number, or NULL. It must never raise an error."""
    is_text: str
    """Whether a column's type is one of text."""
    word: str = "SPLIT_PART({text}, ' ', {place})"
    character: str = "CHR({code})"
    code_point: str = "UNICODE({text})"
    byte_order: str = ""
    """Makes a text sort by its characters' codes."""
    rows: str = "(VALUES\n{rows}\n) AS given ({names})"
    kept: str = "MATERIALIZED "
    """Stops the planner from copying a step's expressions into every place that uses them."""
    goes_by_rows: bool = False
    """Whether a subquery for each row is quicker than a join."""
    having: str = ""
    """Ends the first step, which groups the rows by their keys."""
    join: str = "LEFT JOIN"
    names_recursive_columns: bool = True
    max_characters: int = 20_000_000

    def quoted(self, name: str) -> str:
        return self._written(_expressions().to_identifier(name, quoted=True), name)

    def string(self, text: str) -> str:
        return self._written(_expressions().Literal.string(text), text)

    def _written(self, expression: Any, text: str) -> str:
        if "\0" in text:
            raise ValueError(f"SQL cannot express {text!r}, which holds a null character.")
        return expression.sql(self.name)

    def as_double(self, value: str) -> str:
        return f"CAST({value} AS {self.double})"

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS {self.text})"

    def number_in(self, text: str) -> str:
        return self.to_number.format(text=text)


DIALECTS = {
    dialect.name: dialect
    for dialect in [
        Dialect(
            "postgres",
            "FLOAT8",
            "TEXT",
            f"CASE WHEN {{text}} ~ '{_NUMBER}' THEN CAST({{text}} AS FLOAT8) END",
            "CAST(PG_TYPEOF({column}) AS TEXT) IN ('text', 'character varying', 'character')",
            code_point="ASCII({text})",
            byte_order=' COLLATE "C"',
            goes_by_rows=True,
            # Expecting many rows, PostgreSQL would spend minutes compiling the long sums. These tests are always true,
            # but make it expect one row. It would then join by a nested loop, which a full join cannot use.
            having="\nHAVING SIGN(COUNT(*)) = 1 AND SIGN(COUNT(*) + 1) = 1 AND SIGN(COUNT(*) + 2) = 1",
            join="FULL JOIN",
        ),
        Dialect(
            "sqlite",
            "REAL",
            "TEXT",
            # A cast reads as far as it can, but a comparison converts a text only if all of it is a number.
            "CASE {text} WHEN CAST({text} AS REAL) THEN CAST({text} AS REAL) WHEN 'inf' THEN 9e999"
            " WHEN '-inf' THEN -9e999 END",
            "TYPEOF({column}) = 'text'",
            # With wide gaps between the words, each lies alone in a stretch of its own.
            word=f"TRIM(SUBSTR(REPLACE({{text}}, ' ', '{' ' * 32}'), 32 * {{place}} - 31, 32))",
            character="CHAR({code})",
            rows="(WITH given ({names}) AS (VALUES\n{rows}\n) SELECT * FROM given)",
            goes_by_rows=True,
        ),
        Dialect(
            "duckdb",
            "DOUBLE",
            "VARCHAR",
            "NULLIF(TRY_CAST({text} AS DOUBLE), CAST('nan' AS DOUBLE))",
            "TYPEOF({column}) = 'VARCHAR'",
        ),
        Dialect(
            "bigquery",
            "FLOAT64",
            "STRING",
            "SAFE_CAST(NULLIF({text}, 'nan') AS FLOAT64)",
            "TYPEOF({column}) = 'STRING'",
            word="COALESCE(SPLIT({text}, ' ')[SAFE_ORDINAL({place})], '')",
            rows="UNNEST(ARRAY<STRUCT<{typed_names}>>[\n{rows}\n])",
            kept="",
            names_recursive_columns=False,
            max_characters=1_024_000,
        ),
        Dialect(
            "snowflake",
            "DOUBLE",
            "VARCHAR",
            "TRY_TO_DOUBLE(NULLIF({text}, 'nan'))",
            "TYPEOF(TO_VARIANT({column})) = 'VARCHAR'",
            kept="",
        ),
    ]
}


def _expressions() -> Any:
    return import_extra("sqlglot", "sql", "Writing a query").exp


def literal(value: float) -> str:
    """A number that no database takes for an integer, whose division would round."""
    text = f"{min(max(value, -1e300), 1e300):.{DIGITS}g}"
    return text if "." in text or "e" in text else f"{text}.0"


def chained(operator: str, operands: Iterable[str], empty: str = "0") -> str:
    parts = list(operands)
    while len(parts) > MAX_OPERANDS:
        starts = range(0, len(parts), MAX_OPERANDS)
        parts = [f"({chained(operator, parts[start : start + MAX_OPERANDS])})" for start in starts]
    return f" {operator} ".join(parts) or empty


def combination(factors: Iterable[float], values: Iterable[str]) -> str:
    """The sum of the values, each times its factor."""
    pairs = zip(factors, values, strict=True)
    return chained("+", (f"{literal(factor)} * {value}" for factor, value in pairs if abs(factor) > 1e-12))


def first_of(cases: Iterable[tuple[str, str]], otherwise: str | None = None, subject: str | None = None) -> str:
    """A CASE, from its conditions (or the values of its `subject`) with their results."""
    branches = " ".join(f"WHEN {condition} THEN {result}" for condition, result in cases)
    if not branches:
        return otherwise or "NULL"
    return " ".join(filter(None, ["CASE", subject, branches, otherwise and f"ELSE {otherwise}", "END"]))
