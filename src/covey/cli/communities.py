"""The work of `covey fit` and `covey predict` on an edge list: a cluster for each vertex."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import covey
from covey.cli.console import note, printable, step
from covey.cli.edge_list import EdgeList
from covey.cli.options import MODEL, REPORT, SUMMARY
from covey.cli.results_folder import about_run, replacing_results, write_summary
from covey.core.base import is_array, require
from covey.graph.voting import spread
from covey.methods import build_estimator
from covey.tables.io.outputs import replacing
from covey.tables.io.writing import check_capacity, write_table


def fit_edges(
    edges: EdgeList,
    k: int | None,
    parameters: dict[str, Any],
    shared: dict[str, Any],
    file: Path,
    labels_path: Path,
    labels_only: bool,
    quiet: bool,
) -> None:
    """Cluster the vertices and write the results. `shared` are as for `fit_raw`."""
    names, graph = edges
    check_capacity(labels_path, len(names), 2)
    if k is not None and k > len(names):
        raise ValueError(f"-k is {k:,}, but the graph has only {len(names):,} vertices.")
    with step("Clustering", quiet, has_own_bar=True):
        began = time.perf_counter()
        model = build_estimator("leiden", k, parameters | {"affinity": "precomputed"}, **shared).fit(graph)
        seconds = round(time.perf_counter() - began, 3)
    model.vertex_names_ = np.array(names.to_list(), object)
    n_edges = (graph.nnz + int(np.count_nonzero(graph.diagonal()))) // 2
    verdict = f"{model.n_clusters_:,} cluster{'s' * (model.n_clusters_ != 1)} in the graph, "
    verdict += f"with a modularity of {model.modularity_:.4f}."
    summary = about_run(file, shared["random_state"]) | {
        "method": "leiden",
        "n_vertices": len(names),
        "n_edges": n_edges,
        "seconds": seconds,
        "n_clusters": model.n_clusters_,
        "sizes": np.bincount(model.labels_).tolist(),
        "modularity": model.modularity_,
        "resolution": model.resolution_,
        "verdict": verdict,
    }
    with step("Writing", quiet), replacing_results(labels_path.parent, file) as scratch:
        write_table(pl.DataFrame({"vertex": names, "cluster": model.labels_}), scratch / labels_path.name)
        write_summary(summary, scratch / SUMMARY)
        covey.save(model, scratch / MODEL)
        if not labels_only:
            from covey.report.communities import render

            (scratch / REPORT).write_text(render(model, graph, n_edges, str(summary["file"])), encoding="utf-8")
        written = sorted(path.name for path in scratch.iterdir())
    note(f"{MODEL} holds the vertices' names. Share it only as you would the file.")
    if not quiet:
        print(verdict)
        print(printable(f"Wrote {', '.join(written)} to {labels_path.parent}"))


def predict_edges(model: Any, edges: EdgeList, out: Path, inputs: list[Path], quiet: bool) -> None:
    """A vertex that was fitted keeps its cluster, and new ones follow their edges."""
    names, graph = edges
    check_capacity(out, len(names), 2)
    require("vertex_names_", is_array(np.asarray(model.vertex_names_), "OU", len(model.labels_)))
    fitted = pl.DataFrame({"vertex": pl.Series(list(model.vertex_names_), dtype=pl.String), "cluster": model.labels_})
    known = names.to_frame().join(fitted.unique("vertex"), "vertex", "left", maintain_order="left")["cluster"]
    if known.null_count() == len(names):
        raise ValueError("The model is of an edge list, and none of its vertices is in this file.")
    labels = spread(graph, known.fill_null(-1).to_numpy())
    with replacing(out.parent, inputs) as scratch:
        write_table(pl.DataFrame({"vertex": names, "cluster": labels}), scratch / out.name)
    if not quiet:
        if n_apart := np.count_nonzero(labels < 0):
            print(f"The cluster is -1 for the {n_apart:,} from which no path leads to a fitted vertex.")
        print(printable(f"Wrote {len(names):,} vertices, {known.null_count():,} of them new, to {out}"))
