"""From a segment's traits to a name that is true of most of its rows, and of few others."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from covey.segments.terms import OPENING
from covey.segments.traits import Trait

MAX_TRAITS = 4
MAX_NAME_TRAITS = 3
MIN_SHARE_OF_BEST = 0.4
LONG_NAME = 70
LONGEST_NAME = 105
"""The characters that a name may take for a second trait, and to stop being true of another group."""
_SAME_ROWS = 0.9


def choose_traits(
    candidates: list[Trait], groups: np.ndarray, group: int, taken: Sequence[str] = ()
) -> tuple[list[Trait], int]:
    """The traits to show, and how many of the first make the name. Most of the group's rows have all of those.

    A name has two traits. It gets a third only to stop being true of another group, or one of the names `taken`.
    """
    sizes = np.bincount(groups)
    is_other = (np.arange(len(sizes)) != group) & (sizes > 0)

    def shares(holds: np.ndarray) -> np.ndarray:
        return np.bincount(groups[holds], minlength=len(sizes)) / np.maximum(sizes, 1)

    # Of traits that say the same, the shortest says it most directly.
    scores = np.array([trait.strength - 1e-3 * len(trait.text) for trait in candidates]).clip(1e-3)
    is_strong = scores >= MIN_SHARE_OF_BEST * scores.max(initial=0)
    only_gaps = all(trait.is_gap for trait in candidates)
    used = set(map(_key, taken))
    chosen: list[Trait] = []
    meets = np.ones(len(groups), bool)

    def take(place: int) -> None:
        chosen.append(candidates[place])
        for other, trait in enumerate(candidates):
            likeness = _likeness(trait.holds, chosen[-1].holds)
            scores[other] *= np.interp(likeness, [0.2, 0.55], [1, 0.4]) * (likeness < _SAME_ROWS and other != place)

    while len(chosen) < MAX_NAME_TRAITS:
        before = shares(meets)[is_other]
        length = sum(len(trait.text) for trait in chosen)
        is_taken = _key(", ".join(trait.text for trait in chosen)) in used
        worth = np.zeros(len(candidates))
        for place in np.flatnonzero(scores):
            trait = candidates[place]
            after = shares(meets & trait.holds)
            if after[group] <= 0.5 or (trait.is_gap and not only_gaps):
                continue
            parts = bool(chosen) and np.count_nonzero(after[is_other] > 0.5) < np.count_nonzero(before > 0.5)
            room = LONGEST_NAME if parts or is_taken else LONG_NAME if len(chosen) == 1 and is_strong[place] else 0
            # Each other group counts alike, or the largest would make every name its opposite.
            cleared = 1 - after[is_other].sum() / before.sum() if before.any() else 0
            worth[place] = scores[place] * (not chosen or length + len(trait.text) <= room) * (0.4 + cleared + parts)
        if not worth.any():
            break
        take(int(worth.argmax()))
        meets &= chosen[-1].holds
    n_named = len(chosen)
    while len(chosen) < MAX_TRAITS and (scores * is_strong).any():
        take(int((scores * is_strong).argmax()))
    return chosen, n_named


def _likeness(a: np.ndarray, b: np.ndarray) -> float:
    """The squared correlation of two traits."""
    share_a, share_b, share_both = (np.count_nonzero(each) / len(each) for each in (a, b, a & b))
    return (share_both - share_a * share_b) ** 2 / max(share_a * (1 - share_a) * share_b * (1 - share_b), 1e-12)


def _key(name: str) -> frozenset[str]:
    """Names with the same traits in another order are the same."""
    return frozenset(re.split(", |(?<=”) and ", name.lower().replace(OPENING, "")))


def distinct_names(parts: list[list[str]], remark: Callable[[int, int], str], taken: Sequence[str] = ()) -> list[str]:
    """Join each name's parts. Names with the same parts get a remark, and failing that a count.

    `remark` gives one for a name's place and a part's, or "". No name is one of those `taken`.
    """
    parts = [list(each) for each in parts]
    used = set(map(_key, taken))
    for place in range(max(map(len, parts), default=0)):
        alike = defaultdict(list)
        for number, each in enumerate(parts):
            alike[_key(", ".join(each))].append(number)
        for own, numbers in alike.items():
            values = {number: remark(number, place) for number in numbers if place < len(parts[number])}
            if len(set(values.values())) > 1 or own in used:
                for number in filter(values.get, values):
                    parts[number][place] += f" ({values[number]})"
    names = []
    for each in parts:
        plain = name = ", ".join(each).replace(f"”, {OPENING}", "” and ")
        count = 1
        while _key(name) in used:
            count += 1
            name = f"{plain} ({count})"
        used.add(_key(name))
        names.append(name[0].upper() + name[1:] if name[1:2] == name[1:2].lower() else name)
    return names
