"""Values as a reader would write them."""

import math
import re
from datetime import date, timedelta
from typing import Literal

from covey.tables.names import words_of

_LAST_DAY, _FIRST_DAY = 2_932_896, -719_162


Kind = Literal["number", "date", "duration"]


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def show_number(value: float, kind: str = "number", digits: int = 3) -> str:
    """A day, a duration, or a number with all its whole digits and at least `digits` in all."""
    if not math.isfinite(value):
        return "missing"
    if kind == "date":
        return (date(1970, 1, 1) + timedelta(min(max(math.floor(value), _FIRST_DAY), _LAST_DAY))).isoformat()
    if kind == "duration" and 60 <= value < 1e15:
        minutes, seconds = divmod(round(value), 60)
        return f"{minutes}:{seconds:02}" if minutes < 60 else f"{minutes // 60:,}:{minutes % 60:02}:{seconds:02}"
    if 10**digits / 10 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.{digits}g}" + " s" * (kind == "duration")


def show_column(name: str) -> str:
    """A column's name within a phrase: annual_spend is "annual spend", and BMI stays BMI."""
    capitals = set(re.findall(r"(?<![A-Za-z])[A-Z]{2,4}(?![A-Za-z])", name))
    return " ".join(word.upper() if word.upper() in capitals else word for word in words_of(name).split()) or name


def listed(items: list[str], conjunction: str) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
