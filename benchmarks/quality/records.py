"""Records whose groups show mainly in categories and flags, beside columns that have nothing to do with them."""

import numpy as np
import polars as pl

from benchmarks.quality.scenes import Rng, between, sizes_of

LEVELS = np.array(["ash", "beech", "cedar", "elm", "fir", "oak", "pine", "yew"])


def mostly_one_level(rng: Rng, n: int) -> np.ndarray:
    """Such as the country of a shop's customers. Its rare levels stand far apart, and are no groups."""
    rare = rng.dirichlet(np.ones(len(LEVELS) - 1)) * between(rng, 0.03, 0.25)
    return rng.choice(LEVELS, n, p=[1 - rare.sum(), *rare])


def _idle(rng: Rng, n: int) -> np.ndarray:
    match rng.integers(6):
        case 0:
            return mostly_one_level(rng, n)
        case 1:
            return rng.choice(LEVELS[: rng.integers(2, 6)], n)
        case 2:
            return rng.integers(rng.integers(2, 12), size=n).astype(float)
        case 3:
            return np.round(rng.lognormal(3, rng.uniform(0.3, 1), n), 2)
    return np.round(rng.normal(40, 9, n), 1)


def records(rng: Rng) -> tuple[pl.DataFrame, np.ndarray]:
    k = int(rng.choice([1, 2, 3, 4, 5, 7], p=[0.15, 0.3, 0.22, 0.15, 0.1, 0.08]))
    labels = np.repeat(np.arange(k), sizes_of(rng, int(between(rng, 80, 1600)), k, 10))
    n = len(labels)
    slips = between(rng, 0.005, 0.3)
    columns = []
    for _ in range(int(between(rng, 2 + k / 2, 6 + 2 * k))):
        n_levels = int(rng.choice([2, 2, 3, 4, 6]))
        usual = rng.permutation(max(k, n_levels))[:k] % n_levels
        codes = np.where(rng.random(n) < slips * 2 * rng.random(), rng.integers(n_levels, size=n), usual[labels])
        if rng.random() < 0.2:
            columns.append(np.round(20 + rng.normal(size=k)[labels] * between(rng, 1, 4) + rng.normal(size=n), 2))
        else:
            columns.append(codes.astype(float) if n_levels == 2 else LEVELS[codes])
    columns += [_idle(rng, n) for _ in range(rng.integers(0 if k > 1 else 3, 7))]
    return pl.DataFrame({f"field_{place}": values for place, values in enumerate(columns)}), labels
