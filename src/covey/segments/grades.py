"""The words for a number's trait. Counts are few or many, dates early or recent, and waits short or long."""

import re

import numpy as np

from covey.segments.bins import Bins
from covey.tables.cells.dates import is_birth
from covey.tables.encoders import NumberEncoder, PlaceEncoder

MEDIUM = 3
"""The middle one of seven grades."""
MAX_COUNT = 200
"""Larger whole numbers with a plural name, such as sales, are more often amounts."""
_GRADES = {
    "number": ("very low {}", "low {}", "lower {}", "medium {}", "higher {}", "high {}", "very high {}"),
    "rating": ("{}: very low", "{}: low", "{}: lower", "{}: medium", "{}: higher", "{}: high", "{}: very high"),
    "count": ("very few {}", "few {}", "fewer {}", "", "more {}", "many {}", "very many {}"),
    "date": ("very early {}", "early {}", "earlier {}", "mid-range {}", "later {}", "recent {}", "very recent {}"),
    "event": ("{} very early", "{} early", "{} earlier", "{} midway", "{} later", "{} recently", "{} very recently"),
    "length": ("very short {}", "short {}", "shorter {}", "medium {}", "longer {}", "long {}", "very long {}"),
    "wait": (
        "very recent {}",
        "recent {}",
        "more recent {}",
        "medium time since {}",
        "longer since {}",
        "long since {}",
        "very long since {}",
    ),
    "latitude": (
        "{} far south",
        "{} south",
        "{} further south",
        "{} mid-latitude",
        "{} further north",
        "{} north",
        "{} far north",
    ),
    "longitude": (
        "{} far west",
        "{} west",
        "{} further west",
        "{} mid-longitude",
        "{} further east",
        "{} east",
        "{} far east",
    ),
}
_TOLD_BY_VALUE = re.compile(r"\b(age|rank|ranks|ranked|ranking|position|priority)\b", re.IGNORECASE)
"""A high rank is a low number, and an age says more than its grade does."""
_UNITS = "(?:years|months|weeks|days|hours|minutes)"
_WAIT = re.compile(rf"(?:(?:{_UNITS}|time) since (.+))|recency(?: \(?{_UNITS}\)?)?")
_EVENT = re.compile(r"(?:date )?(.*ed)(?: at| on)?")
_LENGTH = re.compile(rf".*\b(?:tenure|duration)(?: \(?{_UNITS}\)?)?")
_COUNT = re.compile(rf"{_UNITS} .*|.*[a-z][^siu\W]s")
_MEASURE = re.compile(rf" [(\[](?:[kcm]?m|[km]?g|lbs?|m?s|m?l|%|‰|o/oo|k?[$€£]|USD|EUR|GBP|{_UNITS})[)\]]$")
"""A unit says nothing beside a grade."""
_COORDINATE = re.compile(r"\b(lat|lon|lng|long|latitude|longitude)\b", re.IGNORECASE)


def takes_grades(bins: Bins) -> bool:
    """Whether words such as "high" suit a number better than its values do."""
    kind = _kind(bins)
    if kind in ("number", "duration"):
        return bins.size > 3 and not _TOLD_BY_VALUE.search(bins.title)
    return isinstance(bins.encoder, PlaceEncoder) or (kind == "date" and not is_birth(bins.encoder.name))


def number_words(bins: Bins, chosen: np.ndarray, grade: int) -> tuple[str, str]:
    """The trait for the `chosen` bins, and the values that it stands for unless it gives them."""
    values = bins.words(chosen)
    title = bins.title
    sort, subject = _sort_of(bins)
    is_one_value = chosen.sum() == 1 and np.isfinite(bins.points[chosen][0])
    if (
        sort in ("number", "count")
        and bins.points[0] == 0
        and not (_TOLD_BY_VALUE.search(title) or title[-1].isdigit())
    ):
        things = subject.removeprefix("amount of ")
        if not chosen[1:].any() and not re.match(_UNITS, things):
            return f"no {things}", ""
        if not chosen[0] and chosen[1:].all() and takes_grades(bins):
            return f"some {things}", values
    if not takes_grades(bins) or (grade == MEDIUM and (is_one_value or sort == "count")):
        return f"{subject if sort == 'count' else title}: {values}", ""
    if sort == "wait" and grade < MEDIUM:
        subject = subject.removeprefix("last ")
    return _GRADES[sort][grade].format(_MEASURE.sub("", subject)).strip(), values


def _kind(bins: Bins) -> str:
    return bins.encoder.kind if isinstance(bins.encoder, NumberEncoder) else "category"


def _sort_of(bins: Bins) -> tuple[str, str]:
    """The row of `_GRADES` for a column, and the words that go into it."""
    kind = _kind(bins)
    title = bins.title
    if isinstance(bins.encoder, PlaceEncoder):
        return kind, _COORDINATE.sub("", title).strip()
    if kind == "date":
        return ("event", event[1]) if (event := _EVENT.fullmatch(title)) else ("date", title)
    if kind not in ("number", "duration"):
        return kind, title
    if title.startswith("number of "):
        return "count", title.removeprefix("number of ")
    if bins.is_scale and bins.points[0] == 1:
        return "rating", title
    if wait := _WAIT.fullmatch(title):
        return "wait", wait[1] or "last activity"
    if _LENGTH.fullmatch(title):
        return "length", title
    is_small = bins.is_whole and bins.edges.min(initial=1) > 0 and bins.edges.max(initial=0) <= MAX_COUNT
    return "count" if is_small and _COUNT.fullmatch(title) and not title.startswith("amount") else "number", title
