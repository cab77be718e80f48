import signal

import pytest


@pytest.fixture
def ctrl_c():
    """A job in a shell's background starts with Ctrl-C ignored, and a test of it would then never end."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)
