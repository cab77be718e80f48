"""A fitted Segmenter on the terminal."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table

from covey.cli.console import plain_console, printable

if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter
    from covey.tables.columns.roles import Column

MAX_ROWS_SHOWN = 40


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Cells are shown as plain text. A heading that ends in ">" marks a column of figures."""
    table, rows = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False), list(rows)
    for heading in headings:
        table.add_column(heading.rstrip(">"), justify="right" if heading.endswith(">") else "left", overflow="fold")
    for row in rows[:MAX_ROWS_SHOWN]:
        table.add_row(*map(printable, row))
    console = plain_console()
    console.print(table)
    console.print(f"... and {len(rows) - MAX_ROWS_SHOWN:,} more.\n" if len(rows) > MAX_ROWS_SHOWN else "")


def print_columns(columns: Iterable["Column"]) -> None:
    print_table(
        ["column", "role", "weight>", "treatment"],
        ((each.name, f"{each.role} ({each.reason})", f"{each.weight:.2g}", each.treatment) for each in columns),
    )


def print_segments(model: "Segmenter") -> None:
    print_columns(model.columns_)
    print_table(
        ["#>", "segment", "rows>", "stability>", "rule (its accuracy)"],
        (
            (
                each.number,
                each.name,
                f"{each.size:,} ({each.share:.0%})",
                f"{each.stability:.2f}",
                f"{each.rule.text} ({each.rule.accuracy:.0%})",
            )
            for each in model.segments_
        ),
    )
    print(model.choice_.verdict)
    if n_outliers := int(model.outliers_.sum()):
        print(f"{n_outliers:,} of {len(model.labels_):,} rows are unlike any segment; the outlier column marks them.")
