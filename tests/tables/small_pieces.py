"""Limits so low that a file of a few hundred rows is read as a large one is."""

from contextlib import contextmanager

import pytest

from covey.core import chunks
from covey.tables.io import blocks, cutting, reading


@contextmanager
def small_pieces(size=4096):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", size)
        patch.setattr(blocks, "BLOCK_BYTES", size)
        patch.setattr(cutting, "WHOLE_BYTES", size)
        patch.setattr(reading, "LARGE_BYTES", size)
        yield
