"""The commands for an analyst's job: logs, outcomes, size limits, names, next month's changes and SQL."""

import numpy as np
import polars as pl

from benchmarks.sweep.cases import Case, python
from benchmarks.sweep.inputs import MEDIUM, Input, Sample, mixed
from benchmarks.sweep.quality import disagreement
from benchmarks.sweep.tables import LABEL, after, covey_command, from_file, peer_command

TABLE = Input(mixed, MEDIUM, 8, "csv")
FIT = covey_command("fit", "--out", "out")
SQL = "sql", "out", "--table", "customers", "--dialect", "postgres"
ROLL_UP = """import polars as pl
day = pl.col('day').str.to_date()
c = t.group_by('customer').agg(day.max().cast(int), pl.len().log(), pl.col('amount').sum().log())
figures = c.drop('customer')
t.join(c.select('customer', cluster=by_hand(figures).predict(figures)), 'customer').write_csv('peer.csv')"""


def orders(rng: np.random.Generator, n: int, d: int) -> Sample:
    """Ten orders for each customer on average, whose amounts follow the customer's group."""
    customers = rng.integers(n // 10, size=n)
    days = np.datetime64("2024-01-01") + rng.integers(730, size=n)
    amounts = rng.lognormal(2 + customers % 3, 0.3).round(2)
    return Sample(pl.DataFrame({"customer": customers, "day": days, "amount": amounts}), customers % 3)


CASES = [
    Case(
        "covey fit --by",
        "command",
        Input(orders, 50 * MEDIUM, 3, "csv"),
        covey_command("fit", "--by", "customer", "--out", "log", written="log/labels.csv"),
        {"scikit-learn script": peer_command(ROLL_UP)},
        from_file(disagreement),
    ),
    Case(
        "covey fit --outcome",
        "command",
        TABLE,
        covey_command("fit", "--outcome", "x0", "--out", "out"),
        {"scikit-learn script": peer_command("m = by_hand(t.drop('x0'))", LABEL)},
        from_file(disagreement),
    ),
    Case("covey fit --balanced", "command", TABLE, covey_command("fit", "-k", "8", "--balanced", "--out", "out")),
    Case("covey predict --report", "command", TABLE, after(FIT, covey_command("predict", "out", "--report", "a.html"))),
    Case("covey rename", "command", TABLE, after(FIT, lambda _: python("-m", "covey", "rename", "out", "0=First"))),
    Case("covey sql", "command", TABLE, after(FIT, lambda _: python("-m", "covey", *SQL))),
]
