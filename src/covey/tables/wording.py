"""Values as a reader would write them."""

import math
import re

from covey.tables.names import words_of


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def show_number(value: float, digits: int = 3) -> str:
    """A number with all its whole digits, and at least `digits` in all."""
    if not math.isfinite(value):
        return "missing"
    return f"{value:,.0f}" if 10**digits / 10 <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def show_column(name: str) -> str:
    """A column's name within a phrase: annual_spend is "annual spend", and BMI stays BMI."""
    capitals = set(re.findall(r"(?<![A-Za-z])[A-Z]{2,4}(?![A-Za-z])", name))
    return " ".join(word.upper() if word.upper() in capitals else word for word in words_of(name).split()) or name


def listed(items: list[str], conjunction: str) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} {conjunction} {items[-1]}"
