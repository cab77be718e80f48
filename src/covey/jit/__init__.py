"""What every compiled kernel builds on: the compiler and its cache, SIMD, threads and random numbers."""

import time

IMPORTED_AT = time.time()  # a source file that changed after this may differ from the code that is running
