import functools

import numpy as np
import polars as pl
import pytest
from segments.given_labels import sampled

import covey
from covey.report.page import render
from covey.segments.levels import describe_levels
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


def everything():
    """Outcomes, named rows and levels, all with awkward text."""
    model, table = awkward_text()
    row = np.arange(300)
    table = table.with_columns(
        pl.Series(MARKUP, np.array([MARKUP + "w" * 90, "kept", "kept"])[row // 7 % 3]),
        pl.Series("r" * 200, (row % 11 - 5.5) * 1e9),
        product=pl.format("{} {}", pl.lit(MARKUP + "x" * 200), pl.int_range(300)),
    )
    model.set_params(outcomes=[MARKUP, "r" * 200], categorical=MARKUP, show="product").fit(table)
    space, sample = sampled(table[:, :4])
    places = sample.places
    model.levels_ = describe_levels(space, sample, model.segments_, model.labels_[places], places % 3 // 2, places % 30)
    return model, table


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
