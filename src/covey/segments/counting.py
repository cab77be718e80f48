"""Methods that find their own number of clusters: when one does, and what is said about its result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.methods import find_method
from covey.segments.choice import Choice

COUNT_SETTINGS = ("radius", "threshold", "fraction", "ratio", "distance_threshold")
MOST_CLEAR_NOISE, LEAST_CLEAR_STABILITY = 0.25, 0.75


def with_own_count(method: str, parameters: Mapping[str, Any] | None, has_count: bool) -> dict[str, Any] | None:
    """The parameters with which a method decides the number of clusters, or None if it must be told one.

    `has_count` is whether the user gave a number or a range, which then outranks a radius and the like.
    """
    name, given = find_method(method).count_parameter, dict(parameters or {})
    if name is None or name in given:
        return given
    is_decided = not has_count and any(given.get(setting) is not None for setting in COUNT_SETTINGS)
    return given | {name: None} if is_decided else None


def final_choice(
    usual: Choice, method: str, k: int | None, found: np.ndarray, n_found: int, stabilities: np.ndarray
) -> Choice:
    """What is said once the method has run. `usual` is k-means's choice, and `k` is None if the method made its own.

    `found` are the rows' labels, and `n_found` the clusters that the method saw.
    """
    if k is None:
        return _own_choice(method, found, n_found, stabilities, usual)
    if n_found != k:
        return usual._replace(k=n_found, verdict=f"{usual.verdict} The method {method} filled {n_found} of the {k}.")
    return usual


def _own_choice(method: str, found: np.ndarray, n_found: int, stabilities: np.ndarray, usual: Choice) -> Choice:
    k, noise = len(np.unique(found[found >= 0])), float(np.mean(found < 0))
    if n_found == 0:
        return Choice(1, False, f"The method {method} found no dense group, so all the rows form one segment.", None)
    if find_method(method).count_parameter:
        is_clear = usual.is_clear and k == usual.k
    else:
        is_clear = k > 1 and noise < MOST_CLEAR_NOISE and stabilities[found[found >= 0]].mean() > LEAST_CLEAR_STABILITY
    verdict = f"The method {method} found {n_found:,} segment{'s' * (n_found > 1)} by itself."
    if k < n_found:
        verdict += f" Only the largest {k} are kept."
    if noise >= 0.005:
        verdict += f" About {noise:.0%} of the rows are in none."
    if k > 1 and not is_clear:
        verdict += " They may divide a continuum, and not be natural groups."
    return Choice(k, bool(is_clear), verdict, None)
