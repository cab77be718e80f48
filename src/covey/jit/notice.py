"""The line that tells a user why a first run is slow. It needs no Numba, so the commands can set it up at once."""

import functools
import sys
from typing import Literal

where: Literal["terminal", "anywhere", "nowhere"] = "terminal"
"""The library keeps out of a program's logs. The commands write to them too, unless they are quiet."""


@functools.cache
def announce_compiling() -> None:
    if sys.stderr is not None and (where == "anywhere" or (where == "terminal" and sys.stderr.isatty())):
        print("covey: compiling for this processor. It takes a few seconds, once.", file=sys.stderr, flush=True)
