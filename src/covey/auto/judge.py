"""The judge: a small network that scores candidates from their measures and from how they agree with each other.

It learns from generated data alone, in `benchmarks/quality/train.py`.
"""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from covey.auto.measures import Measures, agreements

WEIGHTS = files("covey.auto") / "judge.npz"
_MAX_SCORE = 5.0  # standard deviations, so that no odd measure decides alone
_LIKENESS = 8.0


class Outputs(NamedTuple):
    """Logits. All but the last have one for each candidate."""

    first_merits: Any
    merits: Any
    accuracies: Any
    has_groups: Any


class Judgement(NamedTuple):
    merits: np.ndarray
    """The best candidate has the most. A difference is about a logarithm of odds."""
    accuracies: np.ndarray
    """Each one's expected adjusted Rand index with the true groups."""
    has_groups: float
    """The probability that there are any."""


def network(
    weights: Mapping[str, Any], x: Any, rand: Any, refinement: Any, absent: Any, normalise: Callable
) -> Outputs:
    """Each candidate is scored alone, and then again beside those that scored well and those that are like it.

    It runs on NumPy's arrays and, in training, on PyTorch's. `absent` is 0 for the candidates that the others are
    compared with, and very negative for the rest. `normalise` is the softmax over the last axis.
    """

    def layer(name: str, inputs: Any) -> Any:
        return inputs @ weights[name] + weights[f"{name} bias"]

    own = layer("second", layer("first", x).clip(min=0)).clip(min=0)
    first_merits = layer("first merit", own)
    shares = normalise(first_merits.mT + absent)
    even = normalise(absent)
    context = shares @ own
    joined = own @ weights["own"] + layer("context", context)
    joined = joined + normalise(first_merits.mT + absent + _LIKENESS * rand) @ own @ weights["alike"]
    for place, matrix in enumerate([rand, rand.clip(min=0) ** 6, refinement, refinement.mT]):
        joined = joined + (matrix @ shares.mT) * weights["favoured"][place] + (matrix @ even.mT) * weights["all"][place]
    last = layer("third", joined.clip(min=0)).clip(min=0)
    has_groups = layer("groups", layer("overview", shares @ last).clip(min=0))
    merits = first_merits + layer("merit", last)
    return Outputs(first_merits[..., 0], merits[..., 0], layer("accuracy", last)[..., 0], has_groups[..., 0, 0])


def standard_scores(measures: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    return np.nan_to_num((measures - means) / deviations).clip(-_MAX_SCORE, _MAX_SCORE)


@cache
def _weights() -> dict[str, np.ndarray]:
    with WEIGHTS.open("rb") as file:
        return dict(np.load(file))


def judge(labellings: list[np.ndarray], measures: list[Measures], n_free: int) -> Judgement:
    """Each candidate is compared with the first `n_free` alone, so the later ones never change another's score."""
    weights = _weights()
    table = np.array([[each[name] for name in weights["names"].tolist()] for each in measures])
    x = standard_scores(table, weights["means"], weights["deviations"])
    rand, refinement = agreements(labellings)
    absent = np.where(np.arange(len(x)) < n_free, 0, -1e4)[None]
    members = [
        {name: each[member] for name, each in weights.items() if each.ndim > 1} for member in range(len(weights["own"]))
    ]
    outputs = [network(each, x, rand, refinement, absent, lambda z: softmax(z, axis=-1)) for each in members]
    _, merits, accuracies, has_groups = (np.mean(each, axis=0) for each in zip(*outputs, strict=True))
    # Where the network wavers, the answer that lies between its favourites risks least.
    consensus = rand[:, :n_free] @ softmax(merits[:n_free])
    merits = 0.45 * (merits + 2 * accuracies + 10 * consensus)
    return Judgement(merits, expit(accuracies), float(expit(has_groups)))
