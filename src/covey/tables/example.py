"""A generated customer export with four planted segments and the usual mess. Nobody in it is real."""

import numpy as np
import polars as pl

from covey.forks import require_polars

# For each segment: its share, median spend, visits, days since the last, share on discount, years as a member, plan.
_SEGMENTS = [
    (0.40, 180, 5, 45, 0.12, 2.0, "basic"),
    (0.25, 420, 22, 9, 0.55, 3.0, "plus"),
    (0.20, 60, 2, 260, 0.25, 5.0, "basic"),
    (0.15, 2600, 30, 6, 0.05, 5.5, "premium"),
]
_NOTES = [
    "asked for a call about the last invoice",
    "prefers delivery in the morning",
    "parcel came late, sent a voucher",
]
_N_OUTLIERS = 4


def planted_customers(n_rows: int = 3000, seed: int = 0) -> tuple[pl.DataFrame, np.ndarray]:
    """The table and each row's segment, which is -1 for an outlier."""
    require_polars()
    rng = np.random.default_rng(seed)
    truth = rng.choice(len(_SEGMENTS), n_rows, p=[segment[0] for segment in _SEGMENTS])
    _, spend, visits, days, discount, years, plan = (np.array(column)[truth] for column in zip(*_SEGMENTS, strict=True))
    spend = spend * rng.lognormal(0, 0.4, n_rows)
    outliers = rng.choice(n_rows, min(_N_OUTLIERS, n_rows // 100), replace=False)
    spend[outliers] = rng.uniform(2e6, 9e6, len(outliers))
    truth[outliers] = -1
    ids = 500_001 + pl.int_range(n_rows, eager=True)

    def pick(*choices: str) -> np.ndarray:
        return rng.choice(choices, n_rows)

    def with_gaps(values: np.ndarray, share: float = 0.03) -> pl.Series:
        return pl.Series(values).set(pl.Series((rng.random(n_rows) < share) & (truth >= 0)), None)

    table = {
        "customer_id": ids,
        "email": "customer" + ids.cast(pl.String) + "@example.com",
        "postcode": pl.Series(rng.integers(100_000, size=n_rows)).cast(pl.String).str.zfill(5),
        "region": pick("NA", "EMEA", "APAC"),
        "joined": np.datetime64("2025-12-31") - (365 * np.abs(rng.normal(years, 0.8))).astype("timedelta64[D]"),
        "plan": with_gaps(np.where(rng.random(n_rows) < 0.75, plan, pick("basic", "plus", "premium"))),
        "yearly_spend": with_gaps(spend.round(2)),
        "visits": rng.poisson(visits * rng.lognormal(0, 0.2, n_rows)),
        "days_since_visit": with_gaps((days * rng.lognormal(0, 0.45, n_rows)).astype(int)),
        "discount_share": rng.beta(25 * discount, 25 * (1 - discount)).round(2),
        "newsletter": np.where(rng.random(n_rows) < 0.2 + discount, "yes", "no"),
        "satisfaction": with_gaps(rng.integers(1, 11, n_rows)),
        "notes": with_gaps(pick(*_NOTES), 0.95),
    }
    return pl.DataFrame(table), truth


def example_table(n_rows: int = 3000, seed: int = 0) -> pl.DataFrame:
    return planted_customers(n_rows, seed)[0]
