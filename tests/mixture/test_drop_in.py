"""Programs written for scikit-learn's GaussianMixture, each run with both classes."""

import pickle

import numpy as np
import pytest
import sklearn.mixture
from sklearn.base import clone
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covey

X, y = make_blobs(300, n_features=3, centers=3, random_state=1)
KINDS = "full", "tied", "diag", "spherical"
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def select_by_bic(GaussianMixture):
    grid = {"n_components": range(2, 5), "covariance_type": ["diag", "spherical"]}
    search = GridSearchCV(GaussianMixture(random_state=0), grid, scoring=lambda model, X: -model.bic(X), cv=2, n_jobs=2)
    return search.fit(X).best_params_["n_components"], search.best_score_, search.best_estimator_.aic(X)


def frames_in_a_pipeline(GaussianMixture):
    frame = load_iris(as_frame=True).data
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(2, random_state=0)).set_output(transform="pandas")
    labels = pipeline.fit_predict(frame)
    pipeline = pickle.loads(pickle.dumps(pipeline))
    assert list(pipeline[-1].feature_names_in_) == list(frame)
    assert (pipeline.predict_proba(frame).argmax(axis=1) == labels).all()
    return pipeline.score(frame), *pipeline.score_samples(frame)[:5], *sorted(np.bincount(labels))


def cross_validate(GaussianMixture):
    return cross_val_score(clone(GaussianMixture(3, n_init=2, random_state=np.random.RandomState(0))), X, cv=3)


def start_from_class_means(GaussianMixture):
    model = GaussianMixture(3, covariance_type="tied", max_iter=20, random_state=0, verbose=2, verbose_interval=1)
    model.means_init = np.array([X[y == j].mean(axis=0) for j in range(3)])
    return np.mean(model.fit(X, y).predict(X) == y), *model.covariances_.ravel()


def watch_each_step(GaussianMixture):
    start = {"weights_init": [0.2, 0.3, 0.5], "means_init": X[:3].tolist(), "precisions_init": [np.eye(3)] * 3}
    model = GaussianMixture(3, max_iter=1, warm_start=True, tol=1e-3, reg_covar=1e-6, **start)
    steps = [(model.fit(X).lower_bound_, model.converged_, model.n_iter_) for _ in range(30)]
    assert steps[-1][1]
    return np.array(steps, float)


def look_at_each_start(GaussianMixture):
    starts = "kmeans", "k-means++", "random", "random_from_data"
    models = [GaussianMixture(3, init_params=start, tol=1e-9, max_iter=0, random_state=0).fit(X) for start in starts]
    return [(*model.means_.shape, model.n_iter_, model.converged_) for model in models]


def generate_rows(GaussianMixture):
    found = []
    for kind in KINDS:
        model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
        rows, components = model.sample(500)
        found += [*rows.shape, adjusted_rand_score(components, model.predict(rows)) > 0.98, len(model.sample()[0])]
        found += [*model.covariances_.shape, *model.precisions_.shape, *model.precisions_cholesky_.shape]
    return found


def rebuild_from_stored_float32(GaussianMixture):
    fitted, model = GaussianMixture(3, random_state=0).fit(X), GaussianMixture(3, random_state=0)
    for name in "means_", "covariances_", "precisions_cholesky_":
        setattr(model, name, getattr(fitted, name).astype(np.float32))
    model.weights_ = fitted.weights_.astype(np.float32)
    return model.score(X), model.bic(X), len(model.sample(9)[0])


@pytest.mark.parametrize(
    "program",
    [
        select_by_bic,
        frames_in_a_pipeline,
        cross_validate,
        start_from_class_means,
        watch_each_step,
        look_at_each_start,
        generate_rows,
        rebuild_from_stored_float32,
    ],
)
def test_only_the_import_changes(program):
    ours, theirs = program(covey.GaussianMixture), program(sklearn.mixture.GaussianMixture)
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), 2e-3, 2e-3)


def test_a_warm_start_of_another_size_is_named():
    model = covey.GaussianMixture(2, warm_start=True, random_state=0).fit(X)
    with pytest.raises(ValueError, match="warm_start continues 2 components"):
        model.set_params(n_components=3).fit(X)
