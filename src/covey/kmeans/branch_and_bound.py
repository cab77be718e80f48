"""Optimal k-means by repetitive branch and bound (Brusco, 2006).

The last row is clustered optimally, then the last two, and so on. A partition of some first rows, with the known
optimum of the rest, bounds the cost of every partition that extends it.
"""

import numpy as np

from covey.centres.means import label_means
from covey.kmeans.branching_kernels import Tree, branch
from covey.search.budget import Budget

_BATCH_WORK = 30_000_000
_ROOT_WORK = 60_000


def _cost(X: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int) -> float:
    return float(weights @ np.square(X - label_means(X, weights, labels, k)[labels]).sum(axis=1))


def _spread_order(X: np.ndarray, weights: np.ndarray, budget: Budget) -> np.ndarray:
    """Each row is the farthest from those before it, so that wrong choices cost much and are cut off early."""
    order: list[int] = []
    distances = np.square(X - X.mean(axis=0)).sum(axis=1)
    while len(order) < len(X) and not budget.exhausted:
        order.append(int((weights * distances).argmax()))
        squared = np.square(X - X[order[-1]]).sum(axis=1)
        distances = np.minimum(distances, squared) if len(order) > 1 else squared
        distances[order[-1]] = -1
        budget.spend(3 * X.size)
    return np.array(order)


def optimal_labels(
    X: np.ndarray, weights: np.ndarray, k: int, guess: np.ndarray, budget: Budget
) -> tuple[np.ndarray, bool]:
    """Improve on the labels `guess` of more than k distinct rows. Return the best found, and whether it is optimal."""
    order = _spread_order(X, weights, budget)
    if len(order) < len(X):
        return guess, False
    X, weights, guess, (n, d) = X[order], weights[order], guess[order].astype(np.intp), X.shape
    options, bounds = np.empty((2, n, k))
    tree = Tree(np.zeros((k, d)), np.zeros(k), np.full(n, -1), np.zeros(n + 1), options, bounds, np.empty((n, d + 1)))
    optima, best = np.zeros(n + 1), np.zeros(n, np.intp)
    best[-k:] = range(k)
    node_work = 20 + k * (6 + 0.6 * d) + d
    batch = int(_BATCH_WORK / node_work) + 1
    for root in range(n - k - 1, -1, -1):
        rest = X[root + 1 :], weights[root + 1 :], best[root + 1 :], k
        best[root] = np.square(label_means(*rest) - X[root]).sum(axis=1).argmin()
        extended, guessed = (_cost(X[root:], weights[root:], labels[root:], k) for labels in (best, guess))
        if guessed < extended:
            best[root:] = guess[root:]
        optima[root], tree.costs[root], depth = min(extended, guessed), 0, root
        budget.spend(_ROOT_WORK + (n - root) * (10 * d + 6 * k))
        while depth >= root:
            if budget.exhausted:
                return (guess if root else best)[order.argsort()], False
            depth, n_left = branch(X, weights, optima, best, tree, root, depth, batch)
            budget.spend((batch - n_left) * node_work)
    return best[order.argsort()], True
