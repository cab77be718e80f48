"""The `covey` command. Each subcommand has a module, which imports what is slow to load only when it runs."""

import functools
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import covey
from covey.cli import classify, compare, example, fit, image, predict, rename, sql
from covey.cli.console import reporting_bad_input
from covey.cli.database import reading_databases
from covey.cli.help import Command, Group
from covey.jit import first_run

app = typer.Typer(cls=Group, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

COMMANDS: list[Callable[..., None]] = [
    fit.fit,
    predict.predict,
    sql.sql,
    rename.rename,
    compare.compare,
    classify.classify,
    image.image,
    example.example,
]


def _heeding_quiet(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**options: object) -> None:
        if options.get("quiet"):
            first_run.announce_in = "nowhere"
        command(**options)

    return run


for command in COMMANDS:
    app.command(cls=Command, no_args_is_help=True)(reporting_bad_input(_heeding_quiet(reading_databases(command))))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"covey {covey.__version__}")
        raise typer.Exit


@app.callback()
def _covey(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    """Find groups in data. `covey COMMAND --help` gives each command's options and examples."""


def _unwind_on_signals() -> None:
    """End by an exception, so that working copies go first. A signal that is ignored, as by nohup, stays so."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK", "SIGXCPU") if hasattr(signal, name)]

    def unwind(number: int, _: object) -> None:
        for each in numbers:  # A closing terminal sends two, and the second would cut the removal short.
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for number in numbers:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, unwind)


def main() -> None:
    # Imports make millions of objects that stay alive. Scanning them, then and at exit, takes a fifth of a small job.
    gc.set_threshold(1_000_000)
    sys.setswitchinterval(0.0002)  # A thread that is importing must hand the GIL back soon.
    _unwind_on_signals()
    first_run.announce_in = "anywhere"
    if not os.access(os.path.expanduser("~"), os.W_OK) and (folder := first_run.private_folder()):
        os.environ.setdefault("MPLCONFIGDIR", str(folder / "matplotlib"))  # or it lists the fonts on every run
    try:
        app(prog_name="covey")
    finally:
        gc.freeze()
