"""A header's further rows: units, a survey's questions and items, and the levels of a frame's columns."""

import re

from covey.tables.io.grid import (
    NO_RESULT,
    Body,
    Row,
    cells_at,
    is_figure,
    is_word,
    n_filled,
)

_MEASURES = (
    "[kmµμncdh]?(?:m|g|l|s|mol|pa|w|wh|v|a|hz|j|n|bar|cal)|[kmgt]i?b|t|ha|h|hrs?|min|sec|d|yrs?|ft|in|mi|lbs?|oz|gal"
    "|mph|rpm|psi|pp[mb]|db|°[cfk]?|deg ?[cf]?|k|%|‰|[$€£¥]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|pcs|mmhg|bpm"
    "|(?:second|minute|hour|day|week|month|year|metre|meter|mile|gram|dollar|euro|degree|point|unit|count|item)s?"
    "|percent|ratio|score|index|number|numeric|integer|int|float|double|text|string|date|bool(?:ean)?"
)
_UNIT = re.compile(rf"-+|[(\[].+[)\]]|(?:{_MEASURES})[23²³]?(?:(?:/|·| per | )(?:{_MEASURES})-?[123²³]?)*", re.I)
_QUESTION_CODE = re.compile(r"(?:Q|V|QID)\d[\w.]*", re.I)
_ANSWER_LABELS = {"response", "open-ended response"}
"""Survey tools put these under a question that has one column."""


def may_head(row: Row) -> bool:
    """A title fills one cell, and a line of settings has a colon or a figure."""
    return n_filled(row) > 1 and not row[0].endswith(":") and not any(map(is_figure, row))


def joined_names(names: Row, row: Row, body: Body, is_third: bool = False) -> Row | None:
    """The columns' names if `row` goes on with the header whose names so far are `names`. None if it is data."""
    width = max(len(names), len(row))
    upper = cells_at(names, range(width))
    row = cells_at(row, range(width))
    given = [cell for cell in row if cell]
    if not given or not body.rows:
        return None
    if _holds_import_ids(row) or _holds_import_ids(body.rows[0]) or _is_units(row, body):
        return names
    results = [cell for cell in cells_at(row, body.figures) if cell]
    if 3 * sum(NO_RESULT.fullmatch(cell) is not None for cell in results) >= len(results) > 0:
        return None
    if is_third and all(is_word(cell) and not name for name, cell in zip(upper, row, strict=True) if cell):
        return [name or cell for name, cell in zip(upper, row, strict=True)]  # pandas names its index last

    figures = [(cell, place) for cell, place in zip(cells_at(row, body.figures), body.figures, strict=True) if cell]
    if not all(body.is_foreign(cell, place) for cell, place in figures):
        return None
    answers = [row[place] in levels for place, levels in body.levels.items() if place < width and row[place]]
    n_foreign = len(figures) + answers.count(False)
    if 4 * answers.count(True) > n_foreign:
        return None
    lacks_id = any(
        len(body.column(place)) == len(body.rows) for place in body.figures if cells_at(row, [place]) == [""]
    )
    is_foreign = bool(figures) or n_foreign > 1 or lacks_id
    if is_foreign and (_has_spans(upper, row, body) or {cell.lower() for cell in given} <= _ANSWER_LABELS):
        return _names_with_items(upper, row)
    return names if _describes(upper, row, body, n_foreign) else None


def _holds_import_ids(row: Row) -> bool:
    """Qualtrics ends its header with such a row."""
    return any(row) and all(cell.startswith('{"ImportId"') for cell in row if cell)


def _is_units(row: Row, body: Body) -> bool:
    """Units stand over the figures, and nothing else over the text. Other words, such as ND or <LOD, are data."""
    given = [cell for cell in row if cell]
    cells = [cell for cell in cells_at(row, body.figures) if cell]
    if not cells or any(map(is_figure, cells)):
        return False
    if set("".join(given)) == {"-"}:
        return len(cells) > 1 and not any(cell in body.column(place) for place, cell in enumerate(row) if cell)
    n_units = sum(_UNIT.fullmatch(cell) is not None for cell in cells)
    figures = set(body.figures)
    are_others_units = all(_UNIT.fullmatch(cell) for place, cell in enumerate(row) if cell and place not in figures)
    recurs = any(is_word(cell) and cell in body.column(place) for place, cell in enumerate(row))
    return any(map(is_word, cells)) and 2 * n_units >= len(cells) and are_others_units and not recurs


def _has_spans(upper: Row, row: Row, body: Body) -> bool:
    """Whether a name stands over several columns, once or repeated, and `row` names each of them."""
    first = next((place for place, name in enumerate(upper) if name), len(upper))
    spanned = [place for place in range(first + 1, len(upper)) if upper[place] in ("", upper[place - 1])]
    return any(row[place] for place in spanned) and all(row[place] or not body.column(place) for place in spanned)


def _names_with_items(upper: Row, row: Row) -> Row:
    """Names such as "How much does each matter?: Price". A lower row that names every column needs no help."""
    if (
        all(row[1:])
        and (row[0] or not upper[0])
        and len(set(row)) == len(row)
        and not _ANSWER_LABELS & {cell.lower() for cell in row}
    ):
        return row
    names = []
    group = ""
    for name, item in zip(upper, row, strict=True):
        group = name or group
        if not item or item.lower() in _ANSWER_LABELS:
            names.append(name or (item and group))
        else:
            names.append(f"{group.rstrip('.:')}: {item}" if group not in ("", item) else item)
    return names


def _describes(upper: Row, row: Row, body: Body, n_foreign: int) -> bool:
    """Whether `row` has a label or a question for every name, as survey tools write under their short codes."""
    labels = [cell for name, cell in zip(upper, row, strict=True) if name]
    if len(labels) < len(row) - 1 or not all(labels) or len(set(labels)) < 0.8 * len(labels) or not n_foreign:
        return False
    if any(cell in body.column(place) for place, cell in enumerate(row)):
        return False
    plain = [re.sub(r"[\W_]", "", cell).lower() for cell in (*upper, *row)]
    n_restated = sum(name == cell for name, cell in zip(plain[: len(upper)], plain[len(upper) :], strict=True) if name)
    if n_restated == len(labels) and upper == row:
        return False  # A repeated header is left out with the others.
    n_questions = sum(cell.endswith("?") for cell in labels)
    measured = [cell for cell in cells_at(row, body.figures) if cell]
    are_phrases = (
        len(measured) > 2 and len(set(measured)) == len(measured) and sum(map(len, measured)) > 10 * len(measured)
    )
    are_coded = 2 * sum(_QUESTION_CODE.fullmatch(name) is not None for name in upper) > len(upper)
    return n_restated > 0 or ((n_questions > 0 or are_coded) and n_foreign > 1) or are_phrases
