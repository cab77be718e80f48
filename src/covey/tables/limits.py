"""How much a file may ask for. Each check comes before the work that it guards, and docs/files.md states it."""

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
        raise ValueError(f"it has over {MAX_COLUMNS:,} columns; save a wider matrix as .npy")


def check_grid(n_rows: int, n_columns: int, n_bytes: int) -> None:
    """Refuse a text that would become a table of almost nothing but empty cells."""
    check_width(n_columns)
    if n_rows * n_columns > FREE_CELLS + MAX_CELLS_PER_BYTE * n_bytes:
        raise ValueError(
            f"{n_rows:,} of its records spread over {n_columns:,} columns or more, and leave nearly every cell empty; "
            "give the records the same fields"
        )


def check_unpacked(n_bytes: float, n_packed: int, free_bytes: int, remedy: str) -> None:
    if n_bytes > max(free_bytes, MAX_PACKING * n_packed):
        raise ValueError(f"it unpacks to over {free_bytes >> 20:,} MB and over {MAX_PACKING} times its size; {remedy}")
