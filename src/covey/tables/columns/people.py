"""Whether a category's levels may be stored and shown: none is a person's name, contact or account number.

The values decide. Digits pass only as short numbers, years or amounts. Words that are written as a name is pass only if
they are everyday words or a place.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from itertools import filterfalse, pairwise

from covey.tables.columns import lexicon
from covey.tables.names import words_of

STREET = (
    r"\b\d{1,5}[a-zA-Z]?,? (?:[A-Z][\w.']* ){1,3}"
    r"(?i:st|street|rd|road|ave|avenue|ln|lane|dr|drive|way|blvd|court|close|crescent|place|terrace|gardens|square)\b"
    r"|\w+(?:stra(?:ss|ß)e|str\.|weg) ?\d+"
)
_CONTACT = re.compile(
    rf"\S@\S|(^|\s)@\w|://|\bwww\.|\w\.[a-z]{{2,4}}/\w|(\d{{1,3}}\.){{3}}\d|\b([0-9a-fA-F]{{2}}[:-]){{5}}|{STREET}"
    r"|\b[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b|\b[A-Z]{2}\d\d [A-Z]{3}\b|\b[A-Z]{2}( \d\d){3}"  # British codes
    r"|\b\d{3}[ .-]\d{4}\b(?<!00)(?<!99)|(?i:\b(cust|acc|id\b|user|member|emp|patient)[a-z]*\W*|[*x]{3})\d{3}"
)
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)|\d+")
_CHAIN = re.compile(r"\d+(?:[ ./()-]{1,2}\d+){2,}")
_YEAR = re.compile(r"(19|20)\d\d")
MAX_CHAIN = 6
FEW_LEVELS = 12
"""A code of four digits that so many rows share is a shop's or a product's, not a person's."""
_TITLES = {"mr", "mrs", "ms", "miss", "mx", "dr", "prof", "sir", "herr", "frau", "mme", "sr", "sra"}
_PARTICLES = {"van", "von", "der", "den", "de", "del", "da", "di", "la", "le", "al", "el", "bin", "jr", "o"}
_DIRECTIONS = {"north", "south", "east", "west"}
_PLACE_OPENINGS = {"san", "santa", "los", "las", "st", "saint", "new", "port", "fort", "mount", "lake", "sao"}
_WORD = re.compile(r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0e5f])+")  # Indic and Thai vowels are marks.
_CAMEL_JOINT = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_UNSPACED = re.compile("[\u3005\u3400-\u9fff\uac00-\ud7af]{2,7}")
_THINGS = re.compile(
    r"\b(brand|make|manufacturer|model|product|species|variety|city|town|county|state|island|district|location|airport"
    r"|station)( name)?$"
)
MAX_NAME_WORDS = 4


class _Likeness(IntEnum):
    """How much a level looks like a person's name."""

    NONE = auto()
    FAMILY_NAME = auto()
    GIVEN_NAME = auto()
    UNKNOWN_WORDS = auto()
    """Written as a full name is, in words that no list has."""
    POSSIBLE = auto()
    CERTAIN = auto()


class Disclosure(IntEnum):
    """What may be kept of a level."""

    SHOWN = auto()
    MASKED = auto()
    """Half a name, or a brand that sounds like a whole one. It counts, but is stored as a digest and never shown."""
    DROPPED = auto()


def _is_contact(label: str, max_run: int) -> bool:
    """Whether a level is an address of some kind, or has the digits of a phone or account number."""
    if _CONTACT.search(label) or any(sum(map(str.isdigit, chain)) > MAX_CHAIN for chain in _CHAIN.findall(label)):
        return True
    return not all("," in number or len(number) <= max_run or _is_round(number) for number in _NUMBER.findall(label))


def _is_round(digits: str) -> bool:
    """A year, or an amount such as ends a band: 25000 and 24999 and 10001."""
    n_significant = 2 if len(digits) < 6 else 3
    is_round = any(len(str(int(digits[:9]) + step).rstrip("0")) <= n_significant for step in (-1, 0, 1))
    return _YEAR.fullmatch(digits) is not None or (digits[0] != "0" and len(digits) < 9 and is_round)


def judge_levels(name: str, labels: Sequence[str]) -> list[Disclosure]:
    """What may be kept of each level of the column `name`."""
    contacts = {label for label in labels if _is_contact(label, 3 + (len(labels) <= FEW_LEVELS))}
    if 3 * len(contacts) >= len(labels):  # A number among account numbers is one, however round.
        contacts |= {label for label in labels if re.search(r"\d{3}", label)}
    names = _names_among(name, [label for label in labels if label not in contacts])
    return [Disclosure.DROPPED if label in contacts else names.get(label, Disclosure.SHOWN) for label in labels]


def _names_among(column: str, labels: Sequence[str]) -> dict[str, Disclosure]:
    """Half a name proves little, since towns and products have such names too. Many such levels do."""
    written = {label: _WORD.findall(_CAMEL_JOINT.sub(" ", label)) for label in labels}
    everywhere = set.intersection(*map(set, written.values())) if len(labels) > 1 else set()
    everywhere = {word for word in everywhere if word.lower() not in _TITLES}
    found = {label: _likeness([word for word in words if word not in everywhere]) for label, words in written.items()}
    found |= _variants(written, found)
    suspects = {label: likeness for label, likeness in found.items() if likeness > _Likeness.NONE}
    if max(found.values(), default=_Likeness.NONE) < _Likeness.POSSIBLE and not _are_many(suspects, len(labels)):
        return {}

    places = {label for label in labels if _is_place(label)}
    suspects = {label: likeness for label, likeness in suspects.items() if label not in places}
    is_about_things = _THINGS.search(words_of(column)) or 2 * len(places) >= max(len(suspects), 4)
    if is_about_things or _are_ordinary_abroad(suspects, labels):
        least = _Likeness.POSSIBLE if is_about_things else _Likeness.CERTAIN
        suspects = {label: likeness for label, likeness in suspects.items() if likeness >= least}
    if _are_many(suspects, len(labels)) and not is_about_things:
        suspects = dict.fromkeys(filterfalse(_is_everyday, labels), _Likeness.FAMILY_NAME) | suspects
    elif _Likeness.CERTAIN not in suspects.values():
        suspects = {label: likeness for label, likeness in suspects.items() if likeness is _Likeness.POSSIBLE}
    n_whole = sum(likeness >= _Likeness.UNKNOWN_WORDS for likeness in suspects.values())
    are_people = 2 * n_whole >= len(suspects) and not is_about_things
    return dict.fromkeys(suspects, Disclosure.DROPPED if are_people else Disclosure.MASKED)


def _variants(written: Mapping[str, list[str]], found: Mapping[str, _Likeness]) -> dict[str, _Likeness]:
    """Beside "Black Plus" and "Black Show", only the "Dot" of "Black Dot" could be a name."""
    phrases = {label: words for label, words in written.items() if len(words) > 1}
    openings = Counter(words[0] for label, words in phrases.items() if found[label] is _Likeness.NONE)
    shared = {word for word, count in openings.items() if count > 1 and word.lower() not in _TITLES}
    return {
        label: _likeness(rest)
        for label, (first, *rest) in phrases.items()
        if found[label] is _Likeness.POSSIBLE and first in shared and first.lower() not in lexicon.english_names()[0]
    }


def _is_place(label: str) -> bool:
    name = lexicon.plain(label)
    return name in lexicon.places_and_colours() or re.split(r"\W", name)[0] in _PLACE_OPENINGS - {name}


def _are_ordinary_abroad(suspects: Mapping[str, _Likeness], labels: Sequence[str]) -> bool:
    """Whether the levels are words of another language, of which only some happen to be names."""
    if all(map(_UNSPACED.fullmatch, labels)):  # Grades and regions share a character, and people seldom all do.
        return (
            len(labels) > 2 and 4 * max(Counter("".join(map("".join, map(set, labels)))).values()) > 2 * len(labels) + 1
        )
    words = {word.lower() for label in labels for word in _WORD.findall(label) if len(word) > 2}
    others = {word for word in words if not (lexicon.is_listed_name(lexicon.plain(word)) or lexicon.is_everyday(word))}
    return bool(suspects) and 4 * len(others) >= max(len(words), 5) and lexicon.language_of(others) is not None


def _are_many(suspects: Mapping[str, _Likeness], n_levels: int) -> bool:
    count = sum(0.5 if likeness is _Likeness.FAMILY_NAME else 1 for likeness in suspects.values())
    return len(suspects) > 1 and 3 * count >= n_levels


def _is_everyday(label: str) -> bool:
    words = _WORD.findall(lexicon.plain(label))
    return all(len(word) == 1 or (lexicon.is_everyday(word) and not lexicon.is_listed_name(word)) for word in words)


def _likeness(written: list[str]) -> _Likeness:
    words = [word for word in map(lexicon.plain, written) if len(word) > 1 and word not in _PARTICLES]
    if not words:
        return _Likeness.NONE
    if len(written) == 1:
        return _Likeness.NONE if len(words[0]) <= 3 and written[0].isupper() else _likeness_of_word(words[0])
    is_listed = [lexicon.is_listed_name(word) for word in words]
    is_capitalised = all(word[0].isupper() or word in _PARTICLES for word in written)
    if not (any(is_listed) or is_capitalised):
        return _Likeness.NONE

    rare = {word for word in words if not lexicon.is_everyday(word)} - _TITLES
    given = rare & lexicon.given_names()
    for first, second in pairwise(words):
        if second in rare and (first in _TITLES or first in given or (first in rare and second in given)):
            return _Likeness.CERTAIN
    given_names, family_names = lexicon.english_names()
    capitalised = [lexicon.plain(word) if word[0].isupper() else "" for word in written]
    for first, second in pairwise(capitalised):  # Everyday words make names too, such as Bill White.
        if (first in _TITLES or first in given_names) and second in family_names and first not in _DIRECTIONS:
            return _Likeness.POSSIBLE
    if len(words) > MAX_NAME_WORDS or not all(
        word in rare or word in _TITLES or lexicon.is_listed_name(word) for word in words
    ):
        return _Likeness.GIVEN_NAME if given else _Likeness.NONE
    if any(map(lexicon.is_listed_name, rare)):
        return _Likeness.POSSIBLE
    if rare:
        return _Likeness.UNKNOWN_WORDS if is_capitalised and max(map(len, rare)) > 3 else _Likeness.NONE
    is_name = words[0] in _TITLES or (words[0] in lexicon.given_names() and not set(words) <= _DIRECTIONS)
    return _Likeness.GIVEN_NAME if is_name and words[-1] in lexicon.family_names() else _Likeness.NONE


def _likeness_of_word(word: str) -> _Likeness:
    family = lexicon.family_names()
    if _UNSPACED.fullmatch(word):  # Chinese, Japanese and Korean names begin with the family's.
        rests = [word[length:] for length in range(1, min(len(word), 4)) if word[:length] in family]
        is_whole = any(rest in lexicon.given_names() for rest in rests)
        return _Likeness.POSSIBLE if is_whole else _Likeness.FAMILY_NAME if rests else _Likeness.NONE
    given_names, family_names = lexicon.english_names()
    is_joined = any(word[:cut] in given_names and word[cut:] in family_names for cut in range(3, len(word) - 3))
    is_login = len(word) > 5 and (word[1:] in family or word[:-1] in family_names or is_joined)
    if not (is_login or lexicon.is_listed_name(word)) or lexicon.is_everyday(word):
        return _Likeness.NONE
    return _Likeness.FAMILY_NAME if word in family and word not in lexicon.given_names() else _Likeness.GIVEN_NAME
