"""JSON Lines, or a JSON array of objects: a column for each key, and for each key of a nested object."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple

import polars as pl

from covey.tables.io import limits
from covey.tables.io.blocks import Block, cut_blocks, text_start, whole_lines
from covey.tables.io.formats import Content, bytes_at, column_names, opened
from covey.tables.io.long_table import Cut, as_pieces
from covey.tables.io.values import as_column, as_text, kinds_of, type_for

Key = tuple[str, ...]
"""The keys that lead to a value."""

_STEP_LENGTH = 2**22
_FIRST_GAP = re.compile(r"\s*\[\s*(?={)")
_GAP = re.compile(r"\s*,\s*(?={)")
_END = re.compile(r"\s*\]\s*")
_EMPTY = re.compile(r"\s*\[\s*\]\s*")
_TOO_DEEP = f"its objects are nested over {limits.MAX_JSON_DEPTH} levels deep"


class _Kinds(NamedTuple):
    """The types of a column's cells, and of the items in its lists."""

    cells: set[type]
    items: set[type]

    def dtype(self) -> Any:
        if list not in self.cells:
            return type_for(self.cells)
        if self.cells == {list} and not self.items & {list, dict}:
            return pl.List(type_for(self.items))
        return pl.Binary  # It holds the JSON, and is not taken for a text to cluster.


def is_array(content: Content) -> bool:
    return bytes_at(content, text_start(content), 1000).lstrip().startswith(b"[")


def as_lines(content: Content) -> Iterator[bytes]:
    """An array as JSON Lines, so that it need not be held whole."""
    read_value = json.JSONDecoder().raw_decode
    n_lines = 0
    text = ""
    gap = _FIRST_GAP
    with io.TextIOWrapper(opened(content), "utf-8-sig") as file:
        while more := file.read(max(_STEP_LENGTH, len(text))):
            text += more
            records = []
            done = 0
            with suppress(json.JSONDecodeError):  # The last record may go on in the next stretch.
                while opening := gap.match(text, done):
                    try:
                        done = read_value(text, opening.end())[1]
                    except RecursionError:
                        raise ValueError(_TOO_DEEP) from None
                    records.append(text[opening.end() : done].replace("\n", " ") + "\n")
                    gap = _GAP
            yield "".join(records).encode()
            n_lines += text.count("\n", 0, done)
            text = text[done:]
            if len(text) > limits.MAX_RECORD_BYTES:
                break
    if not (_END if gap is _GAP else _EMPTY).fullmatch(text):
        line = n_lines + text.count("\n", 0, len(text) - len(text.lstrip(",[ \t\n"))) + 1
        most = f"{limits.MAX_RECORD_BYTES >> 20} MB"
        raise ValueError(f"the item of its array at line {line} is not a whole JSON object of up to {most}")


def cut_json(content: Content, name: str, keeps_rows: bool) -> Cut:
    """One pass that counts and checks the records. The pieces keep their rows, or read them again when asked."""
    kinds: dict[Key, _Kinds] = defaultdict(lambda: _Kinds(set(), set()))
    surveys = []
    n_rows = 0
    for block, data in cut_blocks(content, text_start(content), 0, whole_lines):
        records = _records(block, data)
        columns = {}
        for key, cells, cell_kinds in _columns(records, block.size):
            own = _kinds(cells, cell_kinds)
            kinds[key].cells.update(own.cells)
            kinds[key].items.update(own.items)
            if keeps_rows:
                columns[key] = _as_column(cells, cell_kinds, own.dtype())
        surveys.append((block, len(records), columns))
        n_rows += len(records)
        limits.check_grid(n_rows, len(kinds), block.start + block.size)

    # An object that is null throughout a block is a column there, and its keys are columns elsewhere.
    parents = {key[:depth] for key in kinds for depth in range(1, len(key))}
    types = {key: own.dtype() for key, own in kinds.items() if own.cells or key not in parents}
    names = column_names([".".join(key).encode(errors="replace").decode() for key in types])
    fetches = []
    for block, n_records, columns in surveys:
        if keeps_rows and all(column.dtype in (types.get(key), pl.Null) for key, column in columns.items()):
            fetches.append(partial(_frame, columns, n_records, types, names))
        else:
            fetches.append(partial(_read_again, block, types, names))
    pieces = as_pieces(name, fetches, [n_records * bool(types) for _, n_records, _ in surveys])
    return Cut(pieces, pl.Schema(zip(names, types.values(), strict=True)), [], usual_decimal=".")


def _records(block: Block, data: bytes) -> list[dict[str, Any]]:
    lines = data.decode().split("\n")
    filled = [place for place, line in enumerate(lines) if line and not line.isspace()]
    try:  # One call for all lines takes half the time of a call for each.
        records = json.loads("[" + ",\n".join([lines[place] for place in filled]) + "]")
    except json.JSONDecodeError as error:
        _check_lines(lines, filled, block)
        raise _invalid(error.lineno, error) from None
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if len(records) != len(filled):
        _check_lines(lines, filled, block)
    if set(map(type, records)) - {dict}:
        odd = next(place for place, record in enumerate(records) if type(record) is not dict)
        raise ValueError(f"line {block.n_lines_above + filled[odd] + 1} is not a JSON object")
    return records


def _check_lines(lines: list[str], filled: list[int], block: Block) -> None:
    """Name the first line that is not valid by itself."""
    for place in filled:
        try:
            json.loads(lines[place])
        except json.JSONDecodeError as error:
            raise _invalid(block.n_lines_above + place + 1, error) from None


def _invalid(line: int, error: json.JSONDecodeError) -> ValueError:
    return ValueError(f"line {line} is not valid JSON ({error.msg})")


def _columns(records: list[dict[str, Any]], n_bytes: int) -> Iterator[tuple[Key, list[Any], set[type]]]:
    """Each column's cells, and their types."""
    n_columns = 0

    def spread(objects: list[dict[str, Any]], above: Key) -> Iterator[tuple[Key, list[Any], set[type]]]:
        nonlocal n_columns
        if len(above) >= limits.MAX_JSON_DEPTH:
            raise ValueError(_TOO_DEEP)
        keys = dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, objects))))
        n_columns += len(keys)
        limits.check_grid(len(objects), n_columns, n_bytes)
        for key in keys:
            cells = list(map(dict.get, objects, repeat(key)))
            if dict not in (kinds := kinds_of(cells)):
                yield (*above, key), cells, kinds
                continue
            if len(kinds) > 1:
                yield (*above, key), [None if type(cell) is dict else cell for cell in cells], kinds - {dict}
            nothing: dict[str, Any] = {}
            yield from spread([cell if type(cell) is dict else nothing for cell in cells], (*above, key))

    return spread(records, ())


def _kinds(cells: list[Any], kinds: set[type]) -> _Kinds:
    if kinds == {list}:
        items = _items(cells)
        return _Kinds(kinds, _kinds(items, kinds_of(items)).cells)
    # Whole numbers beyond 64 bits count as text, which keeps their digits.
    is_long = kinds == {int} and max(map(abs, filter(None, cells)), default=0) >= 2**63
    return _Kinds(kinds | {str} if is_long else kinds, set())


def _items(lists: list[Any]) -> list[Any]:
    return list(chain.from_iterable(filter(None, lists)))


def _as_column(cells: list[Any], kinds: set[type], dtype: Any) -> pl.Series:
    if dtype == pl.Binary:
        return pl.Series(
            [cell if cell is None else as_text(cell).encode(errors="replace") for cell in cells], dtype=dtype
        )
    if dtype != pl.List:
        return as_column(cells, kinds, dtype)
    # Polars is slow to take a list of lists, and quick to cut one long column into them.
    flat = _items(cells)
    items = as_column(flat, kinds_of(flat) if dtype.inner == pl.String else set(), dtype.inner)
    lengths = pl.Series([cell if cell is None else len(cell) for cell in cells], dtype=pl.Int64)
    owners = pl.int_range(len(cells), eager=True).repeat_by(lengths.fill_null(0)).explode().drop_nulls()
    lists = pl.DataFrame({"row": owners, "item": items}).group_by("row", maintain_order=True).agg("item")["item"]
    choices = pl.concat([pl.Series("item", [[]], dtype), lists.cast(dtype)])
    return choices.gather((lengths > 0).cum_sum() * (lengths > 0))


def _frame(columns: dict[Key, pl.Series], n_rows: int, types: dict[Key, Any], names: list[str]) -> pl.DataFrame:
    nothing = pl.Series(dtype=pl.Null).clear(n_rows)
    typed = (columns.get(key, nothing).cast(dtype) for key, dtype in types.items())
    return pl.DataFrame(dict(zip(names, typed, strict=True)))


def _read_again(block: Block, types: dict[Key, Any], names: list[str]) -> pl.DataFrame:
    records = _records(block, block.read())
    found = _columns(records, block.size)
    columns = {key: _as_column(cells, kinds, types[key]) for key, cells, kinds in found if key in types}
    return _frame(columns, len(records), types, names)
