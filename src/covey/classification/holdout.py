"""Setting rows aside, and judging a classifier on them beside the guess that needs no model."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import binomtest

from covey.network.training import split
from covey.tables.columns.levels import level_keys
from covey.tables.frames import shuffled_rows

SIGNIFICANCE = 0.05


class ClassScore(NamedTuple):
    name: str
    n_rows: int
    n_held_out: int
    recall: float | None
    """The share of its held-out rows that were found."""
    precision: float | None
    """The share of the held-out rows given this class which have it."""


class Score(NamedTuple):
    n_learned: int
    n_held_out: int
    accuracy: float
    interval: tuple[float, float]
    """Wilson's, at 95%."""
    majority_class: str
    baseline: float
    """The held-out accuracy of always answering the commonest class among the rows learned from."""
    beats_baseline: bool
    """By McNemar's exact test, one-sided."""
    classes: tuple[ClassScore, ...]


def hold_out(table: pl.DataFrame, classes: pl.Series, share: float, seed: int) -> np.ndarray:
    """A mask of that share of each class's rows, rounded down. A row without a class is never held out."""
    ranks = classes.rank("dense").fill_null(0).to_numpy().astype(np.intp)
    plain = [table[name] for name in sorted(table.columns, key=str.lower) if not table[name].dtype.is_nested()]
    plain = [level_keys(column) if column.dtype == pl.String else column for column in plain]
    keys = np.column_stack([*(column.rank("dense").fill_null(0) for column in plain), ranks])
    known = shuffled_rows(keys, np.random.default_rng(seed))  # so that the order of the rows decides nothing
    known = known[ranks[known] > 0]
    places = ranks[known] - 1
    is_held = np.zeros(len(classes), bool)
    is_held[known[split(places, share, np.random.default_rng(seed))[1]]] = True
    if not is_held.any():
        raise ValueError(f"No class of {classes.name!r} has enough rows to hold out {share:.0%} of them for a test.")
    return is_held


def score(classes: pl.Series, predicted: pl.Series, is_held: np.ndarray) -> Score:
    rows = pl.DataFrame({"truth": classes, "guess": predicted, "held": is_held}).drop_nulls("truth")
    counts = rows.group_by("truth").agg(pl.len(), learned=(~pl.col("held")).sum())
    counts = counts.sort("learned", "truth", descending=[True, False])
    truth, guess = rows.filter("held").select("truth", "guess")
    is_right = truth == guess
    is_majority = truth == counts["truth"][0]
    n_right = int(is_right.sum())
    n_won = int((is_right & ~is_majority).sum())
    n_differing = int((is_right != is_majority).sum())

    held, given, found = (dict(each.value_counts().iter_rows()) for each in (truth, guess, truth.filter(is_right)))

    def share(name: object, totals: dict[object, int]) -> float | None:
        return found.get(name, 0) / totals[name] if name in totals else None

    low, high = binomtest(n_right, len(truth)).proportion_ci(method="wilson")
    return Score(
        n_learned=rows.height - len(truth),
        n_held_out=len(truth),
        accuracy=n_right / len(truth),
        interval=(float(low), float(high)),
        majority_class=str(counts["truth"][0]),
        baseline=int(is_majority.sum()) / len(truth),
        beats_baseline=n_won > 0 and bool(binomtest(n_won, n_differing, alternative="greater").pvalue < SIGNIFICANCE),
        classes=tuple(
            ClassScore(str(name), n_rows, held.get(name, 0), share(name, held), share(name, given))
            for name, n_rows, _ in counts.iter_rows()
        ),
    )
