"""A fit that fails or is interrupted leaves every estimator as it was."""

import copy
import inspect
import itertools
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from storage.old_files import CLASSES, ESTIMATORS, POINTS, answers, fitted_on_points
from storage.same_state import assert_same

import covey

WIDER = np.c_[POINTS[::-1] * 3, POINTS[:, :1] ** 2]
CALLS = [
    (name, method)
    for name in ESTIMATORS
    for method in ("fit", "partial_fit", "fit_predict", "fit_transform")
    if hasattr(getattr(covey, name)(), method)
]


@contextmanager
def failing_at(turn, error):
    """Raise once this many of covey's functions have begun in this thread. It yields their count."""
    count = itertools.count()

    def trace(frame, event, argument):
        is_ours = frame.f_globals.get("__name__", "").startswith("covey.")
        is_generator = frame.f_code.co_flags & inspect.CO_GENERATOR  # one that is being closed cannot raise
        if is_ours and not is_generator and next(count) == turn:
            raise error

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield count
    finally:
        sys.settrace(earlier)


def count_calls(model, method, *arguments):
    getattr(copy.deepcopy(model), method)(*arguments)  # compiles
    twin = copy.deepcopy(model)
    with failing_at(-1, None) as count:
        getattr(twin, method)(*arguments)
    return next(count)


@pytest.mark.parametrize(("name", "method"), CALLS)
def test_a_failure_at_any_stage_changes_nothing(name, method):
    model = fitted_on_points(name).set_params(n_jobs=1)
    rows = POINTS[::-1] * 3 if method == "partial_fit" else WIDER
    labels = answers(model, POINTS)
    before = copy.deepcopy(model)
    n_calls = count_calls(model, method, rows, CLASSES)
    for share in 0.02, 0.3, 0.6, 0.95:
        with pytest.raises(MemoryError), failing_at(int(share * n_calls), MemoryError):
            getattr(model, method)(rows, CLASSES)
        assert_same(model, before)
    np.testing.assert_array_equal(answers(model, POINTS), labels)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_interrupted_first_fit_leaves_it_unfitted(name):
    model = clone(fitted_on_points(name))
    with pytest.raises(KeyboardInterrupt), failing_at(20, KeyboardInterrupt):
        model.fit(POINTS, CLASSES)
    assert vars(model).keys() == model.get_params(deep=False).keys()


@pytest.mark.parametrize("name", ["ThresholdClustering", "AutomataClustering", "Forel", "KMeans", "FuzzyCMeans"])
def test_old_centres_never_meet_rows_of_the_failed_width(name):
    model = fitted_on_points(name)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.r_[WIDER, [[np.nan] * 3]])
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(WIDER)


def test_a_failed_batch_leaves_no_trace_in_later_ones():
    model, twin = (covey.KMeans(3, random_state=0, n_jobs=1).partial_fit(POINTS) for _ in range(2))
    n_calls = count_calls(model, "partial_fit", POINTS + 50)
    with pytest.raises(MemoryError), failing_at(n_calls - 3, MemoryError):
        model.partial_fit(POINTS + 50)
    assert_same(model.partial_fit(POINTS - 50).cluster_centers_, twin.partial_fit(POINTS - 50).cluster_centers_)


def test_a_failed_recut_changes_nothing():
    model = covey.AgglomerativeClustering(3).fit(POINTS)
    n_calls = count_calls(model, "recut", 7)
    with pytest.raises(KeyboardInterrupt), failing_at(n_calls - 1, KeyboardInterrupt):
        model.recut(7)
    assert model.n_clusters == model.n_clusters_ == model.labels_.max() + 1 == 3


class Impatient(covey.MemeticSearch):
    def run(self, model, budget, rng, starts):
        super().run(model, budget, rng, starts)
        raise KeyboardInterrupt


@pytest.mark.parametrize("method", ["fit", "fit_predict", "fit_transform"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_ctrl_c_in_a_search_keeps_its_best_for_every_row(method, metric):
    weights = np.arange(len(WIDER)) % 4 * 100.0
    model = covey.KMeans(3, metric=metric, random_state=0).fit(POINTS).set_params(search=Impatient())
    with pytest.raises(KeyboardInterrupt) as caught:
        getattr(model, method)(WIDER, sample_weight=weights)
    assert caught.type is KeyboardInterrupt
    costs = cdist(WIDER, model.cluster_centers_, "sqeuclidean" if metric == "euclidean" else metric)
    np.testing.assert_array_equal(model.labels_, costs.argmin(axis=1))
    assert model.inertia_ == pytest.approx(weights @ costs.min(axis=1))
    assert model.cluster_sizes_.sum() == pytest.approx(weights.sum())


def test_ctrl_c_in_a_segmenters_search_undoes_its_fit():
    model = covey.Segmenter(3).fit(POINTS).set_params(method_params={"search": Impatient()})
    before = copy.deepcopy(model)
    with pytest.raises(KeyboardInterrupt):
        model.fit(WIDER)
    assert_same(model, before)


def test_a_warning_names_the_callers_line():
    with pytest.warns(ConvergenceWarning) as caught:
        covey.KMeans(3).fit_transform([[0], [0], [1]])
    assert caught[0].filename == __file__
