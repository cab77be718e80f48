"""What every compiled kernel builds on.

`compiler` has the decorators, and `cache` keeps their code between runs. Kernels use `simd`, `machine`, `exponential`
and `random_numbers`. Their callers use `threads` and `deadline`.
"""

import time

IMPORTED_AT = time.time()  # a source file that changed after this may differ from the code that is running
