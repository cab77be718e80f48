"""From a text file's bytes to UTF-8, in blocks of whole records. A file in memory is cut as one on disk is."""

import codecs
import re
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from covey.tables.io.formats import Content, bytes_at, opened, size_of
from covey.tables.io.limits import MAX_RECORD_BYTES
from covey.tables.io.marks import is_mark

STEP_BYTES = 2**22
OPENING_BYTES = 2**18
N_SAMPLED = 1000
_MARKS = b'\n,;\t"\r'
_MARK = re.compile(b"[%b]" % _MARKS)
_LINE_BREAK = re.compile(rb"\r*\n|\r")
_HEAD_START = {"Windows-1252": 0.01}
"""A few accents fit several code pages about equally well. The commonest wins such a tie."""
BLOCK_BYTES = 8 * 2**20

RecordFinder = Callable[[bytes, int, bool], tuple[bytes, int]]
"""Takes whole lines, the number of lines above them, and whether they end the file.

Gives the whole records among them, ready to parse, and how many of the given bytes those took.
"""


class TextForm(NamedTuple):
    encoding: str
    has_odd_breaks: bool
    """Whether lines end in CR, or in CR CR LF."""

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("ascii", "utf-8", "utf-8-sig")

    @property
    def is_plain(self) -> bool:
        return self.is_utf8 and not self.has_odd_breaks

    @property
    def notes(self) -> list[str]:
        return [] if self.is_utf8 else [f"Read the text as {self.encoding}; `encoding` chooses another."]


def find_form(content: Content, encoding: str | None) -> TextForm:
    opening = bytes_at(content, 0, OPENING_BYTES)
    encoding = encoding or _detect(_sample(content, opening))
    text = opening.decode(encoding, "replace")
    return TextForm(encoding, text.count("\r") > 1.5 * text.count("\n"))


def _detect(sample: bytes) -> str:
    import chardet

    ranking = chardet.detect_all(sample, ignore_threshold=True, encoding_era=chardet.EncodingEra.MODERN_WEB)
    best = max(ranking, key=lambda guess: guess["confidence"] + _HEAD_START.get(guess["encoding"] or "", 0))
    if best["encoding"] is None:
        raise ValueError("it is not text, and its suffix is not .xlsx, .parquet or .npy")
    return best["encoding"]


def _sample(content: Content, opening: bytes) -> bytes:
    """Distinct cells that are not ASCII, from all of the file. Among a table's digits the detector would miss them."""
    if opening.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return opening
    if 1000 * opening.count(0) > len(opening):  # UTF-16 or no text at all, so its bytes do not divide into cells
        return opening
    rng = np.random.default_rng(0)
    cells: set[bytes] = set()
    with opened(content) as file:
        while data := file.read(STEP_BYTES) + file.readline(STEP_BYTES):
            if not data.isascii():
                places = np.flatnonzero(np.frombuffer(data, np.uint8) > 127)
                chosen = rng.choice(places, min(len(places), N_SAMPLED), replace=False)
                cells.update(_cells_at(data, chosen))
                cells = set(sorted(cells, key=zlib.crc32)[:N_SAMPLED])  # a fair draw, wherever they stood
    return b"\n".join([b"", *sorted(cells, key=zlib.crc32), b""]) if cells else opening


def _cells_at(data: bytes, places: np.ndarray) -> Iterator[bytes]:
    """The cells that hold these bytes. They are whole, so that no character is cut."""
    end = 0
    for place in np.sort(places).tolist():
        if place >= end:
            start = end
            for mark in _MARKS:
                start = max(start, data.rfind(mark, start, place) + 1)
            end = found.start() if (found := _MARK.search(data, place)) else len(data)
            yield data[start:end]


def as_utf8(content: Content, form: TextForm) -> Iterator[bytes]:
    """The text in the plain form, a stretch at a time."""
    decoder = codecs.getincrementaldecoder(form.encoding)()
    n_lines = 0
    held = b""
    with opened(content) as file:
        while True:
            given = file.read(STEP_BYTES)
            try:
                data = held + decoder.decode(given, final=not given).encode()
            except UnicodeDecodeError as error:
                raise wrong_encoding(error, n_lines, form.encoding) from None
            if form.has_odd_breaks:
                end = len(data.rstrip(b"\r")) if given else len(data)  # The next stretch may open with its LF.
                held = data[end:]
                data = _LINE_BREAK.sub(b"\n", data[:end])
            n_lines += data.count(b"\n")
            yield data
            if not given:
                return


def wrong_encoding(error: UnicodeDecodeError, n_lines_above: int, encoding: str) -> ValueError:
    line = n_lines_above + error.object.count(b"\n", 0, error.start) + 1
    return ValueError(f"line {line} is not in {encoding}; give the right `encoding`")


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
            n_lines += int(np.count_nonzero(is_mark(data, b"\n")[:n_bytes]))
            size = usual_size
        elif size < MAX_RECORD_BYTES:
            size = min(2 * size, MAX_RECORD_BYTES)
        else:
            cause = "a quote in it is not closed" if data else "it has no line break"
            raise ValueError(f"the record at line {n_lines + 1} is over {size >> 20} MB long, as {cause}")


def _check_utf8(data: bytes, n_lines_above: int) -> None:
    try:
        if not data.isascii():
            data.decode()
    except UnicodeDecodeError as error:
        raise wrong_encoding(error, n_lines_above, "UTF-8") from None
