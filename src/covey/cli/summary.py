"""The JSON file in which a command records its run."""

import json
import os
from pathlib import Path
from typing import Any

import covey


def about_run(file: Path, seed: int) -> dict[str, Any]:
    return {"covey": covey.__version__, "file": Path(os.path.abspath(file)).name, "seed": seed}


def write_summary(summary: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
