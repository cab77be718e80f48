import functools

import numpy as np
import polars as pl
import pytest

import covey
from covey.report.page import render
from covey.tables.example import example_table

MARKUP = "<img src=a.png onerror=alert(1)>"


def customers():
    table = example_table(600)
    return covey.Segmenter().fit(table), table


def continuum():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(400, 1)) + rng.normal(size=(400, 3)), ["height", "span", "shoe"])
    return covey.Segmenter().fit(table), table


def awkward_text():
    rng = np.random.default_rng(0)
    group = np.arange(300) % 3
    table = pl.DataFrame(
        {
            "</style><script>alert(1)</script>": group * 10 + rng.normal(size=300),
            r"$\nonsense{$ {{ 7 * 7 }} 年間の支出": group % 2 * 10 + rng.normal(size=300),
            "w" * 400: (group > 0) * 10 + rng.normal(size=300),
            "\u202e\u05ea\u05db\u05e0\u05d9\u05ea\x07\x00": np.array([MARKUP, "&amp;'\"" + "x" * 300, "$a$ हिन्दी"])[
                group
            ],
        }
    )
    return covey.Segmenter(3).fit(table), table


def documents():
    rng = np.random.default_rng(0)
    topics = ["invoice refund charge card payment billing", "parcel courier late address damaged tracking"]
    texts = [" ".join(rng.choice(topics[row % 2].split(), 10)) for row in range(120)]
    table = pl.DataFrame({"ticket_id": [f"T-{row:05}" for row in range(120)], "message": texts})
    return covey.Segmenter(2).fit(table), table


def one_segment():
    table = example_table(100)
    return covey.Segmenter(1).fit(table), table


def hundred_segments():
    table = pl.DataFrame(np.random.default_rng(0).random((500, 3)))
    return covey.Segmenter(100, method_params={"search": "lloyd"}).fit(table), table


def wide():
    X = np.random.default_rng(0).normal(size=(90, 500)) + np.arange(90)[:, None] % 3 * 3
    return covey.Segmenter(3).fit(X), X


def raw():
    X = np.random.default_rng(0).normal(size=(500, 500))
    return covey.KMeans(100, search="lloyd", random_state=0).fit(X), X


@pytest.fixture(scope="session")
def fitted():
    """A function from a case's name to its model, its table and its page."""

    @functools.cache
    def fit(name):
        model, table = globals()[name]()
        return model, table, render(model, table, MARKUP if name == "awkward_text" else name)

    return fit
