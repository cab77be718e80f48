"""How much a file may ask for. Each check comes before the work that it guards, and docs/files.md states it."""

from collections.abc import Iterable, Iterator

MAX_BLANK_LINES = 2_000_000
MAX_COLUMNS = 100_000
MAX_RECORD_BYTES = 64 * 2**20
MAX_JSON_DEPTH = 64
MAX_PACKING = 100
GZIP_FREE_BYTES = 2**30
WORKBOOK_FREE_BYTES = 2**27
FREE_CELLS = 10_000_000
"""A grid of up to this many cells may be as empty as it likes."""
MAX_CELLS_PER_BYTE = 4
MAX_CELLS_PER_FILLED_CELL = 10


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"it has over {MAX_COLUMNS:,} columns or keys; a wider matrix can be a .npy file")


def check_grid(n_rows: int, n_columns: int, n_bytes: int) -> None:
    """Refuse a text that would become a table of almost nothing but empty cells."""
    check_width(n_columns)
    if n_rows * n_columns > FREE_CELLS + MAX_CELLS_PER_BYTE * n_bytes:
        raise ValueError(
            f"{n_rows:,} of its records spread over {n_columns:,} columns or more, and leave nearly every cell empty; "
            "give the records the same fields"
        )


def check_blank_lines(block: bytes, separator: bytes) -> None:
    middle = len(block) // 2
    is_bare = not block[middle : middle + 1000].strip(b" \r\n" + separator)  # This spares most blocks the count.
    if is_bare and block.count(b"\n") > max(MAX_BLANK_LINES, 10 * len(block.translate(None, b" \r\n" + separator))):
        raise ValueError(f"it has over {MAX_BLANK_LINES:,} empty lines in one stretch; delete them")


def checking_lines(stretches: Iterable[bytes]) -> Iterator[bytes]:
    """Pass a text on, and refuse a line that is too long without reading to its end."""
    length = 0
    for data in stretches:
        length = 0 if b"\n" in data or b"\r" in data else length + len(data)
        if length > MAX_RECORD_BYTES:
            raise ValueError(f"it has a line of over {MAX_RECORD_BYTES >> 20} MB")
        yield data


def check_unpacked(n_bytes: float, n_packed: int, free_bytes: int, remedy: str) -> None:
    if n_bytes > max(free_bytes, MAX_PACKING * n_packed):
        raise ValueError(f"it unpacks to over {free_bytes >> 20:,} MB and over {MAX_PACKING} times its size; {remedy}")
