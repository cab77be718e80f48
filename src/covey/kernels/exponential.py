"""The exponential of a float32 vector."""

import math
from typing import Any

import numpy as np

from covey.kernels.compiler import inlined
from covey.kernels.simd import convert, fma, maximum, minimum, reinterpret, rint

_LOG2_E, _LN_2 = math.log2(math.e), math.log(2)
_LIMIT = 40.0  # the square of exp(-40) is still a normal float32, and slow subnormal numbers never arise


@inlined
def exp(values: Any) -> Any:
    """Lane by lane, to a relative error of 1e-5. Arguments are held within [-40, 40]."""
    values = minimum(maximum(values, -_LIMIT), _LIMIT)
    octaves = rint(values * _LOG2_E)
    rest = fma(octaves, -_LN_2, values)
    series = fma(fma(fma(fma(fma(rest, 1 / 120, 1 / 24), rest, 1 / 6), rest, 0.5), rest, 1.0), rest, 1.0)
    return series * reinterpret(convert(fma(octaves, 2.0**23, 127 * 2.0**23), np.int32), np.float32)
