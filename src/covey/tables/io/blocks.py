"""Cutting UTF-8 text into blocks of whole records. A file in memory is cut as one on disk is, so the two agree."""

import codecs
from collections.abc import Callable, Iterator
from typing import NamedTuple

from covey.tables.io.decoding import wrong_encoding
from covey.tables.io.formats import Content, bytes_at, size_of
from covey.tables.io.limits import MAX_RECORD_BYTES

BLOCK_BYTES = 8 * 2**20

RecordFinder = Callable[[bytes, int, bool], tuple[bytes, int]]
"""Takes whole lines, the number of lines above them, and whether they end the file.

Gives the whole records among them, ready to parse, and how many of the given bytes those took.
"""


class Block(NamedTuple):
    content: Content
    start: int
    size: int
    n_lines_above: int
    is_last: bool
    is_verbatim: bool = True
    """Whether its bytes were ready to parse."""

    def read(self) -> bytes:
        return bytes_at(self.content, self.start, self.size)


def text_start(content: Content) -> int:
    return len(codecs.BOM_UTF8) * (bytes_at(content, 0, len(codecs.BOM_UTF8)) == codecs.BOM_UTF8)


def whole_lines(data: bytes, n_lines_above: int, is_last: bool) -> tuple[bytes, int]:
    """The `RecordFinder` for a text in which each line is a record."""
    return data, len(data)


def cut_blocks(
    content: Content, start: int, n_lines: int, find_records: RecordFinder, usual_size: int | None = None
) -> Iterator[tuple[Block, bytes]]:
    """The last block is never short, so that it holds any footnotes together with the rows above them."""
    end = size_of(content)
    size = usual_size = usual_size or BLOCK_BYTES
    while start < end:
        reaches_end = end - start <= min(1.5 * size, MAX_RECORD_BYTES)
        data = bytes_at(content, start, end - start if reaches_end else size)
        if not reaches_end:
            data = data[: data.rfind(b"\n") + 1]
        _check_utf8(data, n_lines)
        records, n_bytes = find_records(data, n_lines, reaches_end)
        if n_bytes:
            yield (
                Block(
                    content, start, n_bytes, n_lines, reaches_end, data.startswith(records) and len(records) == n_bytes
                ),
                records,
            )
            start += n_bytes
            n_lines += data.count(b"\n", 0, n_bytes)
            size = usual_size
        elif size < MAX_RECORD_BYTES:
            size = min(2 * size, MAX_RECORD_BYTES)
        else:
            cause = "a quote in it is not closed" if data else "it has no line break"
            raise ValueError(f"the record at line {n_lines + 1} is over {size >> 20} MB long, as {cause}")


def _check_utf8(data: bytes, n_lines_above: int) -> None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        raise wrong_encoding(error, n_lines_above, "UTF-8") from None
