"""The folder that `covey fit` and `covey classify` write, in which all results belong to one run."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import covey
from covey.cli.console import note
from covey.cli.options import MODEL, REPORT, SUMMARY
from covey.tables.io.outputs import copy_access, replacing
from covey.tables.io.writing import TABLE_SUFFIXES

LABELS = [f"labels{suffix}" for suffix in TABLE_SUFFIXES]
ROLLUPS = [f"rollup{suffix}" for suffix in TABLE_SUFFIXES]
_RESULTS = [*LABELS, *ROLLUPS, MODEL, REPORT, "errors.png"]


def about_run(file: Path, seed: int) -> dict[str, Any]:
    return {"covey": covey.__version__, "file": Path(os.path.abspath(file)).name, "seed": seed}


def labels_file(path: Path) -> Path:
    """In a folder of results, the roll-up says the same as the labels in fewer rows."""
    found = (path / name for name in ROLLUPS + LABELS if (path / name).is_file())
    return next(found, path) if path.is_dir() else path


def write_summary(summary: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


@contextmanager
def replacing_results(out: Path, file: Path) -> Iterator[Path]:
    """As `replacing`, for results that include a summary. Those of the run before that are not replaced go too.

    A summary lists its run's files, and all get its time of change. So a file that was edited since, or that
    another program wrote, is known and is left.
    """
    with replacing(out, [file]) as scratch:
        yield scratch
        untouched = _untouched_results(out)
        written = sorted(os.listdir(scratch))
        write_summary(json.loads((scratch / SUMMARY).read_bytes()) | {"files": written}, scratch / SUMMARY)
        moment = (scratch / SUMMARY).stat().st_mtime_ns
        for name in written:
            os.utime(scratch / name, ns=(moment, moment))
            for earlier in set(LABELS) & untouched if name in LABELS + ROLLUPS else []:
                copy_access(out / earlier, scratch / name)  # They are as secret in another format, or rolled up.
    for path in (out / name for name in _RESULTS if name not in written):
        if path.name in untouched and not path.samefile(file):
            with suppress(OSError):
                path.unlink()
                note(f"Removed {path}, which was from an earlier run.")
        if path.exists():
            note(f"Warning: {path} is not from this run, and may not match its results.")


@contextmanager
def amending_results(out: Path) -> Iterator[Path]:
    """As `replacing`, for new versions of a run's files. One that was edited before is still known as edited."""
    with replacing(out) as scratch:
        yield scratch
        moment = time.time_ns()
        for name in {SUMMARY, *_untouched_results(out)} & set(os.listdir(scratch)):
            os.utime(scratch / name, ns=(moment, moment))


def _untouched_results(out: Path) -> set[str]:
    try:
        listed = json.loads((out / SUMMARY).read_bytes())["files"]
        moment = (out / SUMMARY).stat().st_mtime_ns
        present = [out / name for name in _RESULTS if name in listed and (out / name).is_file()]
        return {path.name for path in present if path.lstat().st_mtime_ns == moment}
    except (OSError, ValueError, LookupError, TypeError):  # no summary, or another program's
        return set()
