"""The order of a survey's answers in English: Likert items, frequencies, numbered points and bands of amounts."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from covey.tables.columns.levels import Level, common_levels

MIN_POINTS = 3
MAX_POINTS = 15
MIN_COVERAGE = 0.97
"""The share of the answers that must lie on the scale. The rest may be rare slips."""


def _phrases(values: Mapping[str, float]) -> dict[str, float]:
    """The longest phrases come first, so that "not very" is found before "very"."""
    pairs = [(phrase, value) for phrases, value in values.items() for phrase in phrases.split("|")]
    return dict(sorted(pairs, key=lambda pair: -len(pair[0])))


_PLAIN = 3.0
"""The score of a bare adjective, such as "satisfied"."""
_POLES = _phrases(
    {
        "no|non|none|nothing": -7,
        "never|worst": -6,
        "terrible|awful|hate|hardly ever|minimal|tiny|unacceptable": -5,
        "rarely|seldom|infrequently|bad|poor|poorly|badly|worse|low|lower|small|mild|minor|weak|negative": -3,
        "difficult|hard|false|oppose|sad|less|decreased|beginner|novice|short|slow|light": -3,
        "too little|too few|not enough|unhappy|untrue|below|liberal|left": -3,
        "below average|occasionally|once in a while|a little of the time|some extent": -1,
        "sometimes|some of the time|average|fair|ok|okay|so so|medium|med|moderate|middle|mid|normal|intermediate": 0,
        "half the time|half of the time|satisfactory|acceptable|adequate|meets": 0.5,
        "above average": 1,
        "often|frequently|regularly|good|well|high|higher|large|big|severe|major|strong|positive|yes": 3,
        "easy|true|support|favor|favour|happy|more|increased|advanced|too much|too many|long|fast|heavy": 3,
        "above|exceeds|conservative|right": 3,
        "better": 3.5,
        "usually|most of the time|most of time|great": 4.2,
        "excellent|love|huge|critical|urgent|essential|expert": 5,
        "always|all the time|all of the time|every time|outstanding|exceptional|best": 6,
    }
)
_DEGREES = _phrases(
    {
        "not at all|at all not": -2,
        "not very|not too|not so|not that|not really|not much": -0.3,
        "not|dont|do not": -1,
        "very little|very slightly|barely|hardly": 0.2,
        "slightly|a little|a little bit|a bit|little|mildly|not strong": 0.3,
        "somewhat|some|partly|partially|tend to|probably|possibly": 0.5,
        "moderately|a moderate amount|a fair amount|fairly|rather|pretty|reasonably": 0.6,
        "mostly|mainly|largely|quite|quite a bit|quite a lot|almost|nearly": 0.8,
        "very|very much|much|a lot|really|strongly|highly|too|extra|far": 1.3,
        "extremely|very strongly|a great deal": 1.6,
        "completely|totally|entirely|fully|absolutely|definitely|certainly": 1.9,
    }
)
_NEGATING_PREFIX = re.compile(r"^(dis|un|in|im|ir)")
_FILLERS = {
    "i",
    "am",
    "is",
    "it",
    "a",
    "an",
    "the",
    "of",
    "to",
    "do",
    "would",
    "about",
    "extent",
    "at",
    "all",
    "time",
    "me",
    "expectations",
}
_NEUTRAL = re.compile(
    r"\b(neutral|neither|undecided|uncertain|indifferent|maybe|m\w+ or m\w+ not|same|no change|\w+ right)\b"
)
_REWORDINGS = {
    r" not (.+) at all ": r" not at all \1 ",
    r" well (above|below) ": r" very \1 ",
    r" importance ": " important ",
    r"^ (yes|no) (?=never|rarely|sometimes|often|always)": " ",
}
_LADDERS = (
    (
        r"^(no|none)\b",
        r"primary|elementary",
        r"middle school|(less than|some|below) (high school|hs|secondary)",
        r"^(?!some|less|below).*\b(high school|hs|secondary|ged)\b",
        r"(some|below) (college|university)",
        r"^(?!some).*(associate|vocational|trade)|^college$",
        r"bachelor|undergraduate|college (degree|graduate)|^university( degree)?$",
        r"master|postgraduate|^graduate (degree|school)",
        r"doctor|ph\.? ?d",
    ),
    ("^not at all$", "^several days$", "^more than half the days$", "^nearly every day$"),
    ("^xxs$", "^xs$", "^s$", "^m$", "^l$", "^xl$", "^xxl$"),
)
"""Scales whose steps have names of their own: education, the days with a symptom, and sizes."""
_NO_ANSWER = re.compile(
    r"\b(dont know|do not know|not sure|unsure|n ?/ ?a|not applicable|does ?no?t apply|prefer not|rather not|refused?"
    r"|declined?|no (opinion|answer|response)|not (stated|answered)|can ?no?t (say|choose)|unknown|missing|skipped)\b"
    r"|^(na|dk|unfamiliar|[^\w★⭐]+)$"
)
_POINT = re.compile(r"\(?(-?\d\d?)(?:$|\)? ?[-.:=)]? ?(?=\(?[a-z])(.+))|([a-z].*?) ?[(=] ?(\d\d?)\)?")
_DAYS = _phrases(
    {
        "minute|min": 1 / 1440,
        "hour|hr|hourly": 1 / 24,
        "day|daily": 1,
        "week|weekly": 7,
        "fortnight|fortnightly": 14,
        "month|monthly": 30,
        "quarter|quarterly": 91,
        "year|yr|yearly|annual|annually": 365,
    }
)
_TIMES = _phrases({"once": 1, "twice|couple": 2, "few": 2.5, "several|multiple|many": 4, "most": 0.7, "some": 0.3})
_PERIOD = re.compile(rf"\b({'|'.join(_DAYS)})s?\b")
_AMOUNT = re.compile(r"(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?) ?(k\b|m\b)?")
_BELOW = re.compile(r"<|≤|\b(under|less|fewer|below|up to|younger|lt)\b")
_ABOVE = re.compile(r">|≥|\+|\b(over|more|above|older|greater|plus|at least|and up|higher)\b")
_BAND_WORDS = {"to", "or", "and", "than", "old", "between", "from", "but", "a", "an"}


def find_scale(levels: list[Level], n_rows: int) -> list[Level]:
    """The levels from the lowest to the highest, or none if they have no order. "Don't know" is not among them."""
    answers = [level for level in levels[: 3 * MAX_POINTS] if not _NO_ANSWER.search(_plain(level.label))]
    n_answers = sum(level.size for level in answers)
    if len(levels) > 3 * MAX_POINTS or 2 * n_answers < n_rows or n_answers < 2 * len(answers):
        return []
    for points in answers, common_levels(answers, n_rows):
        if MIN_POINTS <= len(points) <= MAX_POINTS and sum(each.size for each in points) >= MIN_COVERAGE * n_answers:
            scores = _scores([_plain(point.label) for point in points])
            if scores:
                return [point for _, point in sorted(zip(scores, points, strict=True))]
    return []


def _plain(label: str) -> str:
    spaced = re.sub(r"[\s_]+|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", label).strip(" .").lower()
    return re.sub("[\u2013\u2014]", "-", re.sub("['\u2019]", "", spaced))


def _scores(answers: Sequence[str]) -> list[float]:
    readers: tuple[Callable[[Sequence[str]], list[float]], ...] = (
        _by_words,
        _by_points,
        _by_rates,
        _by_bands,
        _by_ladders,
        _by_stars,
    )
    found = (read(answers) for read in readers)
    return next((scores for scores in found if len(set(scores)) == len(answers)), [])


def _taken(phrases: Mapping[str, float], text: str) -> tuple[float | None, str]:
    """The value of the longest of the phrases in a text that is padded with spaces, and the text without it."""
    phrase = next((each for each in phrases if f" {each} " in text), None)
    return (None, text) if phrase is None else (phrases[phrase], text.replace(f" {phrase} ", " ", 1))


def _reading(answer: str) -> tuple[float, str]:
    """An answer's score, and its subject: the words that are neither a degree nor a pole, such as "agree"."""
    text = " ".join(["", *re.findall(r"\w+", re.sub(r"(?<=\w) ?\(.*\)", "", answer)), ""])
    if _NEUTRAL.search(text):
        return 0.0, ""
    for pattern, plainer in _REWORDINGS.items():
        text = re.sub(pattern, plainer, text)
    score = _PLAIN
    if " moderate amount " not in text and " fair amount " not in text and " great deal " not in text:
        pole, text = _taken(_POLES, text)
        score = _PLAIN if pole is None else pole
    for _ in range(2):  # "Definitely not" has two.
        degree, text = _taken(_DEGREES, text)
        score *= degree or 1
    return score, " ".join(word for word in text.split() if word not in _FILLERS)


def _by_words(answers: Sequence[str]) -> list[float]:
    """The answers may have one subject, and its opposite by a prefix."""
    readings = [_reading(answer) for answer in answers]
    subjects = {subject for _, subject in readings if subject}
    opposites = {each for each in subjects if _NEGATING_PREFIX.sub("", each) in subjects - {each}}
    if len(subjects - opposites) > 1 or sum(bool(subject) for _, subject in readings) == 1:
        return []
    return [-score if subject in opposites else score for score, subject in readings]


def _by_points(answers: Sequence[str]) -> list[float]:
    """Such as "1 - Poor", "2" and "3 - Good". Codes for regions look alike, so the two ends must show a scale."""
    matches = [match for answer in answers if (match := _POINT.fullmatch(answer))]
    points = [(float(match[1] or match[4]), match[2] or match[3] or "") for match in matches]
    n_bare = sum(not words for _, words in points)
    if len(points) < len(answers) or n_bare == len(points):
        return []
    ends = _by_words([min(points)[1], max(points)[1]])
    is_scale = len(set(ends)) == 2 or (n_bare and all(not words for _, words in sorted(points)[1:-1:2]))
    return [number for number, _ in points] if is_scale else []


def numbered_scale(levels: list[Level]) -> list[Level]:
    """The levels by their numbers, if each has one, whatever their words are. They may be mere codes."""
    numbers = {level: match[1] or match[4] for level in levels if (match := _POINT.fullmatch(_plain(level.label)))}
    is_scale = MIN_POINTS <= len(levels) == len(set(numbers.values())) <= MAX_POINTS
    return sorted(levels, key=lambda level: int(numbers[level])) if is_scale else []


def _by_ladders(answers: Sequence[str]) -> list[float]:
    for ladder in _LADDERS:
        steps = [[float(step) for step, name in enumerate(ladder) if re.search(name, answer)] for answer in answers]
        if all(steps):
            return [own[-1] for own in steps]
    return []


def _by_stars(answers: Sequence[str]) -> list[float]:
    matches = (re.fullmatch(r"(\d) stars?|([★⭐]+)☆*", answer) for answer in answers)
    return [float(match[1] or len(match[2])) for match in matches if match]


def _by_rates(answers: Sequence[str]) -> list[float]:
    """How often something happens in a day, from "weekly" or "2-3 times a month"."""
    rates = []
    for answer in answers:
        answer = re.sub(r" or almost .*", "", answer)
        period = _PERIOD.search(answer)
        if re.fullmatch(r"never|not at all|rarely|less often|less frequently|once or twice", answer):
            rates.append(0.0 if answer.startswith("n") else 1e-4)
        elif period and re.search(
            rf"\b(a|per|every|each|most|some) (\S+ )?{period[0]}$|^(\w+ than )?{period[0]}(?<=ly)$", answer
        ):
            number = re.search(r"\d+", answer)
            count = float(number[0]) if number else _taken(_TIMES, f" {answer} ")[0] or 1
            count = 1 / count if re.search(r"\bevery \S+ \S", answer) else count
            rates.append(count / _DAYS[period[1]] * (0.9 if _BELOW.search(answer) else 1 + bool(_ABOVE.search(answer))))
    # "A few hours a day" is an amount, and its unit would be taken for the period.
    return rates if all(len(set(_PERIOD.findall(answer))) <= 1 for answer in answers) else []


def _band(answer: str) -> tuple[float, float, frozenset[str]] | None:
    """The ends of a band such as "$25k - $49,999" or "under 2 years", and its other words."""
    if answer in ("none", "never"):
        return 0.0, 0.0, frozenset()
    answer = re.sub(rf"\ban? (?={_PERIOD.pattern}$)", "1 ", answer) if not re.search(r"\d", answer) else answer
    amounts = _AMOUNT.findall(answer)
    if len(amounts) not in (1, 2):
        return None
    units = [_DAYS[unit] for unit in _PERIOD.findall(answer) if f" a {unit}" not in answer] or [1]
    sizes = [{"k": 1e3, "m": 1e6}.get(suffix, 1) for _, suffix in amounts]
    low = float(amounts[0][0].replace(",", "")) * sizes[0] * units[0]
    high = float(amounts[-1][0].replace(",", "")) * sizes[-1] * units[-1]
    if sizes[0] < sizes[-1] and low * sizes[-1] < high:  # In "25-50k" one suffix serves both.
        low *= sizes[-1]
    if len(amounts) == 2 and not (low < high and re.search(r"\d.*(-|\bto\b|\band\b|<).*\d", answer)):
        return None
    if len(amounts) == 1:
        low = -math.inf if _BELOW.search(answer) else low
        high = math.inf if _ABOVE.search(answer) else high
    for pattern in _AMOUNT, _PERIOD, _BELOW, _ABOVE:
        answer = pattern.sub(" ", answer)
    return low, high, frozenset(word.removesuffix("s") for word in re.findall(r"[a-z]+", answer)) - _BAND_WORDS


def _by_bands(answers: Sequence[str]) -> list[float]:
    bands = [band for answer in answers if (band := _band(answer))]
    if len(bands) < len(answers) or len({words for *_, words in bands if words}) > 1:
        return []
    ends = [(max(low, 0), high) for low, high, _ in bands]
    ordered = sorted(ends)
    are_apart = all(first[1] <= second[0] for first, second in pairwise(ordered))
    return [float(ordered.index(each)) for each in ends] if are_apart and any(a < b for a, b in ends) else []
