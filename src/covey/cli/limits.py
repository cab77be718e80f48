"""The commands' part in limits on sizes: the options' names in errors, raw fits, and the summary."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from covey.cli.source import Source
from covey.constrained.limits import allowed_counts
from covey.segments.limits import read_loads
from covey.tables.names import find_columns

_OPTIONS = {
    "size_min=": "--min-size ",
    "size_max=": "--max-size ",
    "size_min": "--min-size",
    "size_max": "--max-size",
    "balanced gives": "--balanced gives",
    "`covey.ConstrainedKMeans`": "--raw",
}


@contextmanager
def naming_options() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        message = re.sub("|".join(map(re.escape, _OPTIONS)), lambda match: _OPTIONS[match[0]], str(error))
        raise ValueError(message) from error


def without_loads(source: Source, table: Any, balance_by: str | None) -> tuple[Any, np.ndarray | None]:
    """The raw columns that are clustered, and the loads."""
    if balance_by is None:
        return table, None
    (column,) = find_columns([balance_by], source.table.columns)
    rest = table.select(name for name in table.columns if name != column)
    return rest, read_loads(source.table, column, source.spellings)


def count_within(k: int, k_range: tuple[int, int] | None, parameters: dict[str, Any], loads: Any, n_rows: int) -> int:
    """The number of clusters nearest to the chosen `k` that can keep the limits."""
    limits: tuple[Any, Any] = parameters.get("size_min"), parameters.get("size_max")
    if any(map(np.ndim, limits)):
        raise ValueError("Limits for each cluster need -k.")
    allowed = allowed_counts(*limits, loads, n_rows)
    return int(np.clip(np.clip(k, allowed.start, allowed[-1]), *(k_range or (1, None))))


def about_limits(model: Any) -> dict[str, Any]:
    """For the summary. None stands for no limit, and for the load of too few rows."""

    def known(values: Any) -> list[float | None]:
        return [float(value) if math.isfinite(value) else None for value in values]

    if (balance := getattr(model, "balance_", None)) is None:
        least, most = model.size_limits_.T
        return {"least": known(least), "most": known(most), "loads": known(model.cluster_sizes_)}
    least, most = (known([each] * len(balance.loads)) for each in (balance.least, balance.most))
    return balance._asdict() | {"least": least, "most": most, "loads": known(balance.loads)}
