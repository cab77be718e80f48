"""A level's code from a cell's text, whatever its letter case and spacing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

from covey.sql.cells import from_end, number_in
from covey.sql.dialects import chained, first_of
from covey.sql.steps import Steps
from covey.tables.columns.levels import DIGEST_FACTORS, DIGEST_MODULUS, MASK

_SPACES = [(each, " ") for each in ("\t", "\r", "\n", "\xa0", "    ", "  ", "  ")]
_COMPATIBLE = "²³µºª½¼¾…™\uff08\uff09\uff0c\uff1a\uff1f"
"""The commonest of the characters that `predict` writes plainly, and that a level's key therefore lacks."""
_LATIN_LETTERS = "àáâãäåæçèéêëìíîïðñòóôõöøùúûüýþąćčďęěğłńňőřśşšťůűźżž"
"""Those that a masked level is expected to have."""
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?", re.ASCII)


def tidied(steps: Steps, text: str, keys: Iterable[str]) -> str:
    """The text, spelled as any of these keys that it stands for would be."""
    known = "\n".join(keys)
    pairs = {each: plain for each in _COMPATIBLE if (plain := unicodedata.normalize("NFKC", each).lower()) in known}
    for letter in sorted({each for each in known if not each.isascii()}):
        # SQLite's LOWER knows only ASCII, and a file from a Mac may set accents apart from their letters.
        capital = letter.upper()
        forms = [capital] * (len(capital) == 1) + [unicodedata.normalize("NFD", letter)]
        pairs |= {form: letter for form in forms if form != letter and not form.isascii()}
    return steps.let(f"TRIM({steps.replaced(text, [*_SPACES, *pairs.items()])})")


def read_code(steps: Steps, text: str, codes: Mapping[str, float], unknown: str = "NULL") -> str:
    """The code of the key that the text stands for, or NULL for an empty cell."""
    masked = {word.removeprefix(MASK): code for word, code in codes.items() if word.startswith(MASK)}
    codes = {word: code for word, code in codes.items() if not word.startswith(MASK)}
    key = tidied(steps, text, [*codes, _LATIN_LETTERS * bool(masked)])
    by_code: dict[float, list[str]] = defaultdict(list)
    for word, code in codes.items():
        by_code[code] += [word, f"{word}."] if re.search(r"\w$", word) else [word]
    cases = [
        (f"{key} IN ({', '.join(map(steps.dialect.string, forms))})", f"{code:.17g}") for code, forms in by_code.items()
    ]
    if numbers := {word: code for word, code in codes.items() if _NUMBER.fullmatch(word)}:
        number = number_in(steps, text)  # 7 may be stored as 7.0 or 007.
        cases += [(f"{number} = {word}", f"{code:.17g}") for word, code in numbers.items()]
    if masked:
        digest = _digest(steps, key)
        cases += [(f"{digest} = {word}", f"{code:.17g}") for word, code in masked.items()]
    return steps.let(first_of([*cases, (f"{key} <> ''", unknown)]))


def _digest(steps: Steps, key: str) -> str:
    """As `digest_of`, so that the query holds no masked level either."""
    key = steps.let(first_of([(f"{from_end(key, 1)} = '.'", f"SUBSTR({key}, 1, LENGTH({key}) - 1)")], key))
    letters = (
        steps.dialect.code_point.format(text=f"SUBSTR({key}, {place + 1}, 1)") for place in range(len(DIGEST_FACTORS))
    )
    terms = (
        first_of([(f"LENGTH({key}) > {place}", f"{factor} * {steps.dialect.as_double(letter)}")], "0")
        for place, (factor, letter) in enumerate(zip(DIGEST_FACTORS, letters, strict=True))
    )
    total = steps.let(chained("+", [steps.dialect.as_double(f"LENGTH({key})"), *terms]))
    return steps.let(f"{total} - {DIGEST_MODULUS} * FLOOR({total} / {DIGEST_MODULUS})")


def read_option(steps: Steps, text: str, separator: str, option: str) -> str:
    """1 if the cell lists the option, which has a separator at each end; 0 if it lists only others; or NULL."""
    if separator.isspace():  # Tidying would make a space of it.
        text = steps.replaced(text, [(separator, "|")])
        option = option.replace(separator, "|")
        separator = "|"
    items = steps.replaced(tidied(steps, text, [option]), [(f" {separator}", separator), (f"{separator} ", separator)])
    mark = steps.dialect.string(separator)
    closed = steps.let(f"{mark} || NULLIF({items}, '') || {mark}")
    return steps.let(f"SIGN(LENGTH({closed}) - LENGTH(REPLACE({closed}, {steps.dialect.string(option)}, '')))")
