"""A run's files with new names for some segments, and nothing else changed."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import polars as pl

import covey
from covey.cli.options import MODEL, REPORT, SUMMARY
from covey.cli.results_folder import LABELS, ROLLUPS, write_summary
from covey.report.renaming import with_names
from covey.segments.renaming import renamed
from covey.segments.sheets import segment_sheets
from covey.tables.io import formats
from covey.tables.io.reading import read_cells
from covey.tables.io.writing import LABELS_SHEET, NAME_COLUMN, write_parts

BATCH_ROWS = 2**17


def write_renamed(model: Any, old: Mapping[int, str], folder: Path, scratch: Path) -> None:
    """`model` has the new names, and the files in `folder` the `old`."""
    covey.save(model, scratch / MODEL)
    if (folder / SUMMARY).is_file():
        write_summary(_summary(folder / SUMMARY, model.names_), scratch / SUMMARY)
    if (folder / REPORT).is_file():
        page = with_names((folder / REPORT).read_text(encoding="utf-8"), old, model.names_)
        if page is None:
            raise _foreign(folder / REPORT)
        (scratch / REPORT).write_text(page, encoding="utf-8")
    for path in (folder / name for name in LABELS + ROLLUPS if (folder / name).is_file()):
        sheets = segment_sheets(model.segments_) if path.suffix == ".xlsx" else {}
        parts = (_checked(part, old, path) for part in _parts(path, [LABELS_SHEET, *sheets]))
        write_parts((renamed(part, model.names_) for part in parts), scratch / path.name, sheets)


def _foreign(path: Path) -> ValueError:
    return ValueError(f"{path} is not from this model's run, or was edited; move it out of the folder.")


def _summary(path: Path, names: Mapping[int, str]) -> dict[str, Any]:
    try:
        summary = json.loads(path.read_bytes())
        for segment in summary["segments"]:
            segment["name"] = names[segment["cluster"]]
    except (ValueError, LookupError, TypeError):
        raise _foreign(path) from None
    return summary


def _parts(path: Path, own_sheets: list[str]) -> Iterator[pl.DataFrame]:
    """covey wrote the file, so nothing about it has to be guessed."""
    if path.suffix == ".xlsx":
        yield _sheet(path, own_sheets)
        return
    with formats.reading(path.name):
        if path.suffix == ".parquet":
            rows = pl.scan_parquet(path, glob=False)
        else:
            rows = pl.scan_csv(path, separator="\t" if path.suffix == ".tsv" else ",", infer_schema=False, glob=False)
        # Saved again with other separators or line ends, it can pass for a header alone, and its rows would be lost.
        is_own = {"cluster", NAME_COLUMN} <= set(rows.collect_schema()) and not rows.head(1).collect().is_empty()
        yield from rows.collect_batches(chunk_size=BATCH_ROWS) if is_own else ()
    if not is_own:
        raise _foreign(path)


def _sheet(path: Path, own_sheets: list[str]) -> pl.DataFrame:
    import fastexcel

    with formats.reading(path.name):
        others = [name for name in fastexcel.read_excel(path).sheet_names if name not in own_sheets]
    if others:
        raise ValueError(f"{path} has gained the sheet {others[0]!r}, which would be lost; move it out of the folder.")
    return read_cells(path, formats.Hints(LABELS_SHEET, header=True)).cells


def _checked(labels: pl.DataFrame, old: Mapping[int, str], path: Path) -> pl.DataFrame:
    """The names show that the numbers are this model's. In CSV, an apostrophe may guard one."""
    if not {"cluster", NAME_COLUMN} <= set(labels.columns):
        raise _foreign(path)
    pairs = labels.select(pl.col("cluster").cast(pl.Int64, strict=False), pl.col(NAME_COLUMN).cast(pl.String)).unique()
    if any(name not in (old.get(number), f"'{old.get(number)}") for number, name in pairs.iter_rows() if number != -1):
        raise _foreign(path)
    return labels
