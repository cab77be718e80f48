"""`covey predict` with --report and --earlier."""

import re
import shutil
from collections import Counter
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from cli.running import refused, run
from tables.small_pieces import small_pieces

import covey
from covey.tables.logs.example import example_log

NAMES = ["<b>Small</b> & {{ 7 * 7 }}", "Middling", "Large"]


def shops(kinds, seed=0):
    """Three kinds that cannot be mistaken. In the order of their sizes, so the kind is the segment."""
    rng = np.random.default_rng(seed)
    table = {
        "email": [f"owner{row}@example.org" for row in range(len(kinds))],
        "spend": 100 + 100 * kinds + rng.normal(0, 5, len(kinds)),
        "visits": 20 + 30 * kinds + rng.normal(0, 2, len(kinds)),
        "plan": np.where(rng.random(len(kinds)) < 0.2 + 0.3 * kinds, "pro", "basic"),
    }
    return pl.DataFrame(table)


KINDS = np.repeat([0, 1, 2], [300, 200, 100])


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    shops(KINDS).write_csv(folder / "jan.csv")
    run(["fit", str(folder / "jan.csv"), "-k", "3", "--weight", "plan=0.1", "-o", str(folder / "jan")])
    run(["rename", str(folder / "jan"), *(f"{number}={name}" for number, name in enumerate(NAMES))])
    assert pl.read_csv(folder / "jan" / "labels.csv")["cluster"].to_list() == KINDS.tolist()
    return folder


@pytest.fixture(autouse=True)
def _in_copy(fitted, tmp_path, monkeypatch):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def page():
    return Path("changes.html").read_text(encoding="utf-8")


def verdict():
    return " ".join(unescape(re.search(r'<p class="verdict">(.*?)</p>', page(), re.DOTALL)[1]).split())


@pytest.mark.parametrize("seed", range(1, 6))
def test_another_draw_is_no_change(seed):
    shops(np.random.default_rng(seed).choice(KINDS, 500), seed).write_csv("feb.csv")
    run("predict jan feb.csv --report changes.html")
    assert verdict() == "No segment's share has clearly changed. No profile has clearly shifted."
    assert "Who moved" not in page()


def test_sizes_and_profiles_that_moved_are_named_and_no_others():
    kinds = np.repeat([0, 1, 2], [200, 200, 200])
    table = shops(kinds, 1)
    table.with_columns(
        spend=table["spend"] + 10 * (kinds == 1), plan=table["plan"].set(pl.Series(kinds == 0), "pro")
    ).write_csv("feb.csv")
    run("predict jan feb.csv --report changes.html")
    assert f"“{NAMES[0]}” shrank from 50% to 33%." in verdict()
    assert "“Large” grew from 17% to 33%." in verdict()
    assert "Middling" not in verdict()
    shown = [each.split("<details>")[0] for each in page().split('class="panel movement"')[1:]]
    assert [re.findall(r"<tr><th>(\w+)</th>.*([↑↓])", each) for each in shown] == [
        [("plan", "↑")],
        [("spend", "↑")],
        [],
    ]
    assert "pro (100%)" in shown[0]
    assert NAMES[0] not in page()


@pytest.mark.parametrize("is_streamed", [False, True])
def test_who_moved_where(is_streamed):
    kinds = np.append(KINDS, [1] * 15)
    kinds[:40] = 2
    kinds[300:310] = 0
    shops(kinds, 1)[5:].sample(fraction=1, shuffle=True, seed=0).write_csv("feb.csv")
    command = "predict jan feb.csv --report changes.html --earlier jan --id email"
    if is_streamed:
        with small_pieces(10_000):
            said = run(command).stdout
    else:
        said = run(command).stdout
    sentence = "Of the 595 in both tables, 45 (8%) changed segment. New: 15. Gone: 5."
    assert sentence in said
    assert sentence in verdict()
    moves = Counter(pl.read_csv("labels.csv")["earlier_cluster", "cluster"].rows())
    assert moves == {(0, 0): 260, (0, 2): 35, (1, 0): 10, (1, 1): 190, (2, 2): 100, (None, 1): 15}
    assert re.findall(r'class="flow"><b>(\d+)</b>.*?>(\d)</span>.*?>(\d)</span>', page()) == [
        ("35", "0", "2"),
        ("10", "1", "0"),
    ]
    assert "example.org" not in page()


def test_a_segment_may_be_empty_and_a_table_one_row():
    shops(KINDS)[:1].write_csv("feb.csv")
    run("predict jan feb.csv --report changes.html --earlier jan/labels.csv --id email")
    assert page().count("too few rows to compare") == 3
    assert "Gone: 599." in verdict()


def test_a_logs_customers_are_matched_unasked():
    log = example_log(120)
    log.write_csv("log.csv")
    log.filter(pl.col("customer_id") > 10_010).write_csv("later.csv")
    run("fit log.csv -k 3 -o logs")
    run("predict logs later.csv --earlier logs --report changes.html --rollup customers.csv")
    assert "Of the 110 in both tables, 0 (0%) changed segment. New: 0. Gone: 10." in verdict()
    assert "110 customers now" in page()
    customers = pl.read_csv("customers.csv")
    assert customers["earlier_cluster"].to_list() == customers["cluster"].to_list()


def test_bad_input_writes_nothing():
    assert "needs --id" in refused("predict jan jan.csv --earlier jan")
    assert "give those with --earlier" in refused("predict jan jan.csv --id email")
    assert "the nearest is 'email'" in refused("predict jan jan.csv --earlier jan --id emial")
    assert "tells the rows apart" in refused("predict jan jan.csv --earlier jan --id plan")
    assert "has no column 'cluster'" in refused("predict jan jan.csv --earlier jan.csv --id email")
    assert "must end in .html" in refused("predict jan jan.csv --report changes.pdf")
    labels = pl.read_csv("jan/labels.csv")
    labels.with_columns(cluster=2 - pl.col("cluster")).write_csv("other.csv")
    assert "numbers the segments in another way" in refused("predict jan jan.csv --earlier other.csv --id email")
    labels.with_columns(email="x" + pl.col("email")).write_csv("other.csv")
    assert "No 'email' is in both" in refused("predict jan jan.csv --earlier other.csv --id email")
    covey.save(covey.KMeans(1).fit([[0.0], [1.0]]), "raw.covey")
    assert "this model is a KMeans" in refused("predict raw.covey jan.csv --report changes.html")
    assert not {"labels.csv", "changes.html"} & {path.name for path in Path().iterdir()}


def test_earlier_labels_whose_numbers_became_floats():
    pl.read_csv("jan/labels.csv").cast({"cluster": pl.Float64}).write_csv("floats.csv")
    run("predict jan jan.csv --out labels.csv --earlier floats.csv --id email")
    assert pl.read_csv("labels.csv")["earlier_cluster"].to_list() == KINDS.tolist()
