"""Reading a linkage matrix from the top down."""

import numpy as np

from covey.jit.compiler import kernel


@kernel
def pass_down(children: np.ndarray, labels: np.ndarray) -> None:
    """Give each node's label, unless it is -1, to all nodes below it."""
    n = len(children) + 1
    for merge in range(n - 2, -1, -1):
        if labels[n + merge] >= 0:
            labels[children[merge, 0]] = labels[children[merge, 1]] = labels[n + merge]
