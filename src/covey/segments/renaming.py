"""Names that the user gives to segments, which a later fit keeps."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from covey.tables.names import listed

if TYPE_CHECKING:
    from covey.segments.segmenter import Segmenter

MAX_NAME_LENGTH = 80


def set_names(model: "Segmenter", names: Mapping[int, str], reserved: str) -> None:
    """`reserved` is the name for rows in no segment."""
    for number, name in names.items():
        if number not in model.names_ or isinstance(number, bool):
            known = listed(list(map(str, model.names_)), "and") if len(model.names_) <= 12 else None
            raise ValueError(f"The model has no segment {number!r}" + (f"; it has {known}." if known else "."))
        if not isinstance(name, str) or not 0 < len(name.strip()) <= MAX_NAME_LENGTH:
            raise ValueError(f"The name for segment {number} must be a text of 1 to {MAX_NAME_LENGTH} characters.")
        if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in name.strip()):
            raise ValueError(f"The name for segment {number} must be one line of plain text.")
    names = {int(number): name.strip() for number, name in names.items()}
    uses = Counter(name.casefold() for name in [reserved, *(model.names_ | names).values()])
    if repeated := [name for name in names.values() if uses[name.casefold()] > 1]:
        raise ValueError(f"The name {repeated[0]!r} is taken; each segment needs one of its own.")
    _apply(model, names, (model.given_names_ or {}) | names)


def keep_names(model: "Segmenter", previous: "Segmenter | None") -> None:
    """After a fit, segments that continue those of `previous` get the names that the user gave there."""
    earlier = {} if previous is None else previous.given_names_ or {}
    given = {number: name for number, name in earlier.items() if number in model.names_}
    taken = {name.casefold() for name in given.values()}
    clashing = {number: f"{name} ({number})" for number, name in model.names_.items() if name.casefold() in taken}
    _apply(model, clashing | given, given)


def _apply(model: "Segmenter", names: Mapping[int, str], given: dict[int, str]) -> None:
    model.segments_ = tuple(each._replace(name=names.get(each.number, each.name)) for each in model.segments_)
    model.given_names_ = given or None
    if model.rollup_ is not None:
        model.rollup_ = renamed(model.rollup_, names)


def renamed(labels: pl.DataFrame, names: Mapping[int, str]) -> pl.DataFrame:
    """A table of labels, whose numbers may be text, with new names for some segments."""
    number = pl.col("cluster").cast(pl.Int64, strict=False)
    new = number.replace_strict(dict(names), default=None, return_dtype=pl.String)
    return labels.with_columns(cluster_name=pl.coalesce(new, pl.col("cluster_name").cast(pl.String)))
