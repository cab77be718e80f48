"""In a forked child every call works, or fails at once with the cause."""

import multiprocessing
import os
import subprocess
import sys
import threading
import warnings

import numpy as np
import polars as pl
import pytest
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

import covey
from covey.forks import forwarded_after_fork
from covey.jit.compiler import kernel
from covey.methods import METHODS
from covey.tables.example import example_table

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Python forks its workers only on Linux"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded", "ignore:Using fork"),
]

X = np.random.default_rng(0).normal(size=(60, 3))
FRAME = pl.DataFrame(X)
CLASSES = np.arange(60) % 2


def in_child(work):
    """What `work` returns in a daemon, such as a pool's worker, that is forked now."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()), daemon=True)
    child.start()
    sender.close()
    try:
        assert receiver.poll(120), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()
        receiver.close()


def failure_of(call):
    try:
        call()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "none"


@pytest.fixture(scope="module")
def table():
    return example_table(400)


@pytest.fixture(scope="module")
def segmenter(table):
    return covey.Segmenter(4, random_state=0).fit(table)


def test_fitted_models_label_tables_as_in_the_parent(segmenter, table, tmp_path):
    classifier = covey.TableClassifier(random_state=0).fit(FRAME, CLASSES)
    covey.save(segmenter, tmp_path / "model.covey")
    levels = pl.DataFrame({"word": ["a", None, "b", "c"] * 1500, "count": [1, 2, None, 2] * 1500})
    few = levels[:50]
    incomplete = table.drop("yearly_spend")

    def work():
        return [
            segmenter.predict(table),
            segmenter.predict(table.to_dict(as_series=False)),
            segmenter.assign(table)["cluster_name"].to_list(),
            segmenter.prepare(table),
            covey.load(tmp_path / "model.covey").predict(table),
            classifier.predict(FRAME),
            classifier.predict_proba(FRAME),
            classifier.assign(FRAME)["probability"].to_list(),
            covey.KModes(2, random_state=0).fit(levels).labels_,
            covey.KPrototypes(2, random_state=0).fit(levels).labels_,
            covey.gower_distances(few),
            failure_of(lambda: segmenter.predict(incomplete)),
        ]

    expected = work()
    assert expected[-1].startswith("ValueError")
    np.testing.assert_equal(in_child(work), expected)


@forwarded_after_fork
def warn_and_name_the_process(argument=None):
    print("this must not reach the reply")
    warnings.warn("mind this", FutureWarning, stacklevel=1)
    return os.getpid()


def test_forwarded_calls_share_one_process_and_bring_their_warnings_back(segmenter, monkeypatch):
    def work():
        with pytest.warns(FutureWarning, match="mind this"):
            processes = {warn_and_name_the_process(), warn_and_name_the_process(), os.getpid()}
        return len(processes), failure_of(lambda: warn_and_name_the_process(lambda: None))

    monkeypatch.syspath_prepend(os.path.dirname(os.path.dirname(__file__)))
    n_processes, failure = in_child(work)
    assert n_processes == 2
    assert failure.startswith("RuntimeError: Polars cannot run")


def test_other_calls_that_need_polars_name_the_cause(segmenter, table, tmp_path):
    FRAME.write_csv(path := tmp_path / "rows.csv")
    square = pl.DataFrame(abs(X[:, :1] - X[:, 0]))
    estimators = {getattr(covey, method.estimator) for method in METHODS.values()} - {covey.KModes, covey.KPrototypes}
    calls = [lambda estimator=estimator: estimator().fit(FRAME) for estimator in estimators]
    calls += [
        lambda: covey.Segmenter().fit(table),
        lambda: covey.TableClassifier().fit(X, CLASSES),
        lambda: covey.read_table(path),
        lambda: covey.KMeans(2).fit(path),
        lambda: covey.KMeans(2, init=FRAME[:2]).fit(X),
        lambda: covey.DBSCAN(metric="precomputed").fit(square),
        lambda: covey.linkage(square),
        lambda: covey.silhouette_score(FRAME, CLASSES),
        lambda: covey.choose_k(FRAME),
        lambda: covey.compare(FRAME, n_clusters=2),
        lambda: covey.compare(X, ["kmeans"], 2, n_runs=2, max_evaluations=2).table,
        lambda: covey.write_report(segmenter, table, tmp_path / "report.html"),
        lambda: segmenter.profiles_,
        example_table,
    ]
    (failure,) = in_child(lambda: set(map(failure_of, calls)))
    assert failure.startswith("RuntimeError: Polars cannot run in this process, which was forked")
    assert "spawn" in failure


_FORK = """
import os, signal, sys
import polars as pl
{parent}
if not os.fork():
    signal.alarm(100)
    import covey
    try:
        print(covey.read_table(sys.argv[1]).height)
    except RuntimeError as error:
        print(error)
    sys.exit()
assert os.wait()[1] == 0
"""


@pytest.mark.parametrize(
    ("parent", "expected"),
    [
        ("import covey; covey.read_table", "60"),
        ("pl.read_csv(sys.argv[1])", "Polars cannot run"),
        ("import covey; covey.read_table; pl.thread_pool_size()", "Polars cannot run"),
    ],
    ids=["pool not started", "covey imported in the child", "pool started by the program"],
)
def test_only_a_started_pool_stops_the_child(parent, expected, tmp_path):
    FRAME.write_csv(path := tmp_path / "rows.csv")
    command = [sys.executable, "-c", _FORK.format(parent=parent), path]
    assert subprocess.check_output(command, text=True).startswith(expected)


@pytest.mark.parametrize("lock", [global_compiler_lock, ffi.lib._lock], ids=["Numba", "LLVM"])
def test_a_child_can_compile_though_another_thread_was_compiling(lock):
    is_held = threading.Event()

    def hold():
        with lock:
            is_held.set()
            threading.Event().wait(0.5)

    threading.Thread(target=hold).start()
    is_held.wait()
    assert in_child(lambda: kernel(lambda value: value + 1)(1)) == 2
