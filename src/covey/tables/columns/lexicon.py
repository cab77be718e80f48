"""What a word is: an everyday word, a person's name or a place. The lists are pyspellchecker's and Faker's.

Each is loaded when it is first needed, which is only while fitting.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

EVERYDAY_COUNT = 8000
"""The dictionary counts its commonest first names just under this many times."""
UNLISTED_COUNT = 50
"""The count of a word that the dictionary lists, but never saw in use."""
_OTHER_LANGUAGES = ("de", "fr", "es", "pt")
_CALENDAR = "jan feb mar apr may jun jul aug sep oct nov dec january april june august mon tue wed thu fri sat sun"


def plain(word: str) -> str:
    """In lower case and without accents."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFD", word.casefold())
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters))


def _entries(provider: str, pattern: str) -> Iterator[str]:
    """The texts in those lists of a Faker provider whose names match, over all its locales."""
    package = import_module(f"faker.providers.{provider}")
    for locale in iter_modules(package.__path__):
        for name, entries in vars(import_module(f"{package.__name__}.{locale.name}").Provider).items():
            if re.search(pattern, name) and isinstance(entries, list | tuple | dict):
                yield from (entry for entry in entries if isinstance(entry, str))


@cache
def given_names() -> frozenset[str]:
    return frozenset(map(plain, set(_entries("person", "^first_.*names")))).difference(_CALENDAR.split())


@cache
def english_names() -> tuple[frozenset[str], frozenset[str]]:
    """Given and family names that are common enough to be names even where they are everyday words too."""
    from faker.providers.person import en, en_GB, en_US

    given = {*en.Provider.first_names_male, *en_US.Provider.first_names, *en_GB.Provider.first_names}
    family = {*en_US.Provider.last_names, *en_GB.Provider.last_names}
    return frozenset(map(plain, given)).difference(_CALENDAR.split()), frozenset(map(plain, family))


@cache
def family_names() -> frozenset[str]:
    return frozenset(map(plain, set(_entries("person", "last_.*names")))).difference(_CALENDAR.split())


@cache
def places_and_colours() -> frozenset[str]:
    from faker.providers import color, geo

    regions = _entries("address", "^(countries|states|provinces|regions|counties|prefectures|cities|city_names)$")
    towns = (place[2] for place in geo.Provider.land_coords)
    return frozenset(map(plain, {*regions, *towns, *color.Provider.all_colors}))


@cache
def _counts(language: str) -> dict[str, int]:
    from spellchecker import SpellChecker

    return SpellChecker(language).word_frequency.dictionary


def is_word_of(language: str, word: str) -> bool:
    return word in _counts(language)


def language_of(words: Collection[str]) -> str | None:
    """The language other than English, if any, whose dictionary has most of these words in lower case."""
    fitting = (each for each in _OTHER_LANGUAGES if 2 * sum(is_word_of(each, word) for word in words) > len(words))
    return next(fitting, None)


def is_listed_name(word: str) -> bool:
    """Whether a plain word is somebody's name, whatever else it is."""
    return word in given_names() or word in family_names()


def is_everyday(word: str) -> bool:
    """Whether a plain word is English, and is mostly not a name."""
    return _counts("en").get(word, 0) > (EVERYDAY_COUNT if is_listed_name(word) else UNLISTED_COUNT)
