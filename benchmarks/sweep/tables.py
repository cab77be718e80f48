"""Reading tables, `Segmenter`, and the commands `fit` and `predict`.

No other library chooses roles, scales and k and then explains the segments. The peer is the script that an analyst
would write: standardise, encode, run k-means for each k from 2 to 12, and take the best silhouette.
"""

import inspect
from pathlib import Path
from typing import Any

import polars as pl

import covey
from benchmarks.sweep.cases import After, Case, python
from benchmarks.sweep.inputs import LARGE, MEDIUM, SMALL, Input, blobs, heavy_tails, integers, mixed, sorted_rows
from benchmarks.sweep.quality import disagreement, label_cost


def read(path: Any) -> Any:
    import polars as pl

    return pl.read_csv(path) if str(path).endswith("csv") else pl.read_parquet(path)


def by_hand(table: Any) -> Any:
    import polars as pl
    from sklearn.cluster import KMeans
    from sklearn.compose import make_column_transformer
    from sklearn.metrics import silhouette_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    table = pl.DataFrame(table)
    texts = table.select(pl.col(pl.String)).columns
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = make_column_transformer((encoder, texts), remainder=StandardScaler())
    X = prepare.fit_transform(table.sample(min(table.height, 50_000), seed=0))
    fits = [KMeans(k, random_state=0).fit(X) for k in range(2, 13)]
    best = max(fits, key=lambda fit: silhouette_score(X, fit.labels_, sample_size=5000, random_state=0))
    return make_pipeline(prepare, best)


def script(*lines: str) -> list[str]:
    """Arguments that run these lines in a new Python, with the two functions above."""
    sources = [inspect.getsource(function) for function in (read, by_hand)]
    return ["-c", "\n".join(["import sys, pickle", "from typing import Any", *sources, *lines])]


LABEL = "t.with_columns(cluster=m.predict(t)).write_csv('peer.csv')"
LABELS_ONLY = "type(t)({'cluster': m.labels_}).write_csv('peer.csv')"
KEEP = "pickle.dump(m, open('peer.pickle', 'wb'))"
KMEANS = "from sklearn.cluster import KMeans; m = KMeans(8, random_state=0).fit(t)"


def peer_command(*lines: str) -> Any:
    return lambda path: python(*script("t = read(sys.argv[1])", *lines), path) or "peer.csv"


def covey_command(*arguments: str, written: str = "out/labels.csv") -> Any:
    return lambda path: python("-m", "covey", *arguments, path, "--quiet") or written


def from_file(measure: Any) -> Any:
    return lambda sample, path: measure(sample, pl.read_csv(Path(path), columns=["cluster"])["cluster"].to_numpy())


def after(first: Any, then: Any) -> After:
    return After(first, lambda _, path: then(path))


def with_pandas(path: Path) -> Any:
    import pandas as pd

    return pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)


def head(table: Any) -> Any:
    return table[:MEDIUM]


CASES = [
    *(
        Case("read_table", "load", rows, covey.read_table, {"Polars": read, "pandas": with_pandas})
        for rows in (
            Input(mixed, SMALL, 8, "csv"),
            Input(integers, MEDIUM, 8, "parquet"),
            Input(mixed, LARGE, 8, "csv"),
        )
    ),
    *(
        Case(
            "Segmenter",
            "fit",
            rows,
            lambda table: covey.Segmenter().fit(table).labels_,
            {"scikit-learn": lambda table: by_hand(table).predict(pl.DataFrame(table))},
            disagreement,
        )
        for rows in (
            Input(mixed, SMALL, 8, "pandas"),
            Input(heavy_tails, MEDIUM, 8, "polars"),
            Input(mixed, LARGE, 8, "polars"),
        )
    ),
    *(
        Case(
            "Segmenter",
            "predict",
            rows,
            After(lambda table: covey.Segmenter().fit(head(table)), lambda model, table: model.predict(table)),
            {"scikit-learn": After(lambda table: by_hand(head(table)), lambda model, table: model.predict(table))},
            disagreement,
        )
        for rows in (Input(mixed, SMALL, 8, "polars"), Input(mixed, LARGE, 8, "polars"))
    ),
    Case(
        "covey fit",
        "command",
        Input(mixed, MEDIUM, 8, "csv"),
        covey_command("fit", "--out", "out"),
        {"scikit-learn script": peer_command("m = by_hand(t)", LABEL)},
        from_file(disagreement),
    ),
    *(
        Case(
            "covey fit --raw",
            "command",
            rows,
            covey_command("fit", "--raw", "-k", "8", "--labels-only", "--out", "out"),
            {"scikit-learn script": peer_command(KMEANS, LABELS_ONLY)},
            from_file(label_cost),
        )
        for rows in (Input(blobs, SMALL, 8, "csv"), Input(sorted_rows, LARGE, 8, "parquet"))
    ),
    Case(
        "covey predict",
        "command",
        Input(mixed, MEDIUM, 8, "csv"),
        after(
            covey_command("fit", "--labels-only", "--out", "out"), covey_command("predict", "out", written="labels.csv")
        ),
        {
            "scikit-learn script": after(
                peer_command("m = by_hand(t)", KEEP), peer_command("m = pickle.load(open('peer.pickle', 'rb'))", LABEL)
            )
        },
        from_file(disagreement),
    ),
]
