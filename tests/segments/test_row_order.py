"""The order of a table's rows decides nothing."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import covey
from covey.classification.holdout import hold_out
from covey.tables.example import planted_customers


def orders(groups, column, seed):
    rank_in_group = pl.DataFrame({"g": groups}).select(pl.int_range(pl.len()).over("g")).to_series().to_numpy()
    return {
        "sorted": column.arg_sort().to_numpy(),
        "stacked": np.argsort(groups, kind="stable"),
        "alternating": np.lexsort((groups, rank_in_group)),
        "shuffled": np.random.default_rng(seed).permutation(len(groups)),
    }


@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.integers(60, 500),
    st.sampled_from(["kmeans", "hdbscan", "kprototypes", "agglomerative"]),
    st.sampled_from(["yearly_spend", "plan", "joined", "notes"]),
)
def test_every_order_gives_the_same_roles_and_segments(seed, n_rows, method, key):
    table, truth = planted_customers(n_rows, seed)
    model = covey.Segmenter(method=method).fit(table)
    for order in orders(truth, table[key], seed).values():
        again = covey.Segmenter(method=method).fit(table[order])
        assert again.columns_ == model.columns_
        assert again.names_ == model.names_
        assert np.array_equal(again.labels_, model.labels_[order])


def test_a_long_table_is_sampled_all_over(monkeypatch):
    monkeypatch.setattr("covey.tables.frames.SAMPLE_ROWS", 24_000)
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1], [27_000, 3000])
    table = pl.DataFrame(
        {
            "channel": np.array(["retail", "trade"])[truth],
            "left": truth * (rng.random(len(truth)) < 0.9),
            "size": np.where(truth, "large", "small"),
            "age": rng.normal(40, 9, len(truth)),
        }
    )
    for order in orders(truth, table["age"], 0).values():
        model = covey.Segmenter(2).fit(table[order])
        assert [column.role for column in model.columns_] == ["category", "yes/no", "category", "number"]
        assert adjusted_rand_score(truth[order], model.labels_) == 1


@pytest.mark.parametrize("order", ["stacked", "alternating"])
def test_texts_and_classifiers(order):
    rng = np.random.default_rng(0)
    table, truth = planted_customers(300)
    rows = orders(truth, table["visits"], 0)[order]
    topics = np.array([["refund", "invoice", "charge"], ["parcel", "courier", "late"], ["locked", "reset", "login"]])
    texts = np.array([" ".join(rng.choice([*topics[group % 3], "today", "help"], 9)) for group in truth])
    labels, again = (covey.Segmenter(3).fit({"message": each}).labels_ for each in (texts, texts[rows]))
    assert np.array_equal(again, labels[rows])

    held = hold_out(table, table["plan"], 0.2, 0)
    assert np.array_equal(hold_out(table[rows], table["plan"][rows], 0.2, 0), held[rows])
    network = covey.NetworkClassifier(4, init="random")
    first, second = (covey.TableClassifier(network).fit(each, "plan") for each in (table, table[rows]))
    assert np.array_equal(first.predict_proba(table), second.predict_proba(table))
