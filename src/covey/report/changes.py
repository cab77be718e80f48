"""The page about how the segments differ in a new table. It is given counts and profiles, and no row or id."""

from collections.abc import Sequence
from typing import NamedTuple

import covey
from covey.report.page import template
from covey.segments.movement import Movement, Moves
from covey.segments.segmenter import NOISE_NAME

MAX_IN_GRID = 16
N_FLOWS = 8
N_SHIFTS = 6
N_IN_VERDICT = 3


class GridLine(NamedTuple):
    """Where those of one earlier segment are now. The last count is of those who are gone."""

    number: int | None
    counts: list[int]


def render(
    movements: Sequence[Movement],
    moves: Moves | None,
    title: str,
    noun: str,
    n_rows: int,
    n_outliers: int,
    remarks: Sequence[str] = (),
) -> str:
    """`noun` is what a row is, and `remarks` are what the reader must know about the table."""
    names = {each.now.number: each.now.name for each in movements}
    columns, grid = _grid(moves, list(names)) if moves and len(names) <= MAX_IN_GRID else ([], [])
    resized = [each for each in movements if each.direction]
    return template("changes.html").render(
        title=title,
        version=covey.__version__,
        noun=noun,
        movements=movements,
        n_before=round(movements[0].before.size / movements[0].before.share),
        n_rows=n_rows,
        n_outliers=n_outliers,
        n_unplaced=n_rows - sum(each.now.size for each in movements),
        remarks=remarks,
        resized=sorted(resized, key=lambda each: -abs(each.now.share - each.before.share))[:N_IN_VERDICT],
        n_resized=len(resized),
        shifted={each.now.number: _clear_shifts(each) for each in movements},
        n_shifts=N_SHIFTS,
        widest=max(max(each.before.share, each.now.share) for each in movements),
        names=names | {-1: NOISE_NAME},
        moves=moves,
        flows=moves.moved[:N_FLOWS] if moves else [],
        columns=columns,
        grid=grid,
    )


def _clear_shifts(movement: Movement) -> list:
    return sorted((each for each in movement.shifts if each.direction), key=lambda each: -each.size)


def _grid(moves: Moves, numbers: list[int]) -> tuple[list[int], list[GridLine]]:
    """The segments of now, and a line for each earlier one and for the new rows."""
    counts = {(each.earlier, each.now): each.size for each in moves.flows}
    columns = numbers + [-1] * any(now == -1 for _, now in counts)
    earlier = sorted({number for number, _ in counts if number is not None}, key=lambda number: (number < 0, number))
    lines = [*earlier, None] if moves.n_new else earlier
    return columns, [GridLine(line, [counts.get((line, now), 0) for now in (*columns, None)]) for line in lines]
