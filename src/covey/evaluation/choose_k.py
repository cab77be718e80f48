"""The public `choose_k`, which checks its arguments for `choosing.choose`."""

from typing import Any

from sklearn.base import BaseEstimator

from covey.core import validation as check
from covey.core.messages import progress_bar
from covey.evaluation.choosing import MAX_K, KChoice, choose


def check_k_range(k_range: Any) -> list[int] | None:
    """The values of k to try, ascending."""
    if k_range is None:
        return None
    if isinstance(k_range, str) or not hasattr(k_range, "__len__") or not len(k_range):
        raise ValueError(f"k_range must be a pair (least, most), a range or a list of integers, got {k_range!r}.")
    ks = [check.check_integer("Each k in k_range", k, 1, MAX_K) for k in k_range]
    if len(ks) != 2 or isinstance(k_range, range):
        return sorted(set(ks))
    if ks[0] > ks[1]:
        raise ValueError(f"k_range must be (least, most), got {k_range!r}.")
    return list(range(ks[0], ks[1] + 1))


def choose_k(
    X: Any,
    k_range: Any = None,
    *,
    sample_weight: Any = None,
    metric: str = "euclidean",
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> KChoice:
    """Find how many k-means clusters the rows have, or that they have no clear ones.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        Numbers, taken as they are. Large inputs are judged on a sample of 5,000 to 20,000 rows.
    k_range : (least, most), range, list of int or None, default=None
        The values of k to rank; a pair includes both ends. None tries up to 20, and up to 200 if a quick fine
        clustering shows signs of more. The answer is 1 when there are no clear clusters, whatever the range.
    sample_weight : array-like of shape (n_samples,), default=None
        Only their ratios count: a heavy row moves the centres, but is one row's worth of evidence for a cluster.
    metric : "euclidean" or "cosine", default="euclidean"
    random_state : int, Generator, RandomState or None, default=0
    n_jobs : int or None, default=None
        Threads. None means every usable core.
    verbose : int, default=0
        Show a progress bar on standard error.

    Returns
    -------
    KChoice
        With `k`, `clear`, `best_cut`, the ranked `candidates` and each k's centres.

    Examples
    --------
    >>> import covey
    >>> from sklearn.datasets import make_blobs
    >>> covey.choose_k(make_blobs(500, n_features=5, centers=4, random_state=0)[0]).k
    4
    """
    X = check.check_rows(BaseEstimator(), X, reset=True)
    weights = check.check_weights(sample_weight, X.shape[0])
    ks = check_k_range(k_range)
    cosine = check.check_choice("metric", metric, ("euclidean", "cosine")) == "cosine"
    with progress_bar("Choosing k", bool(verbose)) as progress:
        return choose(X, weights, check.random_generator(random_state), check.check_jobs(n_jobs), ks, cosine, progress)
