"""Customers' figures from their orders. Many are zero, and the step from none to some is no group by itself."""

import numpy as np
import polars as pl

from benchmarks.quality.records import mostly_one_level
from benchmarks.quality.scenes import Rng, between, sizes_of


def purchases(rng: Rng) -> tuple[pl.DataFrame, np.ndarray]:
    k = int(rng.choice([1, 2, 3, 4, 5, 6], p=[0.3, 0.14, 0.2, 0.16, 0.12, 0.08]))
    labels = np.repeat(np.arange(k), sizes_of(rng, int(between(rng, 200, 1600)), k, 15))
    n = len(labels)
    within = between(rng, 0.15, 0.5) if k > 1 else between(rng, 0.4, 1.2)
    wealth = rng.normal(size=n) * rng.random()

    def trait(apart: float = 1.0) -> np.ndarray:
        """Some differ between the groups, and some do not."""
        means = apart * rng.normal(size=k) * (rng.random() < 0.8)
        return means[labels] + within * (rng.normal(size=n) + rng.normal() * wealth)

    rates = np.exp(rng.uniform(0.5, 2.5) + trait())
    orders = 1 + rng.poisson(rates)
    basket = np.exp(3 + trait() + 0.3 * rng.normal(size=n) / np.sqrt(orders))
    columns = {"orders": orders, "spend": np.round(orders * basket, 2)}
    optional = {
        "idle": np.floor(rng.exponential(300 / (1 + rates)) + np.exp(2 + trait())),
        "age": np.floor(700 * rng.random(n) ** (1 / orders) * (orders > 1)),
        "largest": np.round(basket * np.exp(0.3 * rng.random(n) * np.log(orders)), 2),
    }
    columns |= {name: values for name, values in optional.items() if rng.random() < 0.7}
    for place in range(rng.integers(0, 4)):
        count = rng.binomial(orders, 1 / (1 + np.exp(rng.uniform(0, 4) - trait())))
        columns[f"extra_{place}"] = rng.choice([count, count / orders, np.round(count * basket, 2), count > 0])
    for place in range(rng.integers(0, 3)):
        has_any = trait() + rng.normal(size=n) > rng.uniform(-1, 1)
        columns[f"loan_{place}"] = np.round(has_any * np.exp(5 + trait() + rng.random() * rng.normal(size=n)), 2)
    if n_kinds := rng.choice([0, 3, 4, 6]):
        tastes = np.exp(np.column_stack([trait(1.5) for _ in range(n_kinds)]))
        counts = rng.multinomial(orders * rng.integers(1, 5), tastes / tastes.sum(axis=1, keepdims=True))
        columns |= {f"share_{place}": each / counts.sum(axis=1) for place, each in enumerate(counts.T)}
    table = pl.DataFrame({name: np.asarray(values, float) for name, values in columns.items()})
    if rng.random() < 0.4:
        table = table.with_columns(country=mostly_one_level(rng, n))
    return table, labels
