"""Numbers as people write them: 1.234,5 and $1,234.50 and 12% and (300) and 5 kg and 3.2M."""

import re

import polars as pl

from covey.tables.cells.units import NO_UNIT, Unit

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
