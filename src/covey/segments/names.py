"""Short, distinct names from what sets each segment apart."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from covey.segments.profiles import Profile

MIN_STRENGTH = 0.2
MAX_TRAITS = 4


def leading_traits(profiles: list[Profile], counted: np.ndarray, likeness: Callable[[int], np.ndarray]) -> list[str]:
    """The strongest traits among the columns that count, passing over those that repeat an earlier one.

    `likeness` gives a column's squared correlation with each.
    """
    strengths = np.array([profile.strength for profile in profiles]) * counted
    least = max(MIN_STRENGTH, 0.4 * strengths.max(initial=0))
    scores = strengths * (strengths >= least)
    traits: list[str] = []
    while len(traits) < MAX_TRAITS and scores.any():
        best = int(scores.argmax())
        traits.append(profiles[best].trait)
        scores *= np.interp(likeness(best), [0.4, 0.7], [1, 0.4])
        scores[best] = 0
    return traits


def distinct_names(traits: list[list[str]], length: int) -> list[str]:
    """Each name takes `length` traits, and more while another segment has the same ones."""
    lengths = [length] * len(traits)
    for _ in range(max(map(len, traits), default=0)):
        chosen = [frozenset(each[:count]) for each, count in zip(traits, lengths, strict=True)]
        uses = Counter(chosen)
        lengths = [count + (uses[each] > 1) for each, count in zip(chosen, lengths, strict=True)]
    names, seen = [], Counter[str]()
    for each, count in zip(traits, lengths, strict=True):
        name = ", ".join(each[:count]) or ("near the average" if len(traits) > 1 else "all rows")
        seen[name] += 1
        names.append(name[0].upper() + name[1:] + (f" ({seen[name]})" if seen[name] > 1 else ""))
    return names
