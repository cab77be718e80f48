"""Compiled loops over ranges of rows. They check nothing: callers validate first."""

import time

IMPORTED_AT = time.time()  # a source file that changed after this may differ from the code that is running
