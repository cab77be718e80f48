"""What the commands say: results on standard output; progress, notes and errors on standard error."""

import functools
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

BAD_INPUT = 2
SLOW_STEP_SECONDS = 2
_PARAMETERS = "sheet separator encoding decimal ignore numeric categorical text embed show as_of"
_OPTIONS = {name: f"--{name.replace('_', '-')}" for name in _PARAMETERS.split()} | {
    "outcomes": "--outcome",
    "header=True": "--header",
    "header=False": "--no-header",
    "day_first": "--day-first or --month-first",
    "accept_changes=True": "--accept-changes",
    "use_encoder": "--embed",
    "covey.KMeans": "--raw",
    "covey.Segmenter": "`covey fit` without --raw",
}
if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter

MAX_ROWS_SHOWN = 40
MAX_OUTCOMES_SHOWN = 2


def printable(text: object) -> str:
    """Text from a user's file, with no control character that a terminal would obey."""
    shown = "".join(character if character.isprintable() else " " for character in str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "replace").decode(encoding)


def plain_console(stderr: bool = False) -> Console:
    """A console that takes no text for markup. Away from a terminal it does not fold lines."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    return console


def note(text: object) -> None:
    """The library's messages name Python's parameters, which become the command's options here."""
    print(printable(re.sub(r"`([\w.=]+)`", lambda match: _OPTIONS.get(match[1], match[0]), str(text))), file=sys.stderr)


@contextmanager
def step(title: str, quiet: bool = False, has_own_bar: bool = False) -> Iterator[Callable[[float, str], None]]:
    """Show a bar on a terminal while the block runs; in a log, leave a line if it was slow.

    Yields a function that takes the share that is done and what is being done now.
    """
    console = plain_console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    began = time.perf_counter()
    with Progress(
        *columns, console=console, transient=True, disable=quiet or has_own_bar or not console.is_terminal
    ) as bar:
        task = bar.add_task(printable(title), total=None)
        yield lambda share, doing: bar.update(task, total=1, completed=share, description=doing)
    seconds = time.perf_counter() - began
    if not quiet and not console.is_terminal and seconds > SLOW_STEP_SECONDS:
        note(f"{title}: {seconds:.1f} s")


def reporting_bad_input(command: Callable[..., None]) -> Callable[..., None]:
    """Make a command answer bad input with one sentence and exit status 2, and show warnings as plain notes."""

    @functools.wraps(command)
    def run(*arguments: object, **options: object) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: note(f"Warning: {message}")
                command(*arguments, **options)
        except BrokenPipeError:
            raise
        except (ValueError, OSError, MemoryError, ImportError) as error:
            has_path = isinstance(error, OSError) and error.filename is not None
            note(f"Error: {error.filename}: {error.strerror}." if has_path else f"Error: {error}")  # type: ignore[union-attr]
            raise typer.Exit(BAD_INPUT) from error

    return run


def print_table(headings: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Cells are shown as plain text. A heading that ends in ">" marks a column of figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    rows = list(rows)
    for heading in headings:
        table.add_column(heading.rstrip(">"), justify="right" if heading.endswith(">") else "left", overflow="fold")
    for row in rows[:MAX_ROWS_SHOWN]:
        table.add_row(*map(printable, row))
    console = plain_console()
    console.print(table)
    console.print(f"... and {len(rows) - MAX_ROWS_SHOWN:,} more.\n" if len(rows) > MAX_ROWS_SHOWN else "")


def print_segments(model: "Segmenter") -> None:
    from covey.segments.titles import readable_columns

    print_table(
        ["column", "role", "weight>", "treatment"],
        (
            (each.name, each.role + f" ({each.reason})" * bool(each.reason), f"{each.weight:.2g}", each.treatment)
            for each in readable_columns(model.space_.preparation)
        ),
    )
    noun = model.recipe_.noun if model.recipe_ else "row"
    outcomes = [f"{printable(each.title)}>" for each in model.segments_[0].outcomes[:MAX_OUTCOMES_SHOWN]]
    print_table(
        ["#>", "segment", f"{noun}s>", "stability>", *outcomes, "rule (recall, precision)"],
        (
            (
                each.number,
                each.name,
                f"{each.size:,} ({each.share:.0%})",
                f"{each.stability:.2f}",
                *(outcome.show(outcome.mean) for outcome in each.outcomes[:MAX_OUTCOMES_SHOWN]),
                f"{each.rule.text} ({each.rule.recall:.0%}, {each.rule.precision:.0%})" if each.rule.conditions else "",
            )
            for each in model.segments_
        ),
    )
    print(model.choice_.verdict)
    if n_outliers := int(model.outliers_.sum()):
        counted = f"{n_outliers:,} of {len(model.labels_):,} {noun}s"
        print(f"The outlier column marks {counted} as extreme, nearly blank or far from every segment.")
