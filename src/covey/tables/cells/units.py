"""What stands beside a number: a currency, a multiplier such as K or bn, a unit of measure, or CR and DR."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple


def _sizes(sizes: Mapping[str, float]) -> dict[str, float]:
    return {name: size for names, size in sizes.items() for name in names.split()}


_MULTIPLIERS = _sizes(
    {
        "k tsd mil thousand": 1e3,
        "万": 1e4,
        "lakh lac": 1e5,
        "m mm mn mln mio million": 1e6,
        "cr crore": 1e7,
        "亿 億": 1e8,
        "b bn bln mrd billion": 1e9,
        "t tn trillion": 1e12,
    }
)
_ALSO_UNITS = re.compile(r" ?(m|mm|[bB]|[tT])| K")
"""Metres or minutes, bytes, tonnes, kelvins and house numbers are written so too."""
_MEASURES = (
    _sizes({"mg": 1e-3, "g gram": 1, "kg kilo": 1e3, "t tonne": 1e6, "oz": 28.349523125, "lb pound": 453.59237}),
    _sizes({"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in inch": 0.0254, "ft feet": 0.3048, "mi mile": 1609.344}),
    _sizes({"ml": 1e-3, "cl": 0.01, "l litre liter": 1}),
    _sizes({"b byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30}),
    _sizes({"ms": 1e-3, "s sec second": 1, "m min minute": 60, "h hr hour": 3600, "d day": 86_400, "wk week": 604_800})
    | _sizes({"mo month": 2_629_800, "yr year": 31_557_600}),
)
_SYMBOLS = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "inr": "₹", "rs": "₹"}
_MULTIPLIED = re.compile(rf"( ?(?:{'|'.join(_MULTIPLIERS)}))s?\.?(?: |(?=\W)|$)(.*)", re.IGNORECASE)
_ENTRY = re.compile(r"(.*?) ?\b(cr|dr)\.?", re.IGNORECASE)


class Unit(NamedTuple):
    """The unit in which a column's numbers are counted."""

    name: str = ""
    has_multipliers: bool = False

    def factor(self, affix: str) -> float | None:
        """What to multiply a number by that has this affix, or None if it measures something else."""
        name, factor = _split(affix, self.has_multipliers)
        if name in ("", self.name):
            return factor / 100 if name == "%" else factor
        for sizes in _MEASURES:
            if name in sizes and self.name in sizes:
                return factor * sizes[name] / sizes[self.name]
        return None


NO_UNIT = Unit()


def _split(affix: str, has_multipliers: bool) -> tuple[str, float]:
    """An affix's unit in its plain form, and the factor that its other words stand for."""
    currency, _, suffix = affix.partition("|")
    factor = 1.0
    if has_multipliers and (multiplied := _MULTIPLIED.fullmatch(suffix)):
        factor = _MULTIPLIERS[multiplied[1].strip().lower()]
        suffix = multiplied[2]
    elif entry := _ENTRY.fullmatch(suffix):
        factor = -1.0 if entry[2].lower() == "cr" else 1.0
        suffix = entry[1]
    return " ".join(dict.fromkeys(map(_plain, filter(None, [currency, suffix])))), factor


def _plain(name: str) -> str:
    name = name.strip().lower().rstrip(".")
    return _SYMBOLS.get(name) or (name.removesuffix("s") if len(name) > 2 else name)


def find_unit(affixes: Mapping[str, int], has_fractions: bool, known: Unit = NO_UNIT) -> Unit:
    """The unit of a column that has each of these affixes so many times. A `known` unit stays."""
    has_multipliers = known.has_multipliers or _are_multiplied(affixes, has_fractions)
    names = Counter[str]()
    for affix, count in sorted(affixes.items()):
        names[_split(affix, has_multipliers)[0]] += count
    n_bare = names.pop("", 0)
    name = known.name or max(names, key=names.__getitem__, default="")
    if name.isalpha() and not known.name and names.total() < n_bare:
        name = ""
    return Unit(name, has_multipliers)


def _are_multiplied(affixes: Mapping[str, int], has_fractions: bool) -> bool:
    suffixes = Counter[str]()
    for affix, count in affixes.items():
        suffixes[affix.partition("|")[2]] += count
    n_bare = suffixes.pop("", 0)
    found = {suffix: match for suffix in suffixes if (match := _MULTIPLIED.fullmatch(suffix))}
    others = [suffix for suffix in suffixes if suffix not in found and suffix.strip().isalpha()]
    if 10 * sum(suffixes[suffix] for suffix in others) > suffixes.total():
        return False
    # Cr is a credit beside Dr, and otherwise ten million.
    multipliers = {match[1] for suffix, match in found.items() if suffix.strip() != "CR"}
    if any(_ENTRY.fullmatch(suffix) for suffix in others):
        return False
    if not all(map(_ALSO_UNITS.fullmatch, multipliers)):
        return True
    has_currency = any(affix[0] != "|" or affix[-1] in "$€£" for affix in affixes)
    return bool(multipliers) and (has_currency or (multipliers == {"B"} and has_fractions and not n_bare))


def is_measure(name: str) -> bool:
    """Whether a unit's name is a currency or a unit of measure, and not just some letters after a number."""
    is_symbol = not name.replace(" ", "").isalpha()
    return is_symbol or (len(name) > 1 and any(name in sizes for sizes in _MEASURES))
