"""The tables of the quality benchmark."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import covey
from benchmarks.harness import Settings, duration, print_table, print_verdict, timed
from benchmarks.quality import peers, sets
from benchmarks.quality.sets import Labelled

FALSE_CLAIM = 0.5


class Result(NamedTuple):
    score: float
    seconds: float
    k: int
    is_clear: bool


def _own(estimator: type, each: Labelled, is_given: bool) -> Result:
    seconds, model = timed(lambda: estimator(each.k if is_given else "auto").fit(each.X))
    is_clear = model.choice_.is_clear if estimator is covey.Segmenter else model.is_clear_
    return Result(each.score(model.labels_), seconds, model.n_clusters_, is_clear)


def _peer(method: peers.Method, each: Labelled) -> Result:
    with warnings.catch_warnings(action="ignore"):
        seconds, labels = timed(lambda: method(each.X, each.k))
    return Result(each.score(labels), seconds, len(set(labels) - {-1}), False)


def compare(title: str, collection: list[Labelled], estimator: type, rivals: dict[str, peers.Method]) -> list[Result]:
    """Print a row for each set and one of means, and return covey's results with no k."""
    results: list[list[Result]] = []

    def rows() -> Iterator[list[Any]]:
        for each in collection:
            own = [_own(estimator, each, is_given) for is_given in (False, True)]
            results.append(own + [_peer(method, each) for method in rivals.values()])
            found = f"{own[0].k}{', natural' * own[0].is_clear}"
            yield [f"{each.name} ({each.k})", found, *(f"{result.score:.2f}" for result in results[-1])]
        yield ["**mean**", "", *(f"**{score:.3f}**" for score in np.mean(results, axis=0)[:, 0])]
        yield ["time for all", "", *map(duration, np.sum(results, axis=0)[:, 1])]

    print_table(title, ["set (k)", "k found", f"`{estimator.__name__}`", "given k", *rivals], rows())
    return [each[0] for each in results]


def _claims(title: str, results: list[Result]) -> None:
    claims = [each.score for each in results if each.is_clear]
    n_false = sum(score < FALSE_CLAIM for score in claims)
    measured = f"said of {len(claims)} of {len(results)}, of which {n_false} score under {FALSE_CLAIM}"
    is_met = 3 * len(claims) >= 2 * len(results) and 15 * n_false <= len(claims)
    print_verdict(f'"Natural groups" from {title}', measured, "two thirds, and at most 1 in 15", is_met)


def shapes(settings: Settings) -> None:
    rivals = {"HDBSCAN": peers.hdbscan, "spectral, given k": peers.spectral, "Genie, given k": peers.genie}
    arrays: list[Result] = []
    tables: list[Result] = []
    for part, held_out in ("tuned on", False), ("held out", True):
        collection = sets.shapes(settings.data, held_out)[:: 6 if settings.quick else 1]
        arrays += compare(f"Shapes, {part}", collection, covey.AutoCluster, rivals)
        tables += compare(f"Shapes as tables, {part}", [each.as_table() for each in collection], covey.Segmenter, {})
    _claims("`AutoCluster`", arrays)
    _claims("`Segmenter`", tables)


def wide(settings: Settings) -> None:
    rivals = {
        "UMAP + HDBSCAN": peers.umap_then(peers.hdbscan),
        "k-means, given k": peers.kmeans,
        "UMAP + k-means, given k": peers.umap_then(peers.kmeans),
    }
    collection = sets.wide(settings.data)[: 2 if settings.quick else None]
    for each in collection[:2]:  # Both sides compile, and differently for few and for many rows.
        _own(covey.AutoCluster, each, False)
        _peer(rivals["UMAP + HDBSCAN"], each)
    compare("Many features", collection, covey.AutoCluster, rivals)


def classes(settings: Settings) -> None:
    rivals = {
        "k-means, by silhouette": peers.kmeans_by_silhouette,
        "mixture, by BIC": peers.mixture_by_bic,
        "tied mixture, given k": peers.tied_mixture,
    }
    compare("Tables with classes", sets.classes(settings.data)[:: 4 if settings.quick else 1], covey.Segmenter, rivals)


def clouds(settings: Settings) -> None:
    rng = np.random.default_rng(2028)
    draws = {"uniform": rng.uniform, "Gaussian": rng.normal, "log-normal": rng.lognormal}
    sizes = [(n, d) for n in (100, 400, 1500, 5000) for d in (1, 2, 3, 5, 10, 30)][:: 5 if settings.quick else 1]
    counts = {}
    for name, draw in draws.items():
        samples = [Labelled(name, draw(size=size), []) for size in sizes]
        n_whole = sum(covey.AutoCluster().fit(each.X).n_clusters_ == 1 for each in samples)
        counts[name] = n_whole, sum(not covey.Segmenter().fit(each.as_table().X).choice_.is_clear for each in samples)
    columns = [f"{len(sizes)} clouds of each kind", "`AutoCluster` gives one cluster", "`Segmenter` makes no claim"]
    print_table("Rows with no groups", columns, ([name, *each] for name, each in counts.items()))
    shares = np.mean(list(counts.values()), axis=0) / len(sizes)
    print_verdict("Rows with no groups", f"{shares[0]:.0%} and {shares[1]:.0%}", "95%", shares.min() >= 0.95)


def _with_derived_pair(table: pl.DataFrame, model: covey.Segmenter) -> pl.DataFrame:
    """A column in other units and a flag for its high values, as a spreadsheet would gain them."""
    numbers = [each.name for each in model.columns_ if each.weight and table[each.name].dtype.is_numeric()]
    if not numbers:
        return table
    source = pl.col(max(numbers, key=lambda name: table[name].n_unique()))
    return table.with_columns(converted=source * 12, is_high=source > source.median())


def exports(settings: Settings) -> None:
    least = []

    def rows() -> Iterator[list[Any]]:
        for name, table in list(sets.exports(settings.data).items())[:: 4 if settings.quick else 1]:
            if name == "order_lines":  # The command segments this log's customers.
                table = covey.Segmenter(by="CustomerID").fit(table).rollup_.drop("^(cluster.*|distance|outlier)$")
            model = covey.Segmenter().fit(table)
            order = np.random.default_rng(0).permutation(table.height)
            others = [
                covey.Segmenter(random_state=4).fit_predict(table),
                covey.Segmenter().fit_predict(table[order])[order.argsort()],
                covey.Segmenter().fit_predict(table[:, ::-1]),
                covey.Segmenter().fit_predict(_with_derived_pair(table, model)),
                covey.Segmenter(model.n_clusters_).fit_predict(table),
            ]
            scores = [adjusted_rand_score(model.labels_, labels) for labels in others]
            least.append(min(scores))
            yield [name, f"{model.n_clusters_}{', natural' * model.choice_.is_clear}", *(f"{s:.2f}" for s in scores)]

    columns = ["table", "k found", "another seed", "row order", "column order", "derived pair", "that k given"]
    print_table("Exports: agreement with the first result", columns, rows())
    print_verdict("The least agreement", f"{min(least):.2f}", "0.8", min(least) >= 0.8)


PARTS = shapes, wide, classes, clouds, exports
