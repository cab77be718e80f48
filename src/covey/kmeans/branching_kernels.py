"""The depth-first search of exact k-means, in a form that can pause and resume."""

from typing import NamedTuple

import numpy as np

from covey.jit.compiler import kernel

_SAME_COST = 1 - 1e-12


class Tree(NamedTuple):
    """The path from the root to the node in hand. Depth i decides the cluster of row i."""

    means: np.ndarray  # (k, d), of the rows decided so far
    masses: np.ndarray  # (k,)
    labels: np.ndarray  # (n,), -1 where no cluster has been tried yet
    costs: np.ndarray  # (n + 1,), of the rows before each depth
    options: np.ndarray  # (n, k), the cost after each untried choice; infinite once tried or ruled out
    bounds: np.ndarray  # (n, k), a lower bound on every solution below each choice
    undo: np.ndarray  # (n, d + 1), the mean and mass that each choice replaced


@kernel
def branch(
    X: np.ndarray,
    weights: np.ndarray,
    optima: np.ndarray,
    best: np.ndarray,
    tree: Tree,
    root: int,
    i: int,
    n_nodes: int,
) -> tuple[int, int]:
    """Search the partitions of `X[root:]` from depth `i`, for one that costs less than `optima[root]`.

    `optima[j]` is the least cost of `X[j:]` for each later j. Improvements go to `optima[root]` and `best`.
    Return the depth reached, which is below `root` once the search is complete, and how many of `n_nodes` are left.
    """
    means, masses, labels, costs, options, bounds, undo = tree
    (n, d), k = X.shape, len(means)
    while i >= root and n_nodes > 0:
        weight, c = weights[i], labels[i]
        if c >= 0:
            for f in range(d):
                means[c, f] = undo[i, f]
            masses[c] = undo[i, d]
        else:
            n_nodes -= 1
            nearest, nearest_mass, n_used = np.inf, 1.0, 0
            while n_used < k and masses[n_used] > 0:
                squared = 0.0
                for f in range(d):
                    squared += (X[i, f] - means[n_used, f]) ** 2
                options[i, n_used] = squared
                if squared < nearest:
                    nearest, nearest_mass = squared, masses[n_used]
                n_used += 1
            for c in range(n_used):
                squared, mass = options[i, c], masses[c] + weight
                share = masses[c] / mass
                options[i, c] = costs[i] + weight * share * squared
                bounds[i, c] = options[i, c] + optima[i + 1]
                if bounds[i, c] < optima[root] and share * share * squared > nearest:
                    # In an optimum this row is nearest its own centre, so the two centres must yet move by the lead.
                    lead = share * np.sqrt(squared) - np.sqrt(nearest)
                    bounds[i, c] += lead * lead * mass * nearest_mass / (mass + nearest_mass)
            for c in range(n_used, k):  # empty clusters are all alike, so only the first is tried
                options[i, c] = costs[i] if c == n_used else np.inf
                bounds[i, c] = costs[i] + optima[i + 1]

        choice, cost, ceiling = -1, np.inf, optima[root] * _SAME_COST
        for c in range(k):
            if options[i, c] < cost and bounds[i, c] < ceiling:
                choice, cost = c, options[i, c]
        labels[i] = choice
        if choice < 0:
            i -= 1
            continue
        options[i, choice], undo[i, d] = np.inf, masses[choice]
        masses[choice] += weight
        pull = weight / masses[choice]
        for f in range(d):
            undo[i, f] = means[choice, f]
            means[choice, f] += pull * (X[i, f] - means[choice, f])
        if i + 1 < n:
            i += 1
            costs[i] = cost
        else:
            optima[root] = cost
            for j in range(root, n):
                best[j] = labels[j]
    return i, n_nodes
