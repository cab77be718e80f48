"""Whether a category's levels may be stored and shown: none is a person's name, contact or account number.

The values decide, not the column's name. Digits pass only as small numbers, years, dates or round amounts. Words that
are written as a name is pass only if they are everyday words or a place.
"""

import re
from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from itertools import pairwise

from covey.tables.columns import lexicon
from covey.tables.names import words_of

_CONTACT = re.compile(r"\S@\S|(^|\s)@\w|://|\bwww\.|(\d{1,3}\.){3}\d|\b([0-9a-f]{2}[:-]){5}", re.IGNORECASE)
_STREET = re.compile(
    r"\d\w? .*\w (st|street|rd|road|ave|avenue|ln|lane|dr|drive|way|blvd|court)\b|(stra(ss|ß)e|str\.|weg) ?\d",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)|\d+")
_CHAIN = re.compile(r"\d+(?:[ ./()-]{1,2}\d+){2,}")
_YEAR = re.compile(r"(19|20)\d\d")
MAX_RUN = 3
MAX_CHAIN = 6
_TITLES = {"mr", "mrs", "ms", "miss", "mx", "dr", "prof", "sir", "herr", "frau", "mme", "sr", "sra"}
_PARTICLES = {"van", "von", "der", "den", "de", "del", "da", "di", "la", "le", "al", "el", "bin", "jr", "o"}
_DIRECTIONS = {"north", "south", "east", "west"}
_WORD = re.compile(r"[^\W\d_]+")
_CAMEL_JOINT = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_UNSPACED = re.compile("[\u3400-\u9fff\uac00-\ud7af]{2,4}")
_THINGS = re.compile(
    r"\b(brand|make|manufacturer|model|product|species|variety|city|town|county|state|island|district|location|airport|station)\b"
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


def is_contact(label: str) -> bool:
    """Whether a level is an address of some kind, or has the digits of a phone or account number."""
    if _CONTACT.search(label) or _STREET.search(label):
        return True
    if any(sum(map(str.isdigit, chain)) > MAX_CHAIN for chain in _CHAIN.findall(label)):
        return True
    return not all(_is_harmless(number.replace(",", "")) for number in _NUMBER.findall(label))


def _is_harmless(digits: str) -> bool:
    """A short number, a year, or a round amount such as ends a band: 25,000 and 24,999 and 10,001."""
    if len(digits) <= MAX_RUN or _YEAR.fullmatch(digits):
        return True
    n_significant = 2 if len(digits) < 6 else 3
    is_amount = digits[0] != "0" and len(digits) < 9
    return is_amount and any(len(str(int(digits) + step).rstrip("0")) <= n_significant for step in (-1, 0, 1))


def personal_levels(name: str, labels: Sequence[str]) -> list[bool]:
    """Which of the levels of the column `name` must not be stored."""
    contacts = [is_contact(label) for label in labels]
    if 3 * sum(contacts) >= len(labels):  # A number among account numbers is one, however round.
        contacts = [
            known or re.search(r"\d{3}", label) is not None for known, label in zip(contacts, labels, strict=True)
        ]
    names = _names_among(name, [label for label, known in zip(labels, contacts, strict=True) if not known])
    return [known or label in names for known, label in zip(contacts, labels, strict=True)]


def _names_among(column: str, labels: Sequence[str]) -> set[str]:
    """Half a name proves little, since towns and products have such names too. Many such levels do."""
    written = {label: _WORD.findall(_CAMEL_JOINT.sub(" ", label)) for label in labels}
    everywhere = set.intersection(*map(set, written.values())) if len(labels) > 1 else set()
    found = {label: _likeness([word for word in words if word not in everywhere]) for label, words in written.items()}
    suspects = {label: likeness for label, likeness in found.items() if likeness > _Likeness.NONE}
    if max(found.values(), default=_Likeness.NONE) < _Likeness.POSSIBLE and not _are_many(suspects, len(labels)):
        return set()

    places = {label for label in labels if lexicon.plain(label) in lexicon.places_and_colours()}
    suspects = {label: likeness for label, likeness in suspects.items() if label not in places}
    is_about_things = _THINGS.search(words_of(column)) or 2 * len(places) >= max(len(suspects), 4)
    if is_about_things:
        suspects = {label: likeness for label, likeness in suspects.items() if likeness > _Likeness.GIVEN_NAME}
    unknown = [label for label, likeness in suspects.items() if likeness is _Likeness.UNKNOWN_WORDS]
    if 2 * len(unknown) > len(suspects) and lexicon.language_of(_WORD.findall(" ".join(unknown).lower())):
        suspects = {label: likeness for label, likeness in suspects.items() if label not in unknown}
    if _are_many(suspects, len(labels)):
        return {label for label in labels if label in suspects or not _is_everyday(label)}
    if _Likeness.CERTAIN in suspects.values():
        return set(suspects)
    return {label for label, likeness in suspects.items() if likeness is _Likeness.POSSIBLE and not is_about_things}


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
    if len(words) > MAX_NAME_WORDS or not all(
        word in rare or word in _TITLES or lexicon.is_listed_name(word) for word in words
    ):
        return _Likeness.GIVEN_NAME if given else _Likeness.NONE
    if any(map(lexicon.is_listed_name, rare)):
        return _Likeness.POSSIBLE
    if rare:
        return _Likeness.UNKNOWN_WORDS if is_capitalised and max(map(len, rare)) > 3 else _Likeness.NONE
    # Everyday words make names too, such as Mark Rose.
    is_name = words[0] in _TITLES or (words[0] in lexicon.given_names() and not set(words) <= _DIRECTIONS)
    return _Likeness.GIVEN_NAME if is_name and words[-1] in lexicon.family_names() else _Likeness.NONE


def _likeness_of_word(word: str) -> _Likeness:
    family = lexicon.family_names()
    if _UNSPACED.fullmatch(word):  # Chinese, Japanese and Korean names begin with the family's.
        is_name = any(word[:length] in family for length in range(1, min(len(word), 3)))
        return _Likeness.FAMILY_NAME if is_name else _Likeness.NONE
    is_login = len(word) > 5 and word[1:] in family  # An initial and a family name.
    if not (is_login or lexicon.is_listed_name(word)) or lexicon.is_everyday(word):
        return _Likeness.NONE
    return _Likeness.FAMILY_NAME if word in family and word not in lexicon.given_names() else _Likeness.GIVEN_NAME
