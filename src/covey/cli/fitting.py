"""The work of `covey fit`: clustering a table into segments or its cells as given, and writing the results."""

import copy
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import covey
from covey.cli.console import note
from covey.cli.label_files import write_labels
from covey.cli.logs import about_rollup, remark_on
from covey.cli.options import MODEL, REPORT, SUMMARY
from covey.cli.results_folder import replacing_results, write_summary
from covey.cli.source import Source
from covey.evaluation.choosing import KChoice
from covey.evaluation.partition import cluster_sizes
from covey.methods import METHODS, build_estimator, find_method, method_of, sets_limits
from covey.segments.clustering import with_own_count
from covey.segments.explanation import summarise
from covey.segments.labelling import fit_chunks
from covey.segments.logs import fit_customers
from covey.tables.cells.spellings import Spelling
from covey.tables.columns.aggregates import GROUP_ROWS
from covey.tables.columns.changes import ChangedColumnError
from covey.tables.columns.roles import infer_roles
from covey.tables.frames import as_numbers, list_widths, number_names, sample_places
from covey.tables.io.chunks import Numbers, table_numbers
from covey.tables.io.formats import are_unnamed

CHOOSING_ROWS = 20_000


class Fitted(NamedTuple):
    model: Any
    rows: Any
    """What the model was fitted on."""
    labels_at: Callable[[slice], pl.DataFrame]
    """The columns to add to a stretch of the rows."""
    summary: dict[str, Any]
    choice: KChoice | None = None
    owners: np.ndarray | None = None
    """For each line of a log, the place of its customer among the rows."""


def fit_segments(model: Any, source: Source, earlier: Any, progress: Any, quiet: bool) -> Fitted:
    settings = {"previous": earlier, "progress": progress, "spellings": source.spellings}
    try:
        if model.by is None:
            model.fit(source.table, **settings)
            return Fitted(model, source.table, model.assignments_at, summarise(model))
        rolled = fit_customers(model, source.cells, **settings)
    except ChangedColumnError as error:
        raise ValueError(f"{error.change} Correct it, or leave out --previous.") from error
    remark_on(rolled, model.recipe_, quiet)
    summary = {"rollup": about_rollup(model.recipe_, rolled.customers.height)} | summarise(model)
    return Fitted(model, rolled.customers, model.assignments_at, summary, owners=rolled.owners)


def fit_raw(
    source: Source,
    table: Any,
    k: int | None,
    k_range: tuple[int, int] | None,
    method: str,
    parameters: dict[str, Any],
    shared: dict[str, Any],
    balance_by: str | None = None,
) -> Fitted:
    """Cluster `table`, the source's raw columns. `shared` are the settings that a method gets only if it has them."""
    takes_numbers = find_method(method).takes == "numbers"
    loads = None
    if has_limits := sets_limits(parameters):
        from covey.cli import limits

        table, loads = limits.without_loads(source, table, balance_by)
    data, names = _numbers(table, source) if takes_numbers else (table, [])
    choice = None
    if (own := with_own_count(method, parameters, has_count=bool(k or k_range))) is not None:
        parameters = own
    elif k is None:
        if not takes_numbers:
            raise ValueError(f"With --raw, the method {method} needs -k.")
        metric = "cosine" if parameters.get("metric") == "cosine" else "euclidean"
        choice = covey.choose_k(_fair_sample(data, shared["random_state"]), k_range, metric=metric, **shared)
        k = choice.best_cut if k_range else choice.k
        if has_limits:
            k = limits.count_within(choice.best_cut, k_range, parameters, loads, len(data))
            choice = choice if k == choice.k else None  # It would explain another number.

    model = build_estimator(method, k, parameters, **shared)
    if isinstance(data, Numbers):
        fit_chunks(model, data.rows, table.scheduler)
        labels = model.labels_
    else:
        labels = np.asarray(model.fit_predict(data, **({} if loads is None else {"loads": loads})))
    usual = (Spelling(), Spelling("."))
    if spellings := {
        name: each for name, each in source.spellings.items() if name in table.columns and each not in usual
    }:
        model.spellings_ = spellings  # `covey predict` reads new files alike.
    if not find_method(method).summarises or cluster_sizes(labels).min(initial=GROUP_ROWS) < GROUP_ROWS:
        note(f"With --raw, the model of {method} can hold rows of the file. Share it only as you would the file.")
    if not are_unnamed(names):
        model.feature_names_in_ = np.array(names, object)  # `covey predict` finds them by name.
        if not source.is_long:
            data = table if names == table.columns else pl.from_numpy(data, names, orient="row")
    return Fitted(
        model, data, lambda rows: pl.DataFrame({"cluster": labels[rows]}), _summary(model, labels, choice), choice
    )


def _numbers(table: Any, source: Source) -> tuple[Any, list[str]]:
    if source.is_long:
        numbers = table_numbers(table, in_place=table.scheduler is not None)
        return numbers, numbers.columns
    return as_numbers(table, source.locate), number_names(table.columns, list_widths(table))


def _fair_sample(data: np.ndarray | Numbers, seed: int) -> np.ndarray:
    if isinstance(data, np.ndarray):
        return data
    return data.take(np.sort(np.random.default_rng(seed).choice(len(data), min(len(data), CHOOSING_ROWS), False)))


def _summary(model: Any, labels: np.ndarray, choice: KChoice | None) -> dict[str, Any]:
    sizes = cluster_sizes(labels)
    cost = getattr(model, "inertia_", None)
    n_found = int(np.count_nonzero(sizes))
    verdict = f"{n_found} cluster{'s' * (n_found != 1)} in {len(labels):,} rows"
    verdict += "." if cost is None else f", at a cost of {cost:.7g}."
    if choice is not None and not choice.clear:
        verdict += f" There are no clear clusters; the best cut of the continuum is -k {choice.best_cut}."
    evidence = {} if choice is None else {"clear": choice.clear, "candidates": choice.candidates}
    if method_of(model) is METHODS["auto"]:
        verdict += f" {model.verdict_}"
        evidence = {"clear": model.is_clear_, "considered": [each._asdict() for each in model.candidates_]}
    return {"n_clusters": n_found, "sizes": sizes.tolist(), "inertia": cost, "verdict": verdict, **evidence}


def write_results(
    fitted: Fitted, summary: dict[str, Any], source: Source, file: Path, labels_path: Path, labels_only: bool
) -> list[str]:
    """Write into the labels' folder, and return the files' names. None is replaced until all are whole."""
    out = labels_path.parent
    has_failed = Event()
    with replacing_results(out, file) as scratch, ThreadPoolExecutor(1) as pool:
        # Polars writes without the GIL, so the report is drawn meanwhile.
        writing = pool.submit(write_labels, fitted, source, scratch / labels_path.name, labels_only, has_failed)
        try:
            write_summary(summary, scratch / SUMMARY)
            if not _would_leak(fitted):
                covey.save(_without_labels(fitted.model) if source.is_long else fitted.model, scratch / MODEL)
            if not labels_only:
                from covey.report import write_report

                write_report(fitted.model, fitted.rows, scratch / REPORT, title=summary["file"], choice=fitted.choice)
            writing.result()
        except BaseException:
            has_failed.set()  # Otherwise Ctrl-C would wait for the last row.
            raise
        written = sorted(path.name for path in scratch.iterdir())
    return written


def _without_labels(model: Any) -> Any:
    """They would make the model's file grow with the rows."""
    model = copy.copy(model)
    del model.labels_
    return model


def _would_leak(fitted: Fitted) -> bool:
    """A model of raw categories keeps every value. Warn if some are identifiers or texts."""
    if method_of(fitted.model).takes == "numbers":
        return False
    rows = fitted.rows[sample_places(fitted.rows, np.random.default_rng(0))]
    columns = infer_roles(rows[:, fitted.model.is_categorical_.tolist()], {})
    private = [repr(column.name) for column in columns if column.role in ("identifier", "free text")]
    if private:
        note(f"Warning: {MODEL} is not written, as it would hold the values of {', '.join(private)}; --ignore them.")
    return bool(private)
