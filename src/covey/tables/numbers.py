"""Numbers as people write them: 1.234,5 and $1,234.50 and 12% and (300) and 5 kg."""

import re

import polars as pl

_BLANKS = "|-|--|\u2013|\u2014|.|?|\\n|na|n/a|n.a.|nan|nat|nil|none|null|<na>|missing|unknown"
_SPREADSHEET_ERRORS = "#n/a|#div/0!|#value!|#ref!|#name?|#num!|#null!"
MISSING_WORDS = frozenset(f"{_BLANKS}|{_SPREADSHEET_ERRORS}".split("|"))
"""In a column of numbers or dates these mean no value. In any other column they are text: NA is also a region."""

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?"
_AMOUNT = (
    rf"^(?<sign>[-+(]?) ?(?<before>{_CURRENCY})? ?(?<inner>[-(]?)"
    r"(?<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?)"
    r" ?(?<after>[\p{L}\p{Sc}%°][\p{L}\p{Sc}/.]{0,11})?(?<end>[-)]?)$"
)
_MULTIPLIERS = ("k", "K", "m", "M", "B", "bn", "mn", "Mio", "Mio.", "million", "billion")
TIDY = pl.first().str.normalize("NFKC").str.strip_chars(" \t\r\n\0")
"""Text without its surrounding spaces, and with one form for each character."""
_IS_MISSING = pl.first().str.strip_chars().str.to_lowercase().is_in(sorted(MISSING_WORDS)).fill_null(True)


def evaluated(steps: pl.Expr, cells: pl.Series) -> pl.Series:
    """Take several steps in one query. On a few cells, starting a query is most of the time."""
    return cells.to_frame().select_seq(steps).to_series()


def tidy(cells: pl.Series) -> pl.Series:
    return evaluated(TIDY, cells)


def is_missing(cells: pl.Series) -> pl.Series:
    return evaluated(_IS_MISSING, cells)


def split_amounts(cells: pl.Series) -> pl.DataFrame:
    """Each cell's `digits`, `unit` and whether it is `negative`. The digits are null where there is no amount."""
    parts = tidy(cells).str.replace_many(["\u2212", "\u2019"], ["-", "'"]).str.extract_groups(_AMOUNT).struct.unnest()
    return parts.select(
        "digits",
        unit=pl.concat_str("before", "after", ignore_nulls=True),
        negative=pl.concat_str("sign", "inner", "end").str.contains(r"[-(]"),
    )


def is_valid(digits: pl.Series, decimal: str) -> pl.Series:
    """Whether the digits are a number under this decimal mark, any thousands marks being in their places."""
    mark, group = re.escape(decimal), "[,' ]" if decimal == "." else "[.' ]"
    whole = rf"\d*|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return digits.str.contains(rf"^(?:{whole})(?:{mark}\d*)?(?:[eE][-+]?\d+)?$").fill_null(False)


def parse_numbers(cells: pl.Series, decimal: str = ".", unit: str = "") -> pl.Series:
    """Floats from text. A cell that holds no number, or one in another unit, gives null."""
    bare = cells.str.replace_many([",", "."], [".", ","]) if decimal == "," else cells
    values = bare.cast(pl.Float64, strict=False)
    if unit in _MULTIPLIERS:
        values = values.clear(len(values))
    if values.null_count() == cells.null_count():
        return values.fill_nan(None)

    dressed = (values.is_null() & cells.is_not_null()).arg_true()
    distinct = cells.gather(dressed).unique()
    amounts = split_amounts(distinct)
    digits = amounts["digits"].str.replace_all("[,' ]" if decimal == "." else "[.' ]", "").str.replace(",", ".")
    size = digits.cast(pl.Float64, strict=False) / (1 + 99 * (amounts["unit"] == "%").cast(pl.Float64))
    has_unit = amounts["unit"].is_in([unit] if unit in _MULTIPLIERS else [unit, ""])
    parsed = (size * (1 - 2 * amounts["negative"].cast(pl.Float64))).set(
        ~(is_valid(amounts["digits"], decimal) & has_unit), None
    )
    return values.scatter(dressed, cells.gather(dressed).replace_strict(distinct, parsed)).fill_nan(None)
