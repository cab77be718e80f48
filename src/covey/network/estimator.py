"""The network classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from covey.core import validation as check
from covey.core.base import CheckedEstimator, UnsoundModel, all_or_nothing, is_array, require
from covey.core.capacity import require_memory
from covey.core.rows import largest_magnitude
from covey.network import training
from covey.network.layers import Examples, Shape, probabilities, standard_scale
from covey.search.population import PopulationSearch

_MAX_HIDDEN = 2**20
_BYTES_A_WEIGHT = 600  # the search for starting weights holds some seventy networks


class NetworkClassifier(ClassifierMixin, CheckedEstimator):
    """A back-propagation network with one hidden layer, whose starting weights come from a population search.

    It standardises its inputs, has tanh hidden units and a softmax output, and trains by Adam on the cross-entropy.
    Every error that it reports or searches on is the mean squared difference between probabilities and one-hot classes.

    Parameters
    ----------
    n_hidden : int, default=32
        The number of hidden units.
    init : {"ga-pso", "ga", "pso", "random"}, HybridSearch, GeneticSearch or SwarmSearch, default="ga-pso"
        The search for starting weights. Each named one scores 520 networks, on a sample of the rows.
    learning_rate : float, default=0.015
    alpha : float, default=0.7
        The L2 penalty: ``alpha / 2`` times the squared weights is added to the cross-entropy summed over all rows.
        Below 100 rows it shrinks in proportion.
    batch_size : int, optional
        By default from 32 to 512, growing with the number of rows.
    max_iter : int, default=500
        The most epochs.
    early_stopping : bool, default=True
        Hold rows out to find the best number of epochs, then train on all rows for that many.
        If false, or if the classes are too small to spare a row, stop when the training error stops falling.
    validation_fraction : float, default=0.2
        The share of each class to hold out.
    n_iter_no_change : int, optional
        By default from 50 down to 10, as epochs grow longer.
    tol : float, default=1e-4
        Stop after `n_iter_no_change` epochs in which the error has not fallen by `tol`.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Threads for scoring and predicting; by default all usable cores. It never changes a result.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    mean_, scale_ : ndarray of shape (n_features,)
        The network's inputs are ``(X - mean_) / scale_``.
    coefs_, intercepts_ : list of two ndarrays
        The hidden and the output layer, with a column for each unit.
    search_errors_ : ndarray of shape (n_improvements, 2)
        The evaluations and the error at each improvement of the starting weights.
    training_errors_, validation_errors_, test_errors_ : ndarray of shape (n_iter_,)
        The error curves, empty where there were no such rows. The training error is taken during each epoch.
    n_iter_ : int
        The epochs until training stopped.
    best_iteration_ : int
        The epochs that the final network was trained for.

    References
    ----------
    Lü Lixin and Jiang Hong, "基于改进人工神经网络的大数据聚类方法研究", Journal of Anyang Normal University, 2022 (5).
    `HybridSearch` states how we read its formulas.
    """

    _fitted_attribute = "coefs_"

    def __init__(
        self,
        n_hidden: int = 32,
        *,
        init: str | PopulationSearch = "ga-pso",
        learning_rate: float = 0.015,
        alpha: float = 0.7,
        batch_size: int | None = None,
        max_iter: int = 500,
        early_stopping: bool = True,
        validation_fraction: float = 0.2,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.init = init
        self.learning_rate = learning_rate
        self.alpha = alpha
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Any, y: Any, *, X_test: Any = None, y_test: Any = None) -> Self:
        """Train the network. `X_test` and `y_test` only fill `test_errors_`: they never affect the result."""
        X, y = self._check_examples(X, y, reset=True)
        schedule = self._schedule(len(X))
        search = self._search()
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        names, classes = np.unique(y, return_inverse=True)
        if len(names) < 2:
            raise ValueError(f"y has only one class, {names.tolist()[0]!r}. A classifier needs at least two.")
        n_hidden = check.check_integer("n_hidden", self.n_hidden, 1, _MAX_HIDDEN)
        shape = Shape(n_inputs=X.shape[1], n_hidden=n_hidden, n_classes=len(names))
        job = f"A network of {shape.n_weights:,} weights"
        require_memory(_BYTES_A_WEIGHT * shape.n_weights, job, "Lower n_hidden.")
        mean, scale = standard_scale(X)
        examples = Examples(X, classes, mean, scale, shape)
        test = None
        if X_test is not None or y_test is not None:
            X_test, test_classes = self._test_rows(X_test, y_test, names)
            test = Examples(X_test, test_classes, mean, scale, shape)

        rng = check.random_generator(self.random_state)
        n_threads = check.check_jobs(self.n_jobs)
        learning, held_out = training.split(classes, self.validation_fraction if self.early_stopping else 0, rng)
        start, record = training.starting_weights(examples, learning, search, rng.spawn(1)[0], n_threads)
        weights, curves = training.fit(examples, learning, held_out, test, start, schedule, rng, n_threads)
        if not np.isfinite(weights).all():
            raise ValueError("Training diverged. Lower learning_rate or alpha.")

        self.classes_ = names
        self.mean_ = mean
        self.scale_ = scale
        self.coefs_, self.intercepts_ = shape.layers(weights)
        self.search_errors_ = np.array([(step.evaluations, step.cost) for step in record.history]).reshape(-1, 2)
        self.training_errors_ = np.array(curves.training)
        self.validation_errors_ = np.array(curves.validation)
        self.test_errors_ = np.array(curves.test)
        self.n_iter_ = len(curves.training)
        self.best_iteration_ = curves.best_epoch
        return self

    def _check_state(self) -> None:
        d = self.n_features_in_
        n_hidden = len(self.intercepts_[0])
        n_classes = len(self.classes_)
        require("classes_", isinstance(self.classes_, np.ndarray) and self.classes_.ndim == 1 and n_classes > 1)
        require("mean_", is_array(self.mean_, "f", d))
        require("scale_", is_array(self.scale_, "f", d))
        shapes = [(d, n_hidden), (n_hidden, n_classes), (n_hidden,), (n_classes,)]
        layers = *self.coefs_, *self.intercepts_
        if not n_hidden or [layer.shape for layer in layers] != shapes:
            raise UnsoundModel("coefs_", "and intercepts_ do not fit each other or its features; fit it again")
        values = np.concatenate([self.mean_, self.scale_, *layers], axis=None, dtype=np.float64)
        if not (np.isfinite(values).all() and self.scale_.all()):
            raise UnsoundModel("mean_, scale_, coefs_ and intercepts_", "must be finite, and no scale zero")

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each class, in the order of `classes_`."""
        self._check_fitted()
        X = check.check_rows(self, X, reset=False, accept_sparse=False)
        return probabilities(X, self.mean_, self.scale_, self.coefs_, self.intercepts_, check.check_jobs(self.n_jobs))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _check_examples(self, X: Any, y: Any, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in "biuU":
            y = validate_data(NetworkClassifier(), y=y)  # which would reset this one's names of features
        X = check.check_rows(self, X, reset, accept_sparse=False)
        if len(X) != len(y):
            raise ValueError(
                f"X has {len(X):,} rows, but there are {len(y):,} classes: inconsistent numbers of samples."
            )
        largest_magnitude(X)
        return X, y

    def _schedule(self, n_rows: int) -> training.Schedule:
        if check.check_number("validation_fraction", self.validation_fraction) >= 1:
            raise ValueError(f"validation_fraction must be below 1, not {self.validation_fraction!r}.")
        size = self.batch_size
        patience = self.n_iter_no_change
        size = training.default_batch_size(n_rows) if size is None else check.check_integer("batch_size", size, 1)
        patience = training.default_patience(n_rows / size) if patience is None else patience
        return training.Schedule(
            learning_rate=check.check_number("learning_rate", self.learning_rate),
            alpha=check.check_number("alpha", self.alpha, allow_zero=True),
            batch_size=size,
            max_iter=check.check_integer("max_iter", self.max_iter, 1),
            tol=check.check_number("tol", self.tol, allow_zero=True),
            patience=check.check_integer("n_iter_no_change", patience, 1),
        )

    def _search(self) -> PopulationSearch | None:
        if isinstance(self.init, PopulationSearch):
            return self.init
        return training.INITS[check.check_choice("init, unless it is a search object,", self.init, training.INITS)]

    def _test_rows(self, X: Any, y: Any, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if X is None or y is None:
            raise ValueError("X_test and y_test must be given together.")
        X, y = self._check_examples(X, y, reset=False)
        if len(unknown := y[~np.isin(y, names)]):
            raise ValueError(f"y_test has the class {unknown.tolist()[0]!r}, which y does not.")
        return X, names.searchsorted(y)
