"""Finding where a table's data begins among a file's first rows, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from covey.tables.cells.numbers import MISSING_WORDS
from covey.tables.io.formats import ROW_ID, Caution, NoRowsError

MAX_FIGURE_LENGTH = 100
_FIGURE = re.compile(r"\W{0,3}\d(?:[\d\W]|[eET](?=[-+\d]))*Z?")
AMOUNT = re.compile(r"[^\w<>]{0,3}\d+(?:[.,'\s]\d{2,3}(?=\D))*(?:[.,'\s]\d*)?(?:[eE][-+]?\d+)?\s?[^\w+%]{0,2}")
_DIGIT = re.compile(r"\d")
YEAR = re.compile(r"(?:19|20)\d\d")
NO_RESULT = re.compile(
    r"[<>≤≥].*|n\W?[dmrt]\W?|b[dq]l|b?l?lo[dq]|tb[acd]|trace|pending|refused|absent|(?:not|below|above) .*", re.I
)
"""What stands in a column of figures where a row has none."""
Row = list[str]
HEAD_ROWS = 100
MAX_ROWS_ABOVE = 30
MAX_HEADER_ROWS = 4
_PERIOD = re.compile(r"(?:19|20)\d\d\.?(?:0[1-9]|1[012])(?:[0-3]\d)?")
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


def is_figure(cell: str) -> bool:
    return len(cell) <= MAX_FIGURE_LENGTH and _FIGURE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not is_figure(cell) and cell.lower() not in MISSING_WORDS and cell.lower().lstrip("+-") != "inf"


def is_comment(row: Row) -> bool:
    return row[0].startswith(("# ", "```")) and not any(row[1:]) and not row[0].startswith("# of")


def may_name_columns(row: Sequence[str], figures: list[int]) -> bool:
    """Whether a row among the data looks like the header of another table."""
    given = [cell for cell in row if cell]
    is_over_figures = any(cells_at(list(row), figures))
    are_names = all(is_word(cell) and not NO_RESULT.fullmatch(cell) for cell in given)
    return len(set(given)) == len(given) > 1 and is_over_figures and are_names


def cells_at(row: Row, columns: Sequence[int]) -> Row:
    return [row[column] if column < len(row) else "" for column in columns]


def n_filled(row: Row) -> int:
    return sum(map(bool, row))


def _kind(figure: str) -> str:
    """Amounts, shares and the rest, such as dates and ranges."""
    return "amount" if AMOUNT.fullmatch(figure) else "share" if figure.endswith("%") else "other"


class Body:
    """Rows of data, against which a row above them is judged."""

    def __init__(self, rows: list[Row], figures: list[int]) -> None:
        self.rows = rows
        self.figures = figures

    def column(self, place: int) -> Row:
        return [row[place] for row in self.rows if place < len(row) and row[place]]

    @cached_property
    def levels(self) -> dict[int, set[str]]:
        """The answers in each column of text that has a few, often repeated."""
        texts = set(range(max(map(len, self.rows), default=0))) - set(self.figures)
        columns = {place: self.column(place) for place in sorted(texts)}
        return {place: set(cells) for place, cells in columns.items() if 2 <= len(set(cells)) <= len(cells) / 3}

    def could_hold(self, row: Row) -> bool:
        """Whether each of a row's cells also stands in some other row, as tick boxes repeat their column's name."""
        others = [other for other in self.rows if other != row]
        return all(any(cells_at(other, [place]) == [cell] for other in others) for place, cell in enumerate(row))

    def is_foreign(self, cell: str, place: int) -> bool:
        """Whether a cell is of another kind than the figures under it."""
        if not is_figure(cell):
            return is_word(cell)
        under = self.column(place)
        if YEAR.fullmatch(cell):
            return 2 * sum(YEAR.fullmatch(other) is not None for other in under) < len(under)
        return not any(_kind(other) == _kind(cell) for other in under)

    def has_foreign_label(self, row: Row) -> bool:
        """Whether a text in the row lacks the digits that all its column's codes have."""
        texts = (place for place, cell in enumerate(row) if is_word(cell) and not _DIGIT.search(cell))
        return any(len(under := self.column(place)) > 2 and all(map(_DIGIT.search, under)) for place in texts)


class Layout(NamedTuple):
    names: list[str]
    """The header's cells; empty for a column that has no name."""
    first_row: int
    header_rows: list[Row]
    """Those that no row of data can equal, so that a repeat is known for one."""
    figures: list[int]
    """The places of the columns that mostly hold numbers or dates."""
    n_index_columns: int
    """How many columns at the left are a frame's index."""
    unit: str
    """What messages count in: "line" or "row"."""
    notes: list[str]


def find_layout(head: list[Row], lines: Sequence[int], header: bool | None, unit: str) -> Layout:
    """`lines` number the rows of `head` for messages, which call each a `unit`."""
    rows = [[cell.strip() for cell in row] for row in head]
    filled = [index for index, row in enumerate(rows) if any(row) and not is_comment(row)]
    if not filled:
        raise NoRowsError("the table has no rows")
    lower = [rows[index] for index in filled[len(filled) // 2 :]]
    figures = _figure_columns(lower)

    def body_under(top: int) -> Body:
        return Body([rows[index] for index in filled if index > top], figures)

    def notes_above(top: int) -> list[str]:
        note = f"Left out what stands above the table, which begins in {unit} {lines[top]}."
        return [Caution(note)] * any(map(any, rows[:top]))

    short = None if header is False else _short_header(head, rows, filled, figures)
    if short is not None:
        rows[short] = ["", *rows[short]]
    top = _top_row(rows, filled, figures, lower) if short is None else short
    while top - 1 in filled and may_head(rows[top - 1]) and joined_names(rows[top - 1], rows[top], body_under(top)):
        top -= 1
    body = body_under(top)
    is_guessed = header is None and short is None
    if not (_is_header(rows[top], body) if is_guessed else header is not False):
        note = "The first row is data, not a header; `header=True` says otherwise."
        notes = [Caution(note) if _is_doubtful(rows[top], body) else note] * is_guessed
        while top and _is_sparse_data(rows[top - 1], rows[top], figures) and (any(rows[top - 1]) or len(rows[top]) > 1):
            top -= 1
        width = Counter(map(len, lower)).most_common(1)[0][0]
        return Layout([""] * width, top, [], figures, 0, unit, notes_above(top) + notes)

    names = rows[top]
    end = top + 1
    while end + 1 < len(rows) and end - top < MAX_HEADER_ROWS:
        if (joined := joined_names(names, rows[end], body_under(end), is_third=end - top > 1)) is None:
            break
        names = joined
        end += 1

    notes = notes_above(top)
    if end - top > 1:
        notes.append(Caution(f"Read {unit}s {lines[top]} to {lines[end - 1]} as the header, and not as data."))
    elif is_guessed and figures and all(map(is_figure, cells_at(names, figures[-2:]))):
        note = f"Read {unit} {lines[top]} as the header, though it holds figures; `header=False` says otherwise."
        notes.append(Caution(note))
    if short is not None:
        notes.append(Caution("The header is one field short, so the first column is read as the rows' names."))
    body = body_under(end - 1)
    names, n_index_columns = _named_index(names, body)
    header_rows = [row for row in rows[top:end] if not body.could_hold(row)]
    return Layout(names, end, header_rows, figures, n_index_columns, unit, notes)


def _figure_columns(rows: list[Row]) -> list[int]:
    """Columns that mostly hold numbers or dates. A word in one of them marks a header."""
    lead = Counter[int]()
    for row in rows[-20:]:
        for column, cell in enumerate(row):
            lead[column] += 1 if is_figure(cell) else -2 * is_word(cell)
    return [column for column, count in lead.items() if count > 0]


def _short_header(head: list[Row], rows: list[Row], filled: list[int], figures: list[int]) -> int | None:
    """The place of a header that has no field for the rows' names, as R writes it."""
    width = len(rows[filled[-1]])
    top = next((index for index in reversed(filled) if len(rows[index]) != width), None)
    if top is None or top > MAX_ROWS_ABOVE or len(rows[top]) != width - 1 or top + 1 not in filled:
        return None
    header = rows[top]
    under = [rows[index] for index in filled if index > top]
    names = [row[0] for row in under]
    has_names = all(names) and len(set(names)) == len(names) and any(row[-1] for row in under)
    is_first = all(len(rows[index]) < len(header) for index in filled if index < top)
    if not (has_names and is_first and all(header)) or any(map(is_word, cells_at(under[0], figures))):
        return None
    # One field over two may be a title, or the name of one column with decimal commas.
    are_counted = names == [str(number + 1) for number in range(len(names))]
    if len(header) == 1 and not (are_counted or figures == [1]):
        return None
    measures = [place for place in figures if place]
    is_titled = not figures and not are_counted and any(cell.startswith(" ") for cell in head[top])
    return top if not is_titled and _is_header(["", *header], Body(under, measures)) else None


def _after_summary(rows: list[Row], filled: list[int], figures: list[int], usual: int) -> int:
    """How many of the filled rows are a few totals or a small table, above the header of the main one."""
    for count, index in enumerate(filled[: min(MAX_ROWS_ABOVE, len(filled) // 2)]):
        row = rows[index]
        above = rows[filled[count - 1]] if count else []
        stands_apart = index - 1 not in filled or (count == 1 and "total" in above[0].lower())
        is_new = n_filled(row) >= usual and row not in rows[:index] and all(cells_at(row, figures))
        if any(map(is_figure, above[1:])) and stands_apart and is_new and may_name_columns(row, figures):
            return count
    return 0


def _top_row(rows: list[Row], filled: list[int], figures: list[int], lower: list[Row]) -> int:
    """The header, or the first row of data if there is none. Titles are narrower, or stand apart."""
    usual = sorted(map(n_filled, lower))[len(lower) // 2]
    filled = filled[_after_summary(rows, filled, figures, usual) :]
    best = filled[0]
    best_rank = (0, False)
    for index in filled[:MAX_ROWS_ABOVE]:
        row = rows[index]
        cells = cells_at(row, figures)
        is_wide = 2 * n_filled(row) > usual and not row[0].endswith(":")
        n_figures = sum(map(is_figure, cells))
        is_data = n_figures > sum(map(is_word, cells)) and (is_wide or 2 * n_figures > len(figures))
        # A record may lack every figure, but a header does not call its columns n/a.
        is_data |= (
            best < index
            and is_wide
            and any(cells)
            and all(not is_word(cell) or NO_RESULT.fullmatch(cell) for cell in cells)
        )
        if is_data and not row[0].endswith(":"):
            has_header = best < index and 2 * n_filled(rows[best]) > usual
            return best if has_header else index
        is_joined = index + 1 == len(rows) or any(rows[index + 1]) or len(rows[index + 1]) == len(row) > usual / 2 + 1
        n_names = n_filled(row) if len(set(row) - {""}) > 1 else 1  # A merged title repeats one text.
        rank = (n_names + (row[0] == "" and all(row[1:])), is_joined)
        if rank > best_rank and not row[0].endswith(":"):
            best = index
            best_rank = rank
        if not figures and is_wide and is_joined and rank[0] >= usual:
            break
    return best


def _is_header(row: Row, body: Body) -> bool:
    if not body.rows:
        return not any(map(is_figure, row))
    cells = cells_at(row, body.figures)
    if not cells or (body.figures == [0] and not row[0]):  # Only text is named, perhaps beside a frame's index.
        n_repeated = sum(cell in body.column(place) for place, cell in enumerate(row))
        n_answers = sum(cell in body.levels.get(place, ()) for place, cell in enumerate(row))
        if n_answers > 1 or any(re.search(r"\w@\w", cell) for cell in row):
            return False
        return 2 * n_repeated <= len(row) - len(cells) or row in body.rows
    n_words = sum(map(is_word, cells))
    if n_words and (2 * n_words >= len(cells) or is_word(cells[0])):
        return True
    # Figures can be names too: months, age bands, years, wavelengths, or the 0, 1, 2 that pandas writes.
    foreign = [cell for place, cell in zip(body.figures, cells, strict=True) if body.is_foreign(cell, place)]
    is_one_year = len(foreign) == 1 and YEAR.fullmatch(foreign[0]) and not body.has_foreign_label(row)
    if 2 * len(foreign) > len(cells) and len(set(foreign)) == len(foreign) and not is_one_year:
        return True
    return _is_series_of_names(row, body, is_backed=bool(foreign) or body.has_foreign_label(row))


def _is_series(cells: Row) -> bool:
    """Whether numbers go on by equal steps, or are months or days in order."""
    if len(cells) > 1 and all(map(_PERIOD.fullmatch, cells)):
        return cells == sorted(set(cells))
    try:
        steps = [float(after) - float(before) for before, after in pairwise(cells)]
    except ValueError:
        return False
    return bool(steps) and steps[0] != 0 and all(abs(step / steps[0] - 1) < 0.02 for step in steps)


def _rises(cells: Row) -> bool:
    try:
        return len(cells) > 1 and all(float(before) < float(after) for before, after in pairwise(cells))
    except ValueError:
        return False


def _is_series_of_names(row: Row, body: Body, is_backed: bool) -> bool:
    """The longer a series, the less else need set it apart from the rows under it."""
    places = [place for place in body.figures if re.fullmatch(r"-?[\d.]+", cells_at(row, [place])[0])]
    names = cells_at(row, places)
    if not (_is_series(names) or _rises(names)):
        return False
    under = [cells_at(other, places) for other in body.rows[:20]]
    if len(names) > 2 and 4 * sum(map(_is_series, under)) > len(under):
        return False
    cells = [cell for other in under for cell in other if cell]
    is_alone_whole = all(map(str.isdecimal, names)) and 10 * sum(map(str.isdecimal, cells)) < len(cells)
    is_alone_dated = all(map(_PERIOD.fullmatch, names)) and not any(map(_PERIOD.fullmatch, cells))
    if len(names) == 2:
        is_open_ended = names[0] in ("0", "1") and row[-1].endswith("+")
        return is_alone_dated or is_open_ended or (names == ["0", "1"] and is_alone_whole)
    if not _is_series(names):
        return body.has_foreign_label(row)
    return is_backed or is_alone_whole or is_alone_dated or len(names) >= 6


def _is_doubtful(row: Row, body: Body) -> bool:
    """Whether a first row that is taken for data has some look of a header."""
    cells = cells_at(row, body.figures)
    is_odd = any(body.is_foreign(cell, place) for place, cell in zip(body.figures, cells, strict=True))
    is_in_order = _is_series(cells) or (is_word(row[0]) and _rises(cells))
    return not body.figures or is_odd or body.has_foreign_label(row) or (len(cells) > 2 and is_in_order)


def _is_sparse_data(row: Row, following: Row, figures: list[int]) -> bool:
    return len(row) == len(following) and not is_comment(row) and not any(map(is_word, cells_at(row, figures)))


def _named_index(names: Row, body: Body) -> tuple[Row, int]:
    """Frames write their index first, with no name. Returns names in which row numbers have one, and its width."""
    names = list(names)
    for place, name in enumerate(names):
        cells = body.column(place)
        is_unnamed = not name or (name.startswith("Unnamed: 0") and len(names) > 1)
        if not (is_unnamed and cells and any(names[place + 1 :])):
            return names, place
        n_whole = sum(re.fullmatch(r"-?\d+", cell) is not None for cell in cells)
        if 2 * n_whole > len(cells):
            names[place] = name or ROW_ID
        elif place in body.figures and all(map(AMOUNT.fullmatch, cells)):
            return names, place  # Fractions are measurements.
    return names, 0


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
    # Under a question with one column, survey tools put nothing or "Response".
    alone = [
        cell
        for name, after, cell in zip(upper, [*upper[1:], "."], row, strict=True)
        if name and after not in ("", name)
    ]
    is_foreign = bool(figures) or (
        (n_foreign > 1 or lacks_id) and not row[0] and {cell.lower() for cell in alone} <= {"", *_ANSWER_LABELS}
    )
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
