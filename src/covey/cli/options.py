"""Options that several commands share, and the reading of their values."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import covey

MODEL = "model.covey"
REPORT = "report.html"
SUMMARY = "summary.json"
EDGE_ENDS = [("source", "target"), ("from", "to"), ("src", "dst")]
EDGE_WEIGHT = "weight"


def _reading(*names: str, help: str, **settings: Any) -> Any:
    return Option(*names, help=help, rich_help_panel="Reading the file (detected by default)", **settings)


def _columns(help: str, metavar: str = "COLUMNS") -> Any:
    return Option(help=help, metavar=metavar, rich_help_panel="Columns (repeat an option, or separate with commas)")


def _sizes(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="Limits on sizes", **settings)


File = Annotated[
    Path, Argument(metavar="FILE", help="A CSV, TSV, xlsx, Parquet, JSON Lines or .npy file, or a folder of them.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(min=1, metavar="N", help="Threads to cluster on. By default, all cores.")]
Device = Annotated[str | None, Option(metavar="NAME", help="Run k-means on a GPU: cuda, or cuda:1 for the second.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only errors and warnings.")]
LabelsOnly = Annotated[bool, Option("--labels-only", help="Write the labels without the input's columns.")]

Sheet = Annotated[str | None, _reading(metavar="NAME", help="The workbook's sheet.")]
Header = Annotated[bool | None, _reading("--header/--no-header", help="Whether a row names the columns.")]
Separator = Annotated[str | None, _reading(metavar="CHAR", help="The character between fields.")]
Encoding = Annotated[str | None, _reading(metavar="NAME", help="The text encoding, such as cp1252.")]
Decimal = Annotated[str | None, _reading(metavar="CHAR", help="The decimal mark: . or ,")]
DayFirst = Annotated[bool | None, _reading("--day-first/--month-first", help="How to read 01/02/2024.")]

Ignore = Annotated[list[str] | None, _columns("Leave these out.")]
Categorical = Annotated[list[str] | None, _columns("Treat these as categories; 'all' for all the rest.")]
Numeric = Annotated[list[str] | None, _columns("Treat these as numbers.")]
Text = Annotated[list[str] | None, _columns("Group rows by the words in these.")]
Outcome = Annotated[list[str] | None, _columns("Measure these for each segment, and do not group by them.")]
Show = Annotated[str | None, _columns("Name typical rows by this. The report then holds those cells.", "COLUMN")]
Embed = Annotated[
    str | None, _columns("Group texts by meaning, with this sentence encoder: a folder, or a name on the hub.", "MODEL")
]
Weight = Annotated[
    list[str] | None,
    _columns("Set a column's weight; 1 is a full share. A text then counts beside the rest.", "COLUMN=W"),
]

MinSize = Annotated[float | None, _sizes(min=0, metavar="N", help="Each group has at least this many rows.")]
MaxSize = Annotated[float | None, _sizes(min=0, metavar="N", help="Each group has at most this many rows.")]
Balanced = Annotated[bool, _sizes("--balanced", help="The groups are of equal size.")]
BalanceBy = Annotated[
    str | None,
    _sizes(metavar="COLUMN", help="Sizes are this column's totals. With no limit, they are equal within 1%."),
]


def is_raw(raw: bool, file: Path, *column_options: list[str] | str | None) -> bool:
    """Whether to cluster the numbers as given, which rules out the options that prepare columns."""
    from covey.tables.io.folders import list_members
    from covey.tables.io.formats import format_of

    raw = raw or format_of(list_members(file)[0][0].path) == ".npy"
    if raw and any(column_options):
        raise ValueError("--raw, the default for .npy files, takes no column option but --ignore.")
    return raw


def names_edges(columns: list[str]) -> bool:
    """Whether the header leaves no doubt that the table is an edge list."""
    return {name.casefold() for name in columns} - {EDGE_WEIGHT} in map(set, EDGE_ENDS)


def check_device(device: str | None) -> None:
    """Learn that there is no such GPU before a long read, not after it."""
    if device is None:
        return
    try:
        covey.KMeans(1, device=device).fit([[0.0], [1.0]])
    except RuntimeError as error:
        raise ValueError(str(error).replace("set device='cpu'", "leave out --device")) from error


def named_columns(values: list[str] | None, present: list[str]) -> list[str]:
    """The columns that an option names. A value is one name, names between commas, places from 1, or 'all'."""
    from covey.tables.names import find_columns

    names = []
    for value in values or []:
        for name in [value] if value in present else map(str.strip, value.split(",")):
            if name == "all" and name not in present:
                names += present
            elif name not in present and name.isdecimal() and 1 <= int(name) <= len(present):
                names.append(present[int(name) - 1])
            else:
                names.append(name)
    return list(dict.fromkeys(find_columns(names, present)))


def roles(present: list[str], **values_by_option: list[str] | None) -> dict[str, Any]:
    """The parameters for options such as --categorical, in which 'all' alone means the columns that no other names."""
    return {
        option: "all" if values == ["all"] else named_columns(values, present)
        for option, values in values_by_option.items()
    }


def settings(values: list[str] | None, option: str) -> dict[str, Any]:
    """NAME=VALUE pairs. A value that is JSON, such as 0.5, true or [4, 6], is read as that; any other is text."""
    pairs = {}
    for pair in values or []:
        name, _, value = pair.rpartition("=")
        if not name:
            raise ValueError(f"{option} takes NAME=VALUE, not {pair!r}.")
        try:
            pairs[name.strip()] = json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
        except json.JSONDecodeError:
            pairs[name.strip()] = value
    return pairs
