"""Columns' names, however they are typed, and values as a reader would write them."""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches


def match_columns(wanted: Iterable[str], present: list[str]) -> list[str | None]:
    """The table's name for each wanted column, or None. Case, spaces and punctuation count only if they must."""
    exact = set(present)
    loose: dict[str, str | None] = {}
    for name in present:
        loose[_plain(name)] = None if _plain(name) in loose else name
    return [name if name in exact else loose.get(_plain(str(name))) for name in wanted]


def find_columns(wanted: Iterable[str], present: list[str]) -> list[str]:
    """As `match_columns`, but an absent column is an error."""
    wanted = list(wanted)
    found = []
    for name, match in zip(wanted, match_columns(wanted, present), strict=True):
        if match is None:
            near = get_close_matches(str(name), present, 1)
            raise ValueError(f"The table has no column {name!r}" + (f"; the nearest is {near[0]!r}." if near else "."))
        found.append(match)
    return found


def _plain(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", name).casefold()


def words_of(name: str) -> str:
    """A column's name as lower-case words: annual_spend and AnnualSpend both give "annual spend"."""
    return re.sub(r"[\s_.:-]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def show_number(value: float, digits: int = 3) -> str:
    """A number with all its whole digits, and at least `digits` in all."""
    if not math.isfinite(value):
        return "missing"
    return f"{value:,.0f}" if 10**digits / 10 <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def listed(items: list[str], conjunction: str) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
