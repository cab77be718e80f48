"""Bringing the quotes of delimited text to the standard form (RFC 4180), which is the only one that Polars reads right.

Inch marks, spaces round a quoted cell and backslash escapes are rewritten. Quotes that may be read in two ways are
refused. Line breaks stay where they are.
"""

import re
from functools import cached_property

import numpy as np
import polars as pl

from covey.tables.io.headers import Layout, is_figure, is_word
from covey.tables.io.marks import counts_before

_QUOTE_OR_BREAK = re.compile(rb'["\n]')
_ESCAPE = re.compile(rb'\\(["\\])')
_TAB_LOOKAHEAD_BYTES = 2**20
_BYTES_A_QUOTE = 50
_CONVINCING_SEPARATORS = 4


class Quoting:
    """Without a `layout` nothing is refused, which serves for a first look at a file."""

    def __init__(self, separator: str, layout: Layout | None = None, is_padded: bool = False) -> None:
        self.separator = separator.encode()
        self.layout = layout
        self.is_padded = is_padded

    @cached_property
    def _standard_line(self) -> str:
        mark = rf"\x{{{ord(self.separator.decode()):x}}}"
        field = rf'(?:[^"{mark}]*|"(?:[^"]|"")*")'
        return rf"^{field}(?:{mark}{field})*\r?$"

    @cached_property
    def _field_end(self) -> re.Pattern[bytes]:
        return re.compile(rb"%b|\r?\n|\r?\Z" % re.escape(self.separator))

    def _quoted(self, inside: bytes) -> re.Pattern[bytes]:
        """Its second group is the closing quote, which is absent if the text ends first."""
        return re.compile(rb'"(%b)(?:(") *(?=%b)|\Z)' % (inside, self._field_end.pattern), re.DOTALL)

    @cached_property
    def _doubled(self) -> re.Pattern[bytes]:
        return self._quoted(rb'[^"]*+(?:""[^"]*+)*')

    @cached_property
    def _escaped(self) -> re.Pattern[bytes]:
        return self._quoted(rb'[^"\\]*+(?:\\.[^"\\]*+)*')

    def standardise(self, data: bytes, n_lines_above: int, is_last: bool) -> tuple[bytes, int]:
        """See `RecordFinder`."""
        if b'"' not in data or self._has_few_standard_quotes(data):
            return data, len(data)
        lines = pl.Series([data]).cast(pl.String).str.split("\n").explode()
        sizes = lines.str.len_bytes().to_numpy().astype(np.int64) + 1
        quoted = lines.str.contains('"', literal=True).arg_true()
        odd = quoted.filter(~lines.gather(quoted).str.contains(self._standard_line))
        odd_starts = (np.cumsum(sizes) - sizes)[odd.to_numpy()]
        parts = []
        done = 0
        for start in odd_starts.tolist():
            if start < done:
                continue
            parts.append(data[done:start])
            if (found := self._record(data, start, n_lines_above, is_last)) is None:
                return b"".join(parts), start
            record, done = found
            parts.append(record)
        return b"".join([*parts, data[done:]]), len(data)

    def _has_few_standard_quotes(self, data: bytes) -> bool:
        """A quick test: each pair of quotes stands within a line, and between separators or other quotes."""
        codes = np.frombuffer(b"\n" + data + b"\n\n", np.uint8)
        is_quote = codes == ord('"')
        n_quotes = np.count_nonzero(is_quote)
        if len(self.separator) > 1 or n_quotes % 2 or n_quotes > len(data) // _BYTES_A_QUOTE:
            return False
        quotes = np.flatnonzero(is_quote)
        opening, closing = quotes.reshape(-1, 2).T
        edges = list(self.separator + b'"\n')
        after = closing + 1 + ((codes[closing + 1] == ord("\r")) & (codes[closing + 2] == ord("\n")))
        if not (np.isin(codes[opening - 1], edges).all() and np.isin(codes[after], edges).all()):
            return False
        return not np.diff(counts_before(data, b"\n", quotes - 1))[::2].any()

    def _record(self, data: bytes, done: int, n_lines_above: int, is_last: bool) -> tuple[bytes, int] | None:
        """The record that starts at `done`, and its end. None if more text is needed."""
        parts = []
        while (mark := _QUOTE_OR_BREAK.search(data, done)) and mark[0] == b'"':
            earlier, separator, opening = data[done : mark.start()].rpartition(self.separator)
            try:
                found = self._field(data, mark.start() - len(opening), mark.start(), is_last)
            except ValueError as error:
                line = n_lines_above + data.count(b"\n", 0, mark.start()) + 1
                raise ValueError(f"a quote in line {line} {error}") from None
            if found is None:
                return None
            inside, done = found
            parts += [earlier, separator, b'"', inside, b'"']
        end = mark.end() if mark else len(data)
        return b"".join([*parts, data[done:end]]), end

    def _field(self, data: bytes, start: int, quote: int, is_last: bool) -> tuple[bytes, int] | None:
        """A field's text with its quotes doubled, and its end. `quote` is the place of its first."""
        if data[start:quote].strip(b" "):
            return self._literal(data, start)
        doubled = self._doubled.match(data, quote)
        escaped = self._escaped.match(data, quote) if data[data.find(b'"', quote + 1) - 1] == ord("\\") else None
        if escaped and escaped[2] and self._prefers_escapes(escaped, doubled):
            self._check_swallowing(data, escaped)
            return _ESCAPE.sub(rb"\1", escaped[1]).replace(b'"', b'""'), escaped.end()
        if doubled and doubled[2]:
            self._check_swallowing(data, doubled)
            return doubled[1], doubled.end()

        # Programs that write tabs often quote nothing, so there a cell may well open with a quote.
        may_be_text = self.separator == b"\t" and self._is_record(_lines_round(data, quote, quote))
        if (doubled or escaped) and not is_last and not (may_be_text and len(data) - quote > _TAB_LOOKAHEAD_BYTES):
            return None
        inside, end = self._literal(data, start)
        if self.layout is None or may_be_text or data.count(b'"', start, end) % 2 == 0:
            return inside, end
        raise ValueError("is not closed properly; close it, or put quotes round the cell and double those inside it")

    def _literal(self, data: bytes, start: int) -> tuple[bytes, int]:
        end = next(self._field_end.finditer(data, start)).start()
        return data[start:end].replace(b'"', b'""'), end

    def _prefers_escapes(self, escaped: re.Match[bytes], doubled: re.Match[bytes] | None) -> bool:
        """A backslash before a quote may also end a cell, as in the path "C:\\data\\"."""
        if not (doubled and doubled[2]):
            return True
        n_more_lines = escaped[1].count(b"\n") - doubled[1].count(b"\n")
        return n_more_lines < 0 or (
            n_more_lines == 0 and escaped.end() > doubled.end() and not escaped[1].endswith(self.separator)
        )

    def _check_swallowing(self, data: bytes, field: re.Match[bytes]) -> None:
        """Refuse a cell of several lines if those are the table's own records, caught between two stray quotes."""
        inside = field[1]
        if self.layout is None or b"\n" not in inside:
            return
        n_separators = len(self.layout.names) - 1
        edges = self.separator, b"\r", b"\n"
        is_ditto = inside.startswith(edges) and inside.endswith(edges)
        if not (is_ditto or self.separator in inside):
            return
        lines = [line for line in _lines_round(data, *field.span()).split(b"\n") if line.strip()]
        n_records = sum(map(self._is_record, lines))
        if 3 * n_records <= 2 * len(lines):
            return
        # Two lines of text can look like records by chance, in a narrow table or one without numbers.
        n_needed = _CONVINCING_SEPARATORS * (1 if self.layout.figures else 2)
        if is_ditto or self.separator == b"\t" or n_records * n_separators >= n_needed or data.count(b'"') == 2:
            n_lines = inside.count(b"\n")
            raise ValueError(
                f"and another {n_lines:,} line{'s' * (n_lines > 1)} further down enclose what look like records; "
                "remove them, or put quotes round each of the two cells and double the quote inside it"
            )

    def _is_record(self, line: bytes) -> bool:
        """Whether a line by itself has the table's fields, and numbers where the table has them."""
        if self.layout is None:
            return True
        mark = re.escape(self.separator)
        line = re.sub(rb'(?<![^%b])"[^"]*"(?![^%b\r])' % (mark, mark), b"-", line)
        cells = [cell.strip().decode() for cell in line.split(self.separator)]
        is_prose = self.separator + b" " in line and self.separator != b"\t" and not self.is_padded
        if len(cells) != len(self.layout.names) or is_prose:
            return False
        figures = [cells[place] for place in self.layout.figures if place < len(cells) and cells[place] != '"']
        return sum(map(is_figure, figures)) > sum(map(is_word, figures)) if figures else bool(cells[0])


def _lines_round(data: bytes, start: int, end: int) -> bytes:
    line_end = data.find(b"\n", end)
    return data[data.rfind(b"\n", 0, start) + 1 : line_end if line_end >= 0 else len(data)]
