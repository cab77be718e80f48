import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey.network import training
from covey.network.kernels import train
from covey.network.layers import Examples, Shape, probabilities
from covey.network.training import split

WINE = load_wine(return_X_y=True)


@parametrize_with_checks([covey.NetworkClassifier(), covey.NetworkClassifier(8, init="random")])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def chances(X, shape, weights):
    (first, second), (offsets, biases) = shape.layers(weights)
    return softmax(np.tanh(X @ first + offsets) @ second + biases, axis=1)


def random_network(shape, n_rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, shape.n_inputs)), rng.integers(shape.n_classes, size=n_rows)
    weights = rng.uniform(-1, 1, shape.n_weights) * shape.weight_limits()
    return X, y, weights, Examples(X, y, np.zeros(shape.n_inputs), np.ones(shape.n_inputs), shape)


@pytest.mark.parametrize("shape", [Shape(1, 1, 2), Shape(5, 7, 3), Shape(31, 32, 4), Shape(40, 33, 35)])
def test_errors_and_probabilities_match_numpy(shape):
    X, y, weights, examples = random_network(shape, 75)
    networks = np.array([weights, -3 * weights])
    truth = np.eye(shape.n_classes)[y]
    expected = [np.mean((chances(X, shape, network) - truth) ** 2) for network in networks]
    np.testing.assert_allclose(examples.errors(networks, examples.all_rows, 1), expected, rtol=1e-4)
    frame = np.full(shape.n_inputs, 5.0), np.full(shape.n_inputs, 2.0)
    found = probabilities(2 * X + 5, *frame, *shape.layers(weights), 1)
    np.testing.assert_allclose(found, chances(X, shape, weights), rtol=1e-4)


@pytest.mark.parametrize("shape", [Shape(5, 7, 3), Shape(33, 32, 2)])
def test_gradient_matches_finite_differences(shape):
    X, y, weights, examples = random_network(shape, 45)

    def loss(at):
        return -np.log(chances(X, shape, at)[np.arange(len(y)), y]).mean()

    expected = [(loss(weights + step) - loss(weights - step)) / 2e-5 for step in 1e-5 * np.eye(len(weights))]
    state = np.zeros((5, -(-len(weights) // 32) * 32), np.float32)
    state[0, : len(weights)] = weights
    arguments = examples.rows, examples.classes, examples.all_rows[None], len(y), (0.0, 0.0, 1.0), 0
    train(*arguments, state, shape.workspace(), np.zeros(1), state[:1].copy())
    np.testing.assert_allclose(10 * state[2, : len(weights)], expected, atol=1e-5)  # Adam's first moment is a tenth


@pytest.mark.parametrize("init", ["ga-pso", "ga", "pso", "random", covey.SwarmSearch(6, "binary", n_generations=5)])
def test_every_start_learns_unscaled_wine(init):
    assert cross_val_score(covey.NetworkClassifier(12, init=init, random_state=0), *WINE).mean() > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_defaults_get_past_the_linear_plateau(seed):
    X, y = make_moons(600, noise=0.12, random_state=seed)
    assert covey.NetworkClassifier(random_state=seed).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.96


def test_four_rows_of_xor():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["no", "yes", "yes", "no"]
    model = covey.NetworkClassifier(random_state=0).fit(X, y)
    assert model.predict(X).tolist() == y
    assert not len(model.validation_errors_)


@pytest.mark.parametrize("init", ["ga-pso", "ga", "pso"])
def test_the_search_lowers_the_starting_error(init):
    evaluations, errors = covey.NetworkClassifier(12, init=init, random_state=0).fit(*WINE).search_errors_.T
    assert (np.diff(errors) < 0).all()
    assert errors[-1] < errors[0] / 2
    assert evaluations[-1] <= 520


def test_curves_and_early_stopping():
    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = covey.NetworkClassifier(n_iter_no_change=5, tol=0, random_state=0)
    plain = model.fit(X, y).predict_proba(X_test)
    assert not len(model.test_errors_)
    np.testing.assert_array_equal(model.fit(X, y, X_test=X_test, y_test=y_test).predict_proba(X_test), plain)
    assert len(model.training_errors_) == len(model.validation_errors_) == len(model.test_errors_) == model.n_iter_
    assert model.best_iteration_ == model.validation_errors_.argmin() + 1 == model.n_iter_ - 5
    assert model.score(X_test, y_test) > 0.95


def test_the_test_curve_ends_at_the_final_error_without_early_stopping():
    X, y = WINE
    model = covey.NetworkClassifier(early_stopping=False, max_iter=7).fit(X[::2], y[::2], X_test=X, y_test=y)
    assert model.test_errors_[-1] == pytest.approx(np.mean((model.predict_proba(X) - np.eye(3)[y]) ** 2), rel=1e-3)


def test_threads_never_change_the_result():
    X, y = load_digits(return_X_y=True)
    one, four = (covey.NetworkClassifier(100, max_iter=3, random_state=1, n_jobs=n).fit(X, y) for n in (1, 4))
    np.testing.assert_array_equal(one.coefs_[0], four.coefs_[0])


@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e200, 0), (1, 1.7e12)])
def test_units_and_constant_columns_do_not_matter(factor, offset):
    X = np.c_[WINE[0], np.full(178, 0.1)] * factor + offset
    assert covey.NetworkClassifier(random_state=0).fit(X, WINE[1]).score(X, WINE[1]) > 0.98


def test_long_and_short_calls_train_alike(monkeypatch):
    model = covey.NetworkClassifier(init="random", max_iter=80, random_state=0)
    together = model.fit(*WINE).coefs_[0], model.validation_errors_
    monkeypatch.setattr(training, "_MAX_CALL_WORK", 1)
    np.testing.assert_array_equal(model.fit(*WINE).coefs_[0], together[0])
    np.testing.assert_allclose(model.validation_errors_, together[1])


def test_layers_that_do_not_fit_are_refused():
    model = covey.NetworkClassifier(init="random", max_iter=1).fit(*WINE)
    model.coefs_[0] = model.coefs_[0][:3]
    with pytest.raises(ValueError, match="do not fit"):
        model.predict(WINE[0])


def test_a_frame_with_named_classes_survives_pickling():
    frame, names = pd.DataFrame(WINE[0]).add_prefix("x"), pd.Series(np.array(["c", "a", "b"])[WINE[1]])
    model = pickle.loads(pickle.dumps(covey.NetworkClassifier(random_state=0).fit(frame, names)))
    assert (model.predict(frame) == names).mean() > 0.98


def test_every_class_keeps_a_row_to_learn_from():
    classes = np.repeat([0, 1, 2], [100, 1, 10])
    learning, held_out = split(classes, 0.9, np.random.default_rng(0))
    assert np.bincount(classes[learning]).tolist() == [10, 1, 1]
    assert sorted([*learning, *held_out]) == list(range(111))


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"y": np.zeros(178, int)}, "only one class, 0"),
        ({"init": "annealing"}, {}, "init.* must be one of"),
        ({"n_hidden": 0}, {}, "n_hidden"),
        ({"validation_fraction": 1}, {}, "validation_fraction"),
        ({"learning_rate": float("nan")}, {}, "learning_rate"),
        ({}, {"X_test": WINE[0]}, "together"),
        ({}, {"X_test": WINE[0], "y_test": WINE[1] + 1}, "class 3"),
    ],
)
def test_bad_input_is_named(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        covey.NetworkClassifier(**settings).fit(**{"X": WINE[0], "y": WINE[1]} | arguments)


@pytest.mark.parametrize("unit", [1, 1e-42, 1e-60, 1e37])
def test_float32_rows_get_the_probabilities_of_their_values(unit):
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = covey.NetworkClassifier(init="random", random_state=0).fit(X * unit, X[:, 0] > 0)
    rows = (X * unit).astype(np.float32)
    np.testing.assert_allclose(model.predict_proba(rows), model.predict_proba(rows.astype(float)), atol=1e-5)
