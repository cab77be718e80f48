"""`estimate_missing` as a recursive query: conjugate gradients on each row's gaps.

SQLite allows no subquery in a recursion, so an expression cannot use one that stands beside it. A round of the method
therefore takes three turns: the product with the matrix, the lengths of the step, and the step. A row with no gap takes
none. A residual is NULL where the cell is present.
"""

from collections.abc import Callable

import numpy as np

from covey.sql.dialects import chained, combination, first_of
from covey.sql.features import Feature
from covey.sql.steps import KEY, Steps

TOLERANCE = 1e-7
MAX_ROUNDS = 160
"""BigQuery ends a recursion after 500 turns."""
_MULTIPLY, _MEASURE, _MOVE, _DONE = "0123"


def estimate_gaps(steps: Steps, features: list[Feature], precision: np.ndarray) -> None:
    """Add the steps after which no feature is NULL. The features keep their names."""
    is_open = np.array([each.may_be_missing for each in features])
    names = np.array([each.name for each in features])
    if not is_open.any():
        return
    unknown = names[is_open].tolist()
    fixed = names[~is_open].tolist()
    double = steps.dialect.as_double
    is_whole = chained("AND", (f"{name} IS NOT NULL" for name in unknown))
    # Each column's first value, and its next. Round 0 takes the present numbers from the residuals, in a step of 1.
    columns = {name: (name, name) for name in (KEY, *fixed)} | _counters(unknown, is_whole, double)
    for name, row in zip(unknown, precision[is_open], strict=True):
        residual = f"{name}_r - stride * {name}_q"
        product = combination(row[is_open], (f"{each}_p" for each in unknown))
        columns[name] = f"COALESCE({name}, 0)", _on(_MOVE, f"{name} + stride * {name}_p", name, name)
        columns[f"{name}_r"] = (
            double(first_of([(f"{name} IS NULL", combination(-row[~is_open], fixed))])),
            _on(_MOVE, residual, f"{name}_r"),
        )
        columns[f"{name}_p"] = (
            f"COALESCE({name}, 0)",
            _on(_MOVE, f"COALESCE({residual} + bend * {name}_p, 0)", f"{name}_p"),
        )
        columns[f"{name}_q"] = double("0"), _on(_MULTIPLY, product, f"{name}_q", name)
    start = steps.select([f"{first} AS {name}" for name, (first, _) in columns.items()], steps.last)
    turn = steps.select([later for _, later in columns.values()], f"covey_gaps\nWHERE turn <> {_DONE}")
    steps.add("gaps", f"{start}\nUNION ALL\n{turn}", list(columns))
    steps.add("whole", steps.select([KEY, *names], f"{steps.last}\nWHERE turn = {_DONE}"))


def _on(turn: str, new: str, old: str, gap: str | None = None) -> str:
    """The new value on this turn, if the cell named by `gap` is missing."""
    return first_of([(f"turn = {turn}" + (f" AND {gap}_r IS NOT NULL" if gap else ""), new)], old)


def _counters(unknown: list[str], is_whole: str, double: Callable[[str], str]) -> dict[str, tuple[str, str]]:
    def dot(one: str, other: str) -> str:
        return f"({chained('+', (f'COALESCE({name}_{one} * {name}_{other}, 0)' for name in unknown))})"

    # The next residual is orthogonal to this one, which gives its size, and so the bend, before it is worked out.
    slope = f"NULLIF({dot('p', 'q')}, 0)"
    stride = first_of([("round_number = 0", "1")], f"COALESCE(misfit / {slope}, 0)")
    bend = first_of([("round_number = 0", "0")], f"COALESCE(misfit * {dot('q', 'q')} / POWER({slope}, 2) - 1, 0)")
    is_settled = f"round_number > 0 AND misfit < {TOLERANCE**2:g} OR round_number >= {MAX_ROUNDS}"
    turns = [(f"turn = {_MEASURE} AND ({is_settled})", _DONE), (f"turn = {_MOVE}", _MULTIPLY)]
    return {
        "turn": (first_of([(is_whole, _DONE)], _MULTIPLY), first_of(turns, "turn + 1")),
        "round_number": ("0", _on(_MOVE, "round_number + 1", "round_number")),
        "misfit": (double("0"), _on(_MULTIPLY, dot("r", "r"), "misfit")),
        "stride": (double("0"), _on(_MEASURE, stride, "stride")),
        "bend": (double("0"), _on(_MEASURE, bend, "bend")),
    }
