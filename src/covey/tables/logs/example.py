"""A generated year of a shop's order lines, with three planted kinds of customer. Nobody in it is real."""

import numpy as np
import polars as pl

from covey.forks import require_polars

# For each kind: its share, orders, the days of the year between which it orders, price, and each category's share.
_KINDS = [
    (0.5, 4, 0, 120, 8.0, [0.5, 0.3, 0.1, 0.1]),
    (0.3, 5, 290, 365, 6.0, [0.1, 0.2, 0.6, 0.1]),
    (0.2, 22, 0, 365, 25.0, [0.1, 0.2, 0.1, 0.6]),
]
_CATEGORIES = ["kitchen", "garden", "toys", "tools"]
_COUNTRIES = ["France", "Germany", "Spain", "United Kingdom"]
FIRST_ID = 10_001


def planted_log(n_customers: int = 300, seed: int = 0) -> tuple[pl.DataFrame, np.ndarray]:
    """The lines in the order of time, about 30 for each customer, and each customer's kind in the order of the ids."""
    require_polars()
    rng = np.random.default_rng(seed)
    shares, n_orders, first, last, prices, mixes = map(np.array, zip(*_KINDS, strict=True))
    kinds = rng.choice(len(_KINDS), n_customers, p=shares)
    buyers = np.repeat(np.arange(n_customers), 1 + rng.poisson(n_orders[kinds] - 1))
    minutes = (1440 * rng.uniform(first[kinds[buyers]], last[kinds[buyers]])).astype(int)
    in_time = np.argsort(minutes, kind="stable")
    buyers, minutes = buyers[in_time], minutes[in_time]
    is_guest = rng.random(len(buyers)) < 0.02
    is_guest[np.unique(buyers, return_index=True)[1]] = False

    orders = np.repeat(np.arange(len(buyers)), 1 + rng.poisson(2.8, len(buyers)))
    own = kinds[buyers[orders]]
    n_lines = len(orders)
    table = {
        "order_id": 700_001 + orders,
        "ordered_at": np.datetime64("2025-01-01", "ms") + minutes[orders].astype("timedelta64[m]"),
        "customer_id": pl.Series(FIRST_ID + buyers[orders]).set(pl.Series(is_guest[orders]), None),
        "country": pl.Series(_COUNTRIES).gather(rng.integers(len(_COUNTRIES), size=n_customers)[buyers[orders]]),
        "product_code": "P" + pl.Series(rng.integers(1000, 4000, n_lines)).cast(pl.String),
        "category": pl.Series(_CATEGORIES).gather((rng.random((n_lines, 1)) > mixes.cumsum(1)[own, :-1]).sum(axis=1)),
        "quantity": (1 + rng.poisson(1, n_lines)) * np.where(rng.random(n_lines) < 0.02, -1, 1),
        "unit_price": (prices[own] * rng.lognormal(0, 0.4, n_lines)).round(2),
    }
    return pl.DataFrame(table), kinds


def example_log(n_customers: int = 300, seed: int = 0) -> pl.DataFrame:
    return planted_log(n_customers, seed)[0]
