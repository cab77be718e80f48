"""The test of whether a sparse matrix is a graph as it stands. SciPy takes longer for it than a small fit does."""

import numpy as np

from covey.jit.compiler import kernel
from covey.jit.machine import as_index


@kernel
def is_graph(starts: np.ndarray, ends: np.ndarray, weights: np.ndarray, cursors: np.ndarray) -> bool:
    """Whether square CSR arrays are well formed, sorted and symmetric, with finite weights above zero.

    `starts` has one more entry than `cursors`, which is scratch, and `ends` is as long as `weights`.
    """
    n = len(cursors)
    is_sound = starts[0] == 0 and starts[n] == len(ends)
    for v in range(n):
        is_sound &= starts[v] <= starts[v + 1]
        cursors[v] = starts[v]
    if not is_sound:
        return False
    for v in range(n):
        # Earlier rows have matched the entries before the cursor, so the rest must lie on or above the diagonal.
        previous = v - 1
        for at in range(as_index(cursors[v]), as_index(starts[v + 1])):
            if not (previous < ends[at] < n and 0 < weights[at] < np.inf):
                return False
            previous = u = as_index(ends[at])
            mirror = as_index(cursors[u])
            if mirror >= starts[u + 1] or ends[mirror] != v or weights[mirror] != weights[at]:
                return False
            cursors[u] += 1
    return True
