"""Numbers as people write them: 1.234,5 and $1,234.50 and 12% and (300) and 5 kg and 3.2M."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

_BLANKS = (
    "|-|--|\u2013|\u2014|.|?|\\n|na|n/a|n.a.|nan|nat|nil|none|null|<na>|missing|unknown|0000-00-00|0000-00-00 00:00:00"
)
_SPREADSHEET_ERRORS = "#n/a|#div/0!|#value!|#ref!|#name?|#num!|#null!|#spill!|#calc!|#error!"
MISSING_WORDS = frozenset(f"{_BLANKS}|{_SPREADSHEET_ERRORS}".split("|"))
"""In a column of numbers or dates these mean no value. In any other column they are text: NA is also a region."""

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|Rs\.?|Rp|RM|kr\.?"
_WORD = r"[\p{L}\p{Sc}%°][\p{L}\p{Sc}/.]{0,11}"
_SUFFIX = rf"{_WORD}[23]?(?: {_WORD})?|(?:/|out of )(?:5|10|20|100)(?: \p{{L}}+)?|/ ?\p{{L}}{{1,9}}"
_AMOUNT = (
    rf"^(?<bound>[<>\u2264\u2265~\u2248]=?)? ?(?<sign>[-+(]?) *(?<before>{_CURRENCY})? *(?<inner>[-+(]?) *"
    r"(?<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?)"
    rf"(?<closing>[-)+]?)(?<after> ?(?:{_SUFFIX}))?(?<end>[-)+]?)$"
)
_FEET_AND_INCHES = r"""^(\d)(?:'| ?ft\.?) ?(\d\d?)(?:"|''| ?in\.?)?$"""
# Spreadsheets' accounting formats show zero as a dash, beside the currency or padded in place of the decimals.
_ACCOUNTING_ZERO = rf"^\s*(?:(?:{_CURRENCY})\s*[-\u2013]|[-\u2013]\s*(?:{_CURRENCY}))\s*$|^ - {{3}}$|^(?i:free)$"
_NO_CENTS = r"(\d)[.,][-\u2013]-?($| )"
_FORMULA_GUARD = r"""^="(.*)"$|^'([-+=@\d].*?)'?$"""
TIDY = pl.first().str.normalize("NFKC").str.strip_chars(" \t\r\n\0").str.replace(_FORMULA_GUARD, "$1$2")
"""Text with one form for each character, and without surrounding spaces or a guard against formulas."""
_IS_MISSING = pl.first().str.strip_chars().str.to_lowercase().is_in(sorted(MISSING_WORDS)).fill_null(True)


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


def evaluated(steps: pl.Expr, cells: pl.Series) -> pl.Series:
    """Take several steps in one query. On a few cells, starting a query is most of the time."""
    return cells.to_frame().select_seq(steps).to_series()


def tidy(cells: pl.Series) -> pl.Series:
    return evaluated(TIDY, cells)


def is_missing(cells: pl.Series) -> pl.Series:
    return evaluated(_IS_MISSING, cells)


def split_amounts(cells: pl.Series) -> pl.DataFrame:
    """Each cell's `digits`, its `affix`, whether it is `negative`, and whether it is only a `bound`, as <5 is.

    The digits are null where there is no amount. The affix is the currency, a bar, and what follows the digits.
    """
    height = pl.first().str.extract_groups(_FEET_AND_INCHES).struct
    inches = 12 * height.field("1").cast(pl.Int32, strict=False) + height.field("2").cast(pl.Int32, strict=False)
    texts = tidy(cells.str.replace(_ACCOUNTING_ZERO, "0")).str.replace(_NO_CENTS, "$1$2")
    texts = texts.str.replace_many(["\u2212", "\u2013", "\u2019"], ["-", "-", "'"])
    texts = evaluated(pl.coalesce(inches.cast(pl.String) + " in", pl.first()), texts)
    parts = texts.str.extract_groups(_AMOUNT).struct.unnest()
    return parts.select(
        "digits",
        affix=pl.concat_str(pl.col("before").fill_null(""), pl.col("after").fill_null(""), separator="|"),
        negative=pl.concat_str("sign", "inner", "closing", "end").str.contains(r"[-(]"),
        bound=pl.col("bound").is_not_null() | (pl.col("closing") == "+") | (pl.col("end") == "+"),
    )


def is_valid(digits: pl.Series, decimal: str) -> pl.Series:
    """Whether the digits are a number under this decimal mark, any thousands marks being in their places."""
    group = "[,' ]" if decimal == "." else "[.' ]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return digits.str.contains(rf"^(?:{whole})(?:{re.escape(decimal)}\d*)?(?:[eE][-+]?\d+)?$").fill_null(False)


def parse_numbers(cells: pl.Series, decimal: str = ".", unit: Unit = NO_UNIT) -> pl.Series:
    """Floats from text. A cell that holds no number, or one that cannot be put in this unit, gives null."""
    bare = cells.str.replace_many([",", "."], [".", ","]) if decimal == "," else cells
    values = bare.cast(pl.Float64, strict=False)
    if values.null_count() == cells.null_count():
        return values.fill_nan(None)

    dressed = (values.is_null() & cells.is_not_null()).arg_true()
    if unit.name == "%":  # Beside 50%, 25 has lost its sign, and 0.25 is a share already.
        values = values.zip_with(values.abs().fill_null(0) <= 1, values / 100)
    distinct = cells.gather(dressed).unique()
    parsed = amount_values(split_amounts(distinct), decimal, unit)
    return values.scatter(dressed, cells.gather(dressed).replace_strict(distinct, parsed)).fill_nan(None)


def amount_values(amounts: pl.DataFrame, decimal: str, unit: Unit) -> pl.Series:
    """The numbers that `split_amounts` found."""
    digits = amounts["digits"].str.replace_all("[,' ]" if decimal == "." else "[.' ]", "").str.replace(",", ".")
    affixes = amounts["affix"].unique()
    factors = pl.Series([unit.factor(affix) for affix in affixes], dtype=pl.Float64)
    factors = amounts["affix"].replace_strict(affixes, factors) * (1 - 2 * amounts["negative"].cast(pl.Float64))
    values = digits.cast(pl.Float64, strict=False) * factors
    # 54.2 times 1,000 and 7 times 0.01 are not quite the numbers that were meant.
    values = values.zip_with(factors.abs() == 1, values.round_sig_figs(15))
    return values.set(~is_valid(amounts["digits"], decimal), None)
