"""A coarser and a finer segmentation beside the chosen one: their groups' names, and how they nest."""

from typing import NamedTuple

import numpy as np

from covey.segments.description import describe
from covey.segments.explanation import Segment
from covey.segments.profiles import as_groups
from covey.segments.rules import Rule
from covey.segments.space import Sample, Space

MAX_GROUPS = 60
SAME_ROWS = 0.9
"""The overlap (Jaccard) from which a group is a segment over again."""


class Group(NamedTuple):
    """One of a level's groups."""

    name: str
    rule: Rule
    counts: tuple[int, ...]
    """Its rows in each of the segments, in their order, and last in none."""
    same_as: int | None
    """The number of the segment that has nearly the same rows, and whose name it goes by."""


class Level(NamedTuple):
    """Another segmentation of the rows that the method saw. It is for reading, and labels no rows."""

    kind: str
    """"coarser" or "finer"."""
    groups: tuple[Group, ...]
    """The largest first."""
    sizes: tuple[int, ...]
    """The segments' sizes among the same rows, and last that of no segment."""


def describe_levels(
    space: Space,
    sample: Sample,
    segments: tuple[Segment, ...],
    own: np.ndarray,
    coarser: np.ndarray | None,
    finer: np.ndarray | None,
) -> tuple[Level, ...]:
    """`own`, `coarser` and `finer` label the sample's rows, with -1 for noise. `own` has the segments' numbers.

    A level is left out unless it has several groups, and fewer or more than there are segments.
    """
    places = as_groups(own, [segment.number for segment in segments])
    sizes = np.bincount(places, minlength=len(segments) + 1)
    taken = [segment.name for segment in segments]
    levels = []
    for kind, labels, side in ("coarser", coarser, -1), ("finer", finer, 1):
        if labels is None:
            continue
        found, n_rows = np.unique(labels[labels >= 0], return_counts=True)
        if len(found) < 2 or np.sign(len(found) - len(segments)) != side:
            continue
        numbers = found[np.argsort(-n_rows, kind="stable")][:MAX_GROUPS].tolist()
        groups = []
        for number, description in zip(numbers, describe(space, sample, labels, numbers, taken), strict=True):
            counts = np.bincount(places[labels == number], minlength=len(sizes))
            overlaps = (counts / (counts.sum() + sizes - counts))[:-1]
            twin = segments[overlaps.argmax()] if overlaps.max() >= SAME_ROWS else None
            name = twin.name if twin else description.name
            groups.append(Group(name, description.rule, tuple(counts.tolist()), twin.number if twin else None))
        taken += [group.name for group in groups]
        levels.append(Level(kind, tuple(groups), tuple(sizes.tolist())))
    return tuple(levels)
