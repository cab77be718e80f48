"""Segments from tables with no options: their quality where the truth is known, and the whole command's time."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.harness import Settings, duration, print_table, print_verdict, timed
from benchmarks.planted import DOMAINS, planted_table
from covey.tables.columns.changes import ChangedColumnError
from covey.tables.example import example_table

FIRST_SEED = 1000  # the defaults were tuned on lower seeds
N_ROUNDS = 3


def agreement(truth: np.ndarray, labels: np.ndarray) -> float:
    """The adjusted Rand index over the rows that are not outliers."""
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def customers(settings: Settings) -> None:
    folder = settings.data / "customers"
    segments = dict(pl.read_csv(folder / "truth.csv").iter_rows())
    model = covey.Segmenter().fit(covey.read_table(folder / "customers.csv"))
    rows, met = [], model.n_clusters_ == 5
    for name in "customers.csv", "customers_next_month.csv":
        table = covey.read_table(folder / name)
        truth, assigned = table["customer_id"].replace_strict(segments).to_numpy() - 1, model.assign(table)
        score, flags = agreement(truth, assigned["cluster"].to_numpy()), assigned["outlier"].to_numpy()
        met &= score >= 0.95 and flags[truth < 0].mean() >= 0.8
        found = f"{flags[truth < 0].sum()} of {np.sum(truth < 0)}"
        rows.append([name, model.n_clusters_, f"{score:.3f}", found, flags[truth >= 0].sum()])
    print_table("Customers", ["file", "k", "ARI", "outliers flagged", "other rows flagged"], rows)
    try:
        model.predict(covey.read_table(folder / "customers_cents.csv"))
        is_stopped = False
    except ChangedColumnError as error:
        is_stopped = "annual_spend" in str(error)
    measured = f"cents file {'stopped' if is_stopped else 'not stopped'}"
    print_verdict("Customers", measured, "k = 5, ARI 0.95, 80% of outliers, cents stopped", met and is_stopped)


def planted(settings: Settings) -> None:
    results = []

    def rows() -> Iterator[list[Any]]:
        for name, domain in DOMAINS.items():
            own = []
            for seed in range(FIRST_SEED, FIRST_SEED + (2 if settings.quick else 10)):
                table, truth = planted_table(name, seed)
                model = covey.Segmenter().fit(table)
                own.append((model.n_clusters_ == truth.max() + 1, agreement(truth, model.labels_)))
            results.extend(own)
            right, scores = zip(*own, strict=True)
            shape = f"{domain.n_rows:,} x {table.width}"
            yield [name, shape, f"{sum(right)} of {len(own)}", f"{np.median(scores):.3f}", f"{min(scores):.3f}"]

    print_table("Planted segments", ["domain", "shape", "right k", "median ARI", "least ARI"], rows())
    right, median = np.mean(results, axis=0)[0], np.median(results, axis=0)[1]
    measured = f"right k in {right:.0%}, median ARI {median:.3f}"
    print_verdict("Planted segments", measured, "90% and 0.9", right >= 0.9 and median >= 0.9)


def real_tables(settings: Settings) -> None:
    def rows() -> Iterator[list[Any]]:
        for path in sorted((settings.data / "tables").glob("*.csv")):
            model = covey.Segmenter().fit(covey.read_table(path))
            kind = "natural groups" if model.choice_.is_clear else "a cut"
            for each in model.segments_:
                figures = f"{each.share:.0%}", f"{each.stability:.2f}", f"{each.rule.accuracy:.0%}"
                yield [f"{path.stem} ({kind})" * (each.number == 0), each.name, *figures]

    print_table("Real tables", ["table", "segment", "share", "stability", "rule's accuracy"], rows())
    soybean = covey.read_table(settings.data / "tables" / "soybean_small.csv")
    labels = covey.Segmenter(4, categorical="all").fit_predict(soybean[:, :-1])
    score = adjusted_rand_score(soybean[:, -1], labels)
    print_verdict("Soybean's diseases, given k and categories", f"ARI {score:.3f}", "1", score == 1)


def twenty_columns(n_rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    amounts = {f"amount_{index}": rng.lognormal(3, 1, n_rows).round(2) for index in range(3)}
    counts = {f"count_{index}": rng.poisson(20, n_rows) for index in range(3)}
    return example_table(n_rows).with_columns(**amounts, **counts, store=rng.choice(list("ABCDEFGH"), n_rows))


def whole_command(settings: Settings) -> None:
    def python(*arguments: Any) -> None:
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)

    rows, met = [], True
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "table.csv"), Path(folder, "out")
        jobs = (
            lambda: python("-c", "import sklearn.cluster, matplotlib.pyplot"),
            lambda: pl.read_csv(source).write_csv(Path(folder, "copy.csv")),
            lambda: python("-m", "covey", "fit", source, "--out", out),
        )
        for n_rows in 3000, 100_000 if settings.quick else 1_000_000:
            twenty_columns(n_rows).write_csv(source)
            # They take turns, so that a slow spell of the machine falls on all three.
            imports, copying, taken = np.min([[timed(job)[0] for job in jobs] for _ in range(N_ROUNDS)], axis=0)
            limit = 2 * imports + (5 * copying if n_rows > 3000 else 0)
            met &= taken <= limit
            rows.append([f"{n_rows:,} x 20", *map(duration, (imports, copying, limit, taken))])
    columns = ["table", "importing scikit-learn and Matplotlib", "Polars reads and writes", "limit", "covey fit"]
    print_table("The whole command, warm", columns, rows)
    target = "twice the imports, plus 5x Polars for the large table"
    print_verdict("The whole command", " and ".join(row[-1] for row in rows), target, met)


def run(settings: Settings) -> None:
    customers(settings)
    planted(settings)
    real_tables(settings)
    whole_command(settings)
