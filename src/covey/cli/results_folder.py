"""The folder that `covey fit` and `covey classify` write, in which all results belong to one run."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import covey
from covey.cli.console import note
from covey.cli.options import MODEL, REPORT, SUMMARY
from covey.tables.io.outputs import copy_access, replacing
from covey.tables.io.writing import TABLE_SUFFIXES

_LABELS = [f"labels{suffix}" for suffix in TABLE_SUFFIXES]
_RESULTS = [*_LABELS, MODEL, REPORT, "errors.png"]


def about_run(file: Path, seed: int) -> dict[str, Any]:
    return {"covey": covey.__version__, "file": Path(os.path.abspath(file)).name, "seed": seed}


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
            for earlier in set(_LABELS) & untouched if name in _LABELS else []:
                copy_access(out / earlier, scratch / name)  # They are as secret in another format.
    for path in (out / name for name in _RESULTS if name not in written):
        if path.name in untouched and not path.samefile(file):
            with suppress(OSError):
                path.unlink()
                note(f"Removed {path}, which was from an earlier run.")
        if path.exists():
            note(f"Warning: {path} is not from this run, and may not match its results.")


def _untouched_results(out: Path) -> set[str]:
    try:
        listed = json.loads((out / SUMMARY).read_bytes())["files"]
        moment = (out / SUMMARY).stat().st_mtime_ns
        present = [out / name for name in _RESULTS if name in listed and (out / name).is_file()]
        return {path.name for path in present if path.lstat().st_mtime_ns == moment}
    except (OSError, ValueError, LookupError, TypeError):  # no summary, or another program's
        return set()
