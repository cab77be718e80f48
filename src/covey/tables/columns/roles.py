"""What each column is: a measure to cluster on, or a name, a code or a remark."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.columns.choices import find_options, tick_boxes
from covey.tables.columns.coordinates import find_coordinates
from covey.tables.columns.levels import MAX_LEVELS, Level, common_levels, count_levels, impersonal_levels, is_yes_no
from covey.tables.columns.scales import find_scale, numbered_scale
from covey.tables.encoders.date import are_compact_dates
from covey.tables.frames import parse_text
from covey.tables.names import find_columns, words_of

Role = Literal[
    "number",
    "date",
    "place",
    "ordinal",
    "category",
    "yes/no",
    "tick box",
    "multi-select",
    "free text",
    "identifier",
    "constant",
    "ignored",
]
Names = Sequence[str] | str | None
"""The columns that an option names."""
NUMBER_ROLES = ("number", "date", "place")
"""Their text is parsed."""
CATEGORY_ROLES = ("category", "yes/no", "tick box", "multi-select")
ENCODED_ROLES = (*NUMBER_ROLES, "ordinal", *CATEGORY_ROLES)
LABEL_COLUMNS = ("cluster", "cluster_name", "distance", "outlier")
"""The columns that labelled output adds."""
MAX_COLUMNS = 8192
FEW_LEVELS = 12
TEXT_CELLS = 2000
MIN_ITEMS = 5
"""So many columns on one scale are a questionnaire's items."""
QUESTION_WORDS = 5
MIN_NEIGHBOURS = 30
"""Among so many pairs of whole numbers that differ by one, a measure would have some that are equal."""
NAMED = "as you asked"

_PEOPLE = (
    "customer|cust|client|user|member|patient|employee|student|person|contact|account|owner|buyer|staff|manager|agent"
    "|rep|doctor|teacher|author|driver|guest|donor|holder|recipient"
)
_PERSON = re.compile(rf"\b({_PEOPLE})$")
_PERSONAL_NAME = re.compile(
    rf"^name( \d)?$|\b(first|last|full|given|family|middle|sur|nick|display|{_PEOPLE}) ?name( \d)?$"
    rf"|\b({_PEOPLE}) ?(id|no|nr|number|key|ref)$"
    r"|\b(e ?mail|phone|mobile|telephone|tel|fax|ssn|iban|passport|address|street|uuid|guid|ip|login)"
    r"( (address|number|no))?( \d)?$"
)
_CODE_NAME = re.compile(r"\b(id|key|code|sku|zip|zipcode|postcode|plz|isbn|ean|barcode)( \d)?$|^id\b|^unnamed 0$")
_SERIAL_NAME = re.compile(r"\b(no|nr|number|ref|reference|index|row|serial)$|^#$")
_NUMBERED_NAME = re.compile(r"( no|\b(nr|number|ref|reference|serial))$")
_ROW_NAME = re.compile(r"^row ?(names?|labels?|id|num|number|index)$|^(index )?level 0$")
_KIND_NAME = re.compile(r"\b(types?|category|class|group|kind|status|region|channel|country|state|department|brand)$")
_TEXT_NAME = re.compile(
    r"\b(notes?|comments?|remarks?|description|text|message|body|review|feedback|summary|title|subject|headline)\b"
)
_TIME_NAME = re.compile(r"time|date|stamp|epoch|created|updated|\b(ts|at)$")
_CONTACTS = {
    "email addresses": r"[^\s@]@[^\s@]+\.\w+>?$",
    "web addresses": r"^(https?://|www\.)\S+$",
    "phone numbers": r"^(\+\d[\d ().-]{7,}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4})$",
    "long codes": r"^[0-9a-fA-F-]{24,}$|^\d{1,3}(\.\d{1,3}){3}$",
}
_COUNTS_OF_CONTACTS = [
    pl.first().str.strip_chars().str.contains(pattern).sum().alias(kind) for kind, pattern in _CONTACTS.items()
]


class Column(NamedTuple):
    """A column's role and the reason for it, then what the preparation did with it. No field quotes a cell."""

    name: str
    role: Role
    reason: str
    weight: float = 0.0
    """How much the column counts: 0 if it is left out, 1 for a full share."""
    treatment: str = "left out"
    missing_share: float = 0.0

    @property
    def is_named(self) -> bool:
        """Whether the user gave it its role by name, which overrules what its values suggest."""
        return self.reason == NAMED


class GivenRole(NamedTuple):
    role: Role
    reason: str = NAMED


def given_roles(present: list[str], **names_by_option: Iterable[str] | str | None) -> dict[str, GivenRole]:
    """The roles that the options ignore, categorical, numeric and text ask for. "all" means all the rest."""
    roles: dict[str, Role] = {}
    rest: dict[str, GivenRole] = {}
    options: dict[str, Role] = {
        "categorical": "category",
        "numeric": "number",
        "text": "free text",
        "ignore": "ignored",
    }
    for option, role in options.items():
        names = names_by_option.get(option)
        if isinstance(names, str) and names == "all" and names not in present:
            rest = dict.fromkeys(present, GivenRole(role, "as you asked of all the rest"))
            continue
        names = [names] if isinstance(names, str) else names
        for name in find_columns([] if names is None else names, present):
            if roles.get(name, role) != role and role != "ignored":
                raise ValueError(f"Column {name!r} cannot be both a {roles[name]} and a {role}.")
            roles[name] = role
    return rest | {name: GivenRole(role) for name, role in roles.items()}


def without_addressed_columns(table: Any) -> Any:
    """Columns' names are stored and shown, so one that is named after somebody's email address is left out."""
    kept = [name for name in table.columns if not re.search(r"\w@[\w-]+\.\w", name)]
    if len(kept) == table.width:
        return table
    warnings.warn(f"Left out {table.width - len(kept):,} columns that are named after email addresses.", stacklevel=2)
    return table.select(kept)


def infer_roles(sample: pl.DataFrame, given: Mapping[str, GivenRole]) -> list[Column]:
    """A role for each column of a table or a sample of it. Text that holds numbers or dates counts as those."""
    if sample.width - sum(each.role == "ignored" for each in given.values()) > MAX_COLUMNS:
        raise ValueError(
            f"The table has over {MAX_COLUMNS:,} columns; cluster its numbers as given, with `covey.KMeans`."
        )
    earlier = LABEL_COLUMNS if set(LABEL_COLUMNS) <= set(sample.columns) else ()
    unsettled = [name for name in sample.columns if name not in given]
    parsed = sample.with_columns(parse_text(pl.DataFrame([sample[name] for name in unsettled])).get_columns())
    columns = []
    for column in parsed:
        column = column.fill_nan(None) if column.dtype.is_float() else column
        if column.name in given:
            role, reason = given[column.name]
        elif column.name in earlier:
            role = "ignored"
            reason = "the result of an earlier run"
        elif 1 < column.count() < min(GROUP_ROWS, len(column) / 4):
            role = "ignored"
            reason = "too few rows have a value"
        else:
            role, reason = _infer(column.drop_nulls())
        columns.append(Column(column.name, role, reason, missing_share=column.null_count() / len(column)))
    angles = find_coordinates(
        parsed, (each.name for each in columns if each.role == "number" and each.name not in given)
    )
    columns = [
        each._replace(role="place", reason="a latitude or longitude") if each.name in angles else each
        for each in columns
    ]
    return _with_survey_roles(columns, parsed)


def _with_survey_roles(columns: list[Column], table: pl.DataFrame) -> list[Column]:
    """Tick boxes and ratings show only beside other columns."""
    constants = [table[each.name] for each in columns if each.role == "constant" and each.missing_share]
    boxes = tick_boxes(pl.DataFrame([cells.fill_nan(None) if cells.dtype.is_float() else cells for cells in constants]))
    codes = {each.name for each in columns if each.role == "category" and not each.is_named and " codes" in each.reason}
    codes = {name for name in codes if table[name].dtype.is_numeric()}
    numbers = [table[each.name] for each in columns if each.role == "number"] if codes else []
    ranges = Counter((cells.min(), cells.max()) for cells in numbers)
    numbered = _numbered_items([table[each.name] for each in columns if each.role == "category" and not each.is_named])
    revised = []
    for column in columns:
        if column.name in boxes:
            column = column._replace(role="tick box", reason="one value or a blank")
        elif column.name in numbered:
            column = column._replace(role="ordinal", reason="numbered answers that other columns share")
        elif column.name in codes and ranges[table[column.name].min(), table[column.name].max()] >= MIN_ITEMS:
            column = column._replace(role="number", reason="ratings on the scale of other columns")
        revised.append(column)
    return revised


def _numbered_items(columns: list[pl.Series]) -> set[str]:
    """Answers such as "1 = nie" and "2 = selten" are a scale, in any language, if several questions have them."""
    texts = [cells for cells in columns if cells.dtype == pl.String and cells.str.contains(r"\d").any()]
    scales = {cells.name: numbered_scale(count_levels(cells)) for cells in texts} if len(texts) >= MIN_ITEMS else {}
    uses = Counter(level.key for scale in scales.values() for level in scale)
    return {name for name, scale in scales.items() if sum(uses[each.key] >= MIN_ITEMS for each in scale) >= 2}


def _infer(cells: pl.Series) -> tuple[Role, str]:
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        return "ignored", "its cells are lists or objects"
    if _ROW_NAME.search(words_of(cells.name)) and 2 * cells.n_unique() > len(cells):
        return "identifier", "the rows' names"
    is_measured = cells.dtype.is_numeric() or cells.dtype.is_temporal()
    n_distinct = cells.n_unique()
    levels = None if is_measured and n_distinct > 2 else count_levels(cells)
    if levels is not None:
        n_distinct = len(levels)
        if n_distinct < 2:
            return "constant", "one value throughout" if n_distinct else "no values"
        if n_distinct <= FEW_LEVELS and is_yes_no(levels):
            return "yes/no", "two answers"
    if cells.dtype.is_temporal():
        return ("date", "dates") if cells.dtype in (pl.Date, pl.Datetime) else ("number", "times, in seconds")
    if is_measured:
        role, reason = _number_role(cells.cast(pl.Float64), n_distinct)
    else:
        assert levels is not None
        if scale := find_scale(levels, len(cells)):
            return "ordinal", f"{len(scale)} answers in an order"
        role, reason = _text_role(cells.cast(pl.String), [level.size for level in levels])
    if role == "category" and _are_personal(cells.name, levels or count_levels(cells), len(cells)):
        return "identifier", "people's names, contacts or account numbers, to judge by its values"
    return role, reason


def _are_personal(name: str, levels: list[Level], n_rows: int) -> bool:
    common = common_levels(levels, n_rows)
    n_kept = len(impersonal_levels(name, common))
    return n_kept < len(common) and (2 * n_kept <= len(common) or n_kept < 2)


def _number_role(values: pl.Series, n_distinct: int) -> tuple[Role, str]:
    words = words_of(values.name)
    n = len(values)
    if (values == values.floor()).all() and values.is_finite().all():
        low, high = values.sort().gather([0, -1])
        is_unique = n_distinct >= 0.95 * n
        if are_compact_dates(values) and not _CODE_NAME.search(words):
            return "date", "dates without separators"
        # "Mobile" and "email" also name counts of visits, which are small.
        if _PERSONAL_NAME.search(words) and (high >= 10**6 or _CODE_NAME.search(words) or _SERIAL_NAME.search(words)):
            return "identifier", "its name says so"
        if _CODE_NAME.search(words):
            return _code_role(n_distinct, n)
        if is_unique and (
            _SERIAL_NAME.search(words)
            or _PERSON.fullmatch(words)
            or (n >= 50 and high - low < 2 * n and not _TIME_NAME.search(words))
            or (n >= 10 and (values.sort().diff() == 1).sum() >= 0.8 * n)
        ):
            return "identifier", "a serial number"
        if n_distinct == n and (values.sort().diff() == 1).sum() >= MIN_NEIGHBOURS and not _TIME_NAME.search(words):
            return "identifier", "whole numbers that never repeat"
        if _NUMBERED_NAME.search(words) and n_distinct > MAX_LEVELS:
            return "identifier", "its name says so"
        if n >= 20 and _are_account_numbers(values, n_distinct) and not _TIME_NAME.search(words):
            return "identifier", "long whole numbers of one length"
        if _KIND_NAME.search(words) and n_distinct <= min(MAX_LEVELS, n / 2):
            return "category", f"{n_distinct} codes, to judge by its name"
    if n_distinct == 2 and n > 4:
        return "category", "only two values"
    return "number", "numbers"


def _are_account_numbers(values: pl.Series, n_distinct: int) -> bool:
    """Amounts of seven or eight digits are common, but unless they lie on a grid they seldom repeat."""
    values = values.filter(values != 0)
    low, high = values.sort().gather([0, -1])
    if 2 * (values % 5 == 0).sum() > len(values) or high >= 20 * low:
        return False
    return (low >= 10**8 and high < 10 * low) or (low >= 10**6 and 3 * n_distinct <= len(values))


def _are_padded_numbers(cells: pl.Series) -> bool:
    """Codes with leading zeros have one length. An age or a count may have been typed with one."""
    lengths = cells.str.strip_chars().str.len_chars()
    is_code_like = lengths.n_unique() == 1 or 10 * cells.str.starts_with("0").sum() > len(cells)
    is_whole = cells.str.contains(r"^\s*\d{1,6}\s*$").sum() >= 0.9 * len(cells)
    return is_whole and ((lengths <= 3).all() or not is_code_like)


def _code_role(n_distinct: int, n_cells: int) -> tuple[Role, str]:
    if n_distinct <= min(FEW_LEVELS, n_cells / 10):
        return "category", f"{n_distinct} codes that many rows share"
    return "identifier", "its name says so"


def _text_role(cells: pl.Series, counts: list[int]) -> tuple[Role, str]:
    n_distinct = len(counts)
    n = sum(counts)
    words = words_of(cells.name)
    if not _PERSONAL_NAME.search(words) and (options := find_options(cells)):
        return "multi-select", f"lists of {len(options.levels)} options"
    # The answers to a closed question repeat, however long they are. A few may have been written in.
    is_closed = sum(count for count in counts[:FEW_LEVELS] if count >= GROUP_ROWS) >= 0.8 * n
    if is_closed and (len(words.split()) >= QUESTION_WORDS or "?" in words):
        words = ""  # A question may mention email or feedback without holding any.
    if len(cells) > TEXT_CELLS:  # Sorted first, so that the rows' order cannot change the sample.
        cells = cells.sort().gather(np.random.default_rng(0).choice(len(cells), TEXT_CELLS, replace=False))
    lengths = cells.str.count_matches(r"\p{Han}{1,2}|[\p{Hiragana}\p{Katakana}]+|[^\s\p{Han}]+").to_numpy()
    is_repetitive = n_distinct <= min(MAX_LEVELS, n / 2) or n_distinct == 2 < n
    if _PERSONAL_NAME.search(words) or (_PERSON.search(words) and n_distinct > FEW_LEVELS):
        return "identifier", "its name says so"
    if lengths.mean() < 5:
        n_matching = cells.to_frame().select_seq(_COUNTS_OF_CONTACTS).row(0)
        if kinds := [kind for kind, count in zip(_CONTACTS, n_matching, strict=True) if 2 * count > len(cells)]:
            return "identifier", kinds[0]
    if _CODE_NAME.search(words):
        return _code_role(n_distinct, n)
    if is_closed and counts[1] >= GROUP_ROWS and not _TEXT_NAME.search(words) and "name" not in words:
        return "category", f"{n_distinct:,} different values"
    if lengths.mean() >= (8 if is_repetitive and n_distinct <= FEW_LEVELS else 4):
        return "free text", f"about {lengths.mean():.0f} words a cell"
    if _TEXT_NAME.search(words) and not (is_repetitive and (lengths.max() == 1 or "title" in words)):
        return "free text", "its name says so"
    if is_repetitive:
        return "category", f"{n_distinct} different values"
    if _are_padded_numbers(cells):
        return _number_role(
            cells.str.strip_chars().cast(pl.Float64, strict=False).drop_nulls(), min(n_distinct, cells.n_unique())
        )
    if n_distinct <= n / 10 and sum(counts[:MAX_LEVELS]) >= n / 2 and "name" not in words:
        return "category", f"{n_distinct:,} different values, of which the commonest are used"
    return "identifier", "nearly every value is its own" if n_distinct > n / 2 else "too many values for a category"
