"""Whether a survey's words give the segments of its numbers, and how well texts are grouped by words and by meaning."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.harness import Settings, print_table, print_verdict
from covey.segments.sentences import open_encoder

ENCODER = "Xenova/all-MiniLM-L6-v2"
SCALES = [
    "Very Inaccurate|Moderately Inaccurate|Slightly Inaccurate|Slightly Accurate|Moderately Accurate|Very Accurate",
    "Strongly disagree|Disagree|Slightly disagree|Slightly agree|Agree|Strongly agree",
    "Never|Rarely|Sometimes|Often|Usually|Always",
]


def survey(settings: Settings) -> None:
    table = covey.read_table(settings.data / "exports" / "personality.csv.gz")
    expected = covey.Segmenter().fit(table).labels_
    items = pl.col(r"^[ACENO]\d$").cast(pl.Int64)
    scores = []
    for scale in SCALES:
        words = table.with_columns(items.replace_strict(dict(enumerate(scale.split("|"), 1)), default=None))
        scores.append(adjusted_rand_score(expected, covey.Segmenter().fit(words).labels_))
    rows = [[scale.replace("|", ", "), f"{score:.3f}"] for scale, score in zip(SCALES, scores, strict=True)]
    print_table("personality, in words", ["answers", "ARI with the numbers' segments"], rows)
    print_verdict("Words and numbers", f"least ARI {min(scores):.3f}", "0.95", min(scores) >= 0.95)


def texts(settings: Settings) -> None:
    seeds = range(1 if settings.quick else 3)
    by_meaning = {}

    def rows() -> Iterator[list[Any]]:
        for name in "banking77", "agnews":
            table = pl.read_csv(settings.data / "wide" / f"{name}.csv.gz")
            k = table["label"].n_unique()
            vectors = open_encoder(ENCODER).embed(table["text"].to_list())
            runs = [
                [
                    covey.Segmenter(k, text="text", random_state=seed).fit_predict(table["text"].to_frame())
                    for seed in seeds
                ],
                [
                    covey.Segmenter(k, embed=ENCODER, random_state=seed).fit_predict(table["text"].to_frame())
                    for seed in seeds
                ],
                [KMeans(k, n_init=10, random_state=seed).fit_predict(vectors) for seed in seeds],
            ]
            scores = [[adjusted_rand_score(table["label"], labels) for labels in each] for each in runs]
            by_meaning[name] = np.mean(scores[1])
            yield [name, k, *(f"{np.mean(each):.3f} ({min(each):.3f} to {max(each):.3f})" for each in scores)]

    columns = ["texts", "k", "by words", "by meaning", "scikit-learn's k-means, 10 starts, on the encoder's vectors"]
    print_table(f"ARI over {len(seeds)} seeds", columns, rows())
    print_verdict("banking77 by meaning", f"ARI {by_meaning['banking77']:.3f}", "0.56", by_meaning["banking77"] >= 0.56)


def run(settings: Settings) -> None:
    survey(settings)
    texts(settings)
