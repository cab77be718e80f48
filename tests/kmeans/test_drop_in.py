"""Programs written for scikit-learn's KMeans, with only the import changed."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from covey import KMeans

TABLE, SPECIES = load_iris(return_X_y=True, as_frame=True)


def test_every_public_name_and_default_is_there():
    ours, theirs = KMeans(3).fit(TABLE), sklearn.cluster.KMeans(3).fit(TABLE)
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(ours))
    assert theirs.get_params().items() <= ours.get_params().items()
    for name in ("cluster_centers_", "labels_", "feature_names_in_"):
        assert (getattr(ours, name).shape, getattr(ours, name).dtype) == (
            getattr(theirs, name).shape,
            getattr(theirs, name).dtype,
        )


@pytest.mark.parametrize(
    "options",
    [
        {"init": "random", "n_init": 10},
        {"n_init": "auto", "algorithm": "elkan"},
        {"init": lambda X, k, random_state: X[random_state.permutation(len(X))[:k]], "n_init": 2},
        {"init": TABLE.iloc[[0, 50, 100]], "n_init": 1},
        {"init": TABLE.iloc[[0, 50, 100]].to_numpy().tolist(), "n_init": 1},
        {"max_iter": 50, "tol": 0, "verbose": False, "random_state": np.random.RandomState(1)},
    ],
)
def test_the_same_settings_cost_no_more(options):
    ours, theirs = (estimator(3, **{"random_state": 0} | options) for estimator in (KMeans, sklearn.cluster.KMeans))
    weights = pd.Series(np.linspace(1, 2, len(TABLE)))
    assert ours.fit(TABLE, None, weights).inertia_ <= theirs.fit(TABLE, None, weights).inertia_ * (1 + 1e-9)
    np.testing.assert_array_equal(ours.fit_predict(TABLE, sample_weight=weights), ours.labels_)
    np.testing.assert_array_equal(ours.fit_transform(TABLE, sample_weight=weights).argmin(axis=1), ours.labels_)


def test_a_pipeline_gives_frames_with_named_columns():
    pipeline = make_pipeline(StandardScaler(), KMeans(3, random_state=0)).set_output(transform="pandas")
    distances = clone(pipeline).fit_transform(TABLE[::2], kmeans__sample_weight=np.ones(75))
    assert list(distances.columns) == ["kmeans0", "kmeans1", "kmeans2"]
    assert distances.index.equals(TABLE[::2].index)
    pipeline.fit(TABLE)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pipeline)).predict(TABLE), pipeline[-1].labels_)


def test_a_grid_search_runs_in_two_processes():
    pipeline = make_pipeline(KMeans(random_state=0), LogisticRegression(max_iter=1000)).fit(TABLE, SPECIES)
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [1, 8]}, cv=folds, n_jobs=2, error_score="raise")
    assert search.fit(TABLE, SPECIES).best_params_ == {"kmeans__n_clusters": 8}
    assert search.best_score_ > 0.9
