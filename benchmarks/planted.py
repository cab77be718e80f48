"""Tables from ten domains with planted segments, for judging `Segmenter` where the truth is known.

A domain fixes its columns and what makes it hard. Each seed draws new segments: their number, sizes and positions.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.spatial.distance import pdist


class Domain(NamedTuple):
    n_rows: int
    signal: str
    """name:kind for each column in which the segments differ."""
    noise: str
    """The same for columns that are unrelated to the segments."""
    segments: tuple[int, int] = (3, 6)
    gap: float = 5.0
    """The least distance between two segments' means, in standard deviations within a segment."""
    imbalance: float = 3.0
    """The largest segment is up to this many times the smallest."""
    within_correlation: float = 0.0
    noise_correlation: float = 0.0
    missing: float = 0.02
    outliers: int = 0
    copies: str = ""
    """Columns that appear a second time, in another unit or coding."""


_GAUGES = " ".join(f"gauge_{index}:normal" for index in range(25))
DOMAINS = {
    "patients": Domain(
        1500,
        "age:normal bmi:normal glucose:amount systolic:normal crp:amount smoker:flag",
        "ward:category height:normal admitted:date",
        within_correlation=0.4,
        missing=0.06,
    ),
    "machines": Domain(
        5000, "vibration:amount temperature:normal load:share faults:count rpm:normal", _GAUGES, (4, 8), outliers=12
    ),
    "survey": Domain(
        800,
        " ".join(f"question_{index}:rating" for index in range(12)),
        "country:category minutes:amount question_12:rating question_13:rating",
        gap=6.0,
    ),
    "staff": Domain(
        1200,
        "salary:amount hired:date hours:normal department:category contract:category remote:flag",
        "office:category commute:amount",
        gap=4.5,
    ),
    "homes": Domain(
        2500,
        "price:amount area:amount rooms:count built:normal garden:sparse heating:category",
        "listed:date agency:category",
        outliers=5,
        copies="area heating",
    ),
    "pupils": Domain(200, "maths:normal reading:normal absences:count homework:share", "house:category", (2, 4)),
    "sessions": Domain(
        20000,
        "pages:count seconds:amount basket:sparse scroll:share searches:count device:category",
        "latency:amount tips:sparse weekday:category",
        (4, 7),
        imbalance=12,
    ),
    "mushrooms": Domain(
        1000, " ".join(f"trait_{index}:category" for index in range(12)), "finder:category dry:flag", missing=0.05
    ),
    "athletes": Domain(
        2000,
        "sprint:normal jump:normal endurance:normal lifts:amount sessions:count",
        "height:normal arm_span:normal shoe:normal",
        noise_correlation=0.7,
    ),
    "loans": Domain(
        4000,
        "income:amount balance:signed utilisation:share late:count opened:date term:rating purpose:category",
        "branch:category score:normal",
        (5, 9),
        missing=0.05,
        outliers=8,
    ),
}


def planted_table(name: str, seed: int) -> tuple[pl.DataFrame, np.ndarray]:
    """A table and each row's segment, which is -1 for an outlier."""
    domain, rng = DOMAINS[name], np.random.default_rng([seed, *name.encode()])
    n, k = domain.n_rows, int(rng.integers(domain.segments[0], domain.segments[1] + 1))
    shares = domain.imbalance ** rng.random(k)
    truth = rng.choice(k, n, p=shares / shares.sum())
    signal, noise = (dict(pair.split(":") for pair in text.split()) for text in (domain.signal, domain.noise))

    columns = {}
    for kinds, groups, correlation in [
        (signal, truth, domain.within_correlation),
        (noise, np.zeros(n, int), domain.noise_correlation),
    ]:
        measured = [column for column, kind in kinds.items() if kind not in ("category", "flag")]
        scores = (1 - correlation) ** 0.5 * rng.normal(size=(n, len(measured)))
        scores += correlation**0.5 * rng.normal(size=(n, 1))
        if kinds is signal and measured:
            scores += _means(rng, k, len(measured), domain.gap)[truth]
        for column, score in zip(measured, scores.T, strict=True):
            columns[column] = _measure(rng, kinds[column], (score - score.mean()) / score.std())
        for column in [column for column in kinds if column not in measured]:
            columns[column] = _levels(rng, groups, 2 if kinds[column] == "flag" else int(rng.integers(3, 7)))

    amounts = [column for column, kind in signal.items() if kind == "amount"]
    for row in rng.choice(n, domain.outliers, replace=False):
        columns[rng.choice(amounts)][row] *= 10 ** rng.uniform(3.5, 5)
        truth[row] = -1
    for column in domain.copies.split():
        values = columns[column]
        columns[f"{column}_again"] = values * 10.76 if values.dtype.kind == "f" else np.char.upper(values)
    table = pl.DataFrame(
        [pl.Series(key, values).set(pl.Series(rng.random(n) < domain.missing), None) for key, values in columns.items()]
    )
    return table.with_columns(record=pl.Series([f"R{number:06}" for number in rng.permutation(n)])), truth


def _means(rng: np.random.Generator, k: int, width: int, gap: float) -> np.ndarray:
    """The most evenly spread of some random layouts, so that no two segments are far closer than the rest."""
    means = max(rng.normal(size=(20, k, width)), key=lambda means: pdist(means).min() / pdist(means).mean())
    return means * gap / pdist(means).min()


def _measure(rng: np.random.Generator, kind: str, score: np.ndarray) -> np.ndarray:
    match kind:
        case "normal":
            return np.round(10 ** rng.uniform(0, 2) * (score + rng.uniform(4, 12)), 1)
        case "amount":
            return np.round(np.exp(rng.uniform(3, 9) + rng.uniform(0.4, 1.3) * score), 2)
        case "signed":
            return np.round(500 * np.sinh(1.2 * score + 0.8), 2)
        case "sparse":
            return np.round(40 * np.expm1(np.maximum(score + 0.4, 0)), 2)
        case "count":
            return np.floor(np.exp(rng.uniform(1.2, 2.5) + 0.7 * score)).astype(int)
        case "share":
            return np.round(1 / (1 + np.exp(rng.normal() - score)), 3)
        case "rating":
            return np.clip(np.round(3 + 1.3 * score), 1, 5).astype(int)
        case "date":
            return np.datetime64("2020-01-01") + (400 * score).astype("timedelta64[D]")
    raise ValueError(kind)


def _levels(rng: np.random.Generator, groups: np.ndarray, n_levels: int) -> np.ndarray:
    """Each group has a favourite level, which most of its rows take."""
    favourites = rng.integers(n_levels, size=groups.max() + 1)
    loyalty = 0.75 if groups.any() else 0.3
    codes = np.where(rng.random(len(groups)) < loyalty, favourites[groups], rng.integers(n_levels, size=len(groups)))
    return np.array(["no", "yes"] if n_levels == 2 else ["ash", "beech", "cedar", "elm", "fir", "oak"])[codes]
