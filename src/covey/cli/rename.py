"""`covey rename`: give segments names of your own, in all the files of a run."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import covey
from covey.cli import options
from covey.cli.console import print_table, printable, step
from covey.cli.options import MODEL


def rename(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder that `covey fit` wrote.")],
    names: Annotated[list[str], Argument(metavar="NUMBER=NAME...", help="A segment's number and its new name.")],
    quiet: options.Quiet = False,
) -> None:
    """Name segments, in the model, the labels, the summary and the report. `covey fit --previous` keeps the names.

    \b
    Examples:
      covey rename covey-out 0=Champions 1="At risk"
    """
    from covey.cli.renamed_files import write_renamed
    from covey.cli.results_folder import amending_results

    wanted = _pairs(names)
    folder = folder.parent if folder.name == MODEL else folder
    if not (folder / MODEL).is_file():
        raise ValueError(f"{folder} holds no {MODEL}; give the folder that `covey fit` wrote.")
    with step("Renaming", quiet):
        model = covey.load(folder / MODEL)
        if not hasattr(model, "segments_"):
            raise ValueError(f"Only segments have names, and this model is a {type(model).__name__}.")
        old = model.names_
        model.rename(wanted)
        with amending_results(folder) as scratch:
            write_renamed(model, old, folder, scratch)
            written = sorted(path.name for path in scratch.iterdir())
    if not quiet:
        print_table(["#>", "segment", "was"], ((n, name, old[n] * (n in wanted)) for n, name in model.names_.items()))
        print(printable(f"Wrote {', '.join(written)} to {folder}"))


def _pairs(values: list[str]) -> dict[int, str]:
    pairs = {}
    for value in values:
        number, sign, name = value.partition("=")
        if not (sign and number.strip().isdecimal()):
            raise ValueError(f'Give each name as NUMBER=NAME, in quotes if it has spaces (1="At risk"), not {value!r}.')
        if int(number) in pairs:
            raise ValueError(f"Segment {int(number)} is named twice.")
        pairs[int(number)] = name
    return pairs
