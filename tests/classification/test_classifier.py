import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import precision_score, recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey.classification.classifier import as_classes
from covey.classification.holdout import hold_out, score
from covey.tables.example import example_table


@parametrize_with_checks([covey.TableClassifier(covey.NetworkClassifier(8, init="random"))])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_held_out_rows_teach_nothing():
    table, is_held = example_table(400), np.arange(400) % 4 == 0
    spoiled = table.with_columns(pl.when(pl.Series(is_held)).then(-5).otherwise("visits").alias("visits"))
    one, other = (covey.TableClassifier().fit(each, "plan", is_held_out=is_held) for each in (table, spoiled))
    np.testing.assert_array_equal(one.predict_proba(table), other.predict_proba(table))
    assert one.network_.test_errors_[-1] != other.network_.test_errors_[-1]
    assert [line.get_label() for line in covey.plot.error_curves(one).axes[1].lines][:3] == [
        f"{name} rows" for name in ("training", "validation", "test")
    ]


def test_pandas():
    X = pd.DataFrame({"size": [1.5, 2, np.nan, 8, 9, 10] * 10, "colour": list("aaabbb") * 10})
    model = covey.TableClassifier().fit(X, pd.Series([False, False, False, True, True, None] * 10))
    assert model.predict(X[["colour", "size"]].head(6)).tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["Gold", "Gold", " gold", "NA", "", None], ["Gold", "Gold", "Gold", "NA", None, None]),
        (["Yes", "Yes", "y", "TRUE", "no"], ["Yes", "Yes", "Yes", "Yes", "no"]),
        (["1", "1", "1.0", "2", "n/a"], ["1", "1", "1", "2", None]),
        ([1.0, float("nan"), 2.0], [1.0, None, 2.0]),
    ],
)
def test_spellings_of_a_class(cells, classes):
    assert as_classes(pl.Series("y", cells)).to_list() == classes


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(list("abc"), 500, p=[0.2, 0.5, 0.3])
    guess = np.where(rng.random(500) < 0.6, truth, rng.choice(list("abc"), 500))
    is_held = hold_out(pl.DataFrame({"x": truth}), pl.Series(truth), 0.3, seed=0)
    found = score(pl.Series(truth), pl.Series(guess), is_held)
    assert [each.n_held_out for each in found.classes] == [int(0.3 * np.sum(truth == name)) for name in "bca"]
    pair = truth[is_held], guess[is_held]
    assert [each.recall for each in found.classes] == list(recall_score(*pair, labels=list("bca"), average=None))
    assert [each.precision for each in found.classes] == list(precision_score(*pair, labels=list("bca"), average=None))
    assert found.interval[0] < found.accuracy == np.mean(pair[0] == pair[1]) < found.interval[1]
    assert (found.baseline, found.beats_baseline) == (np.mean(pair[0] == "b"), True)
