"""Columns' names and levels as they read within a segment's name: short, in words, and still distinct."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from covey.tables.columns.preparation import Preparation
from covey.tables.columns.roles import Column

LONG = 40
"""A header with more characters is a sentence, most often a survey's question."""
LONGEST = 64
_ABBREVIATIONS = {
    **dict.fromkeys(["amt", "amnt"], "amount"),
    **dict.fromkeys(["trx", "txn", "txns", "trxn"], "transactions"),
    **dict.fromkeys(["pct", "perc"], "percent"),
    **dict.fromkeys(["yr"], "year"),
    **{"yrs": "years", "avg": "average", "qty": "quantity", "cnt": "count", "freq": "frequency", "dt": "date"},
}
_PREFIXES = dict.fromkeys(["num", "nbr", "nb", "n"], "number of") | dict.fromkeys(["amt", "mnt"], "amount of")
_QUESTION_AND_ITEM = re.compile(rf"(.{{{LONG // 2},}}?)(?:: +| +- +| +\[)(.+?)\]?")
_OPENING = re.compile(
    r"^(q?\d+[a-z]?[.):] +)?(please )?"
    r"((do|would) you (consider|describe|see) yourself (to be |as )?(an? )?"
    r"|(have|are|do|did|were) you (ever )?|what (is|are|was) your )?",
    re.IGNORECASE,
)
_FORM_WORDS = """please which what when where much many following below select choose tick check mark state indicate
tell whether that apply each this these those your with from have were would does about listed extent scale"""


def column_titles(names: Sequence[str]) -> list[str]:
    """A few words for each column. Where two would get the same, they keep their headers."""
    lines = [" ".join(name.replace("\ufffd", "").split()) or name for name in names]
    parts = [_QUESTION_AND_ITEM.fullmatch(line) if len(line) > LONG else None for line in lines]
    pairs = [(each[1], each[2]) for each in parts if each]
    questions = dict.fromkeys(question for question, _ in pairs)
    items = {question: [item for own, item in pairs if own == question] for question in questions}
    are_shouted = 2 * sum(line.isupper() and len(line) > 4 for line in lines) > len(lines)
    titles = []
    for line, part in zip(lines, parts, strict=True):
        if part and len(items[part[1]]) > 1:
            cue = _cue(part[1], items)
            title = _clipped(_without_shared_opening(part[2], items[part[1]])) + (f" ({cue})" if cue else "")
        else:
            title = (
                _clipped(_question(line)) if len(line) > LONG or line.endswith("?") else _in_words(line, are_shouted)
            )
        titles.append(title.replace(", ", "/"))  # Commas part the traits of a name.
    uses = Counter(map(str.casefold, titles))
    return [title if title and uses[title.casefold()] == 1 else name for title, name in zip(titles, names, strict=True)]


def header_shortener(names: Sequence[str]) -> Callable[[str], str]:
    """A function that puts titles into a text for the headers that are whole questions, of which little would fit."""
    long = [(name, title) for name, title in zip(names, column_titles(names), strict=True) if len(name) > 2 * LONG]
    long.sort(key=lambda pair: -len(pair[0]))  # One question may begin with another.

    def shorten(text: str) -> str:
        for name, title in long:
            text = text.replace(name, title)
        return text

    return shorten


def readable_columns(preparation: Preparation) -> list[Column]:
    """The columns with short headers, also where a treatment names one, and without reasons that say nothing."""
    shorten = header_shortener(preparation.names)
    return [
        column._replace(
            name=shorten(column.name),
            reason="" if column.reason == f"{column.role}s" else column.reason,
            treatment=shorten(column.treatment),
        )
        for column in preparation.columns
    ]


def level_titles(labels: Sequence[str]) -> list[str]:
    """Levels without underscores or a closing remark in brackets, if they still differ."""
    titles = [re.sub(r"(?<=.{8}) \([^()]{8,}\)$", "", label).replace("_", " ") for label in labels]
    titles = [_clipped(title.lower() if title.lower() in ("yes", "no") else title) for title in titles]
    return titles if len(set(titles)) == len(titles) else list(labels)


def lists_levels(title: str, levels: Sequence[str]) -> bool:
    """Whether a header only offers a choice, as "own or rent" does, so that a level says it all."""
    parts = re.split(r" - | ?/ ?| or | vs\.? ", title.lower())
    return len(parts) == len(levels) and any(len(level) > 2 and level.lower() in parts for level in levels)


def answers_between(labels: Sequence[str], start: int, stop: int) -> str:
    """Words for a stretch of ordered answers, such as "somewhat or very happy" and "neutral or below"."""
    answers = [_answer(label) for label in labels]
    own = (answers if len(set(answers)) == len(answers) else labels)[start:stop]
    if len(own) == 1:
        return own[0]
    if len(own) == 2:
        (opening, _, ending), (other, _, other_ending) = (answer.partition(" ") for answer in own)
        both = f"{opening} or {other} {ending}" if ending.isalpha() and ending == other_ending else " or ".join(own)
        if len(both) <= LONG or 0 < start < stop < len(labels):
            return both
    return (
        f"{own[-1]} or below"
        if start == 0
        else f"{own[0]} or above"
        if stop == len(labels)
        else f"{own[0]} to {own[-1]}"
    )


def _answer(label: str) -> str:
    """A long answer that ends in one word in brackets, such as "(neutral)", goes by that word."""
    short = re.fullmatch(r".{20,} \(([^\W\d]{4,})\)", label)
    words = (short[1] if short else label).replace("_", " ")
    return words.lower() if words[1:2].islower() else words


def _in_words(name: str, are_shouted: bool) -> str:
    """NumWebVisits is "number of web visits". Codes and initials, such as N2 and BMI, keep their capitals."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[A-Z]{2})|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", name)
    words = re.sub(r"_|(?<=[^\W\d])[.](?=\w)", " ", spaced).split()
    if len(name) <= 2:  # A symbol, such as Mg.
        return name
    is_shouted = name.isupper() and len(name) > 4 - are_shouted
    words = [word if _is_code(word, is_shouted, place == 0) else word.lower() for place, word in enumerate(words)]
    if len(words) > 1 and words[0] in _PREFIXES and words[1].isalpha():
        words = [_PREFIXES[words[0]], *words[1 + (words[1] == "of") :]]
    words = [_ABBREVIATIONS.get(word, word) for word in words]
    if len(words) == 2 and words[0] in ("date", "year") and words[1].isalpha() and not words[1].endswith("ed"):
        words.reverse()
    return " ".join(words)


def _is_code(word: str, is_shouted: bool, is_first: bool) -> bool:
    if word.startswith(("(", "[")) or (any(map(str.isdigit, word)) and sum(map(str.isalpha, word)) < 3):
        return True
    return word.isupper() and not is_shouted and len(word) <= 5 and not (is_first and word == "A")


def _question(line: str) -> str:
    rest = _OPENING.sub("", line).rstrip("?.: ")
    is_plain = rest[1:2].islower() and len(rest) == len(line.rstrip("?.: "))
    return rest[:1].lower() + rest[1:] if is_plain else rest


def _cue(question: str, items: dict[str, list[str]]) -> str:
    """The first word of a question that says what it asks of its items, such as "seen" or "rank"."""
    elsewhere = " ".join([*(other for other in items if other != question), *items[question], _FORM_WORDS])
    known = set(re.findall(r"\w+", elsewhere.lower()))
    return next((word for word in re.findall(r"[^\W\d]{4,}", question.lower()) if word not in known), "")


def _without_shared_opening(item: str, items: list[str]) -> str:
    opening, colon, rest = item.partition(": ")
    return rest if rest and all(other.startswith(opening + colon) for other in items) else item


def _clipped(text: str) -> str:
    """A long text loses its middle, since questions that begin alike differ at the end."""
    if len(text) <= LONGEST:
        return text
    return f"{text[: LONGEST // 2].rsplit(' ', 1)[0]} … {text[-(LONGEST // 2 - 3) :].split(' ', 1)[-1]}"
