import numpy as np
import pytest

import covey
from covey.plot.evidence import CLOSE_CALL
from covey.report.exhibits import Subject, medoids_exhibits, uncertain_exhibits
from covey.tables.example import example_table

LINE = np.array([0.0, 1, 2, 6.2, 10, 11, 12])[:, None]


def test_medoid_rows_are_named_by_their_place_in_the_input():
    X = LINE[[0, 1, 2, 4, 4, 5, 6, 6]]
    (exhibit,) = medoids_exhibits(Subject.of(covey.KMedoids(2, init=[5, 1]).fit(X), X))
    assert [row[1:] for row in exhibit.table.rows] == [["6"], ["2"]]


def test_each_medoid_lies_in_its_own_segment():
    table = example_table(300)
    model = covey.Segmenter(4, method="kmedoids").fit(table)
    (exhibit,) = medoids_exhibits(Subject.of(model, table))
    assert [model.labels_[int(row[1]) - 1] for row in exhibit.table.rows] == [0, 1, 2, 3]


def test_the_row_between_two_groups_is_the_only_uncertain_one():
    (exhibit,) = uncertain_exhibits(Subject.of(covey.FuzzyCMeans(2, init=[[0], [12]]).fit(LINE), LINE))
    ((first, second, n_rows),) = exhibit.table.rows
    assert (first[0], second[0], n_rows, "1 of the 7 rows" in exhibit.text) == ("0", "1", "1", True)
    assert sum(bar.get_height() for bar in exhibit.figure.axes[0].patches) == 7


def test_uncertain_rows_carry_their_segment_numbers():
    table = example_table(300)
    model = covey.Segmenter(6, method="fuzzy").fit(table)
    (exhibit,) = uncertain_exhibits(Subject.of(model, table))
    memberships = model.estimator_.predict_proba(model.prepare(table[model.fitted_rows_]))
    second, first = np.sort(memberships)[:, -2:].T
    pairs = np.sort(model.numbering_[np.argsort(memberships)[:, -2:]])[second / first >= CLOSE_CALL]
    for one, other, n_rows in exhibit.table.rows:
        assert (pairs == [int(one[0]), int(other[0])]).all(axis=1).sum() == int(n_rows)


def test_clear_groups_list_no_rows_and_one_group_shows_nothing():
    X = np.delete(LINE, 3, axis=0)
    assert uncertain_exhibits(Subject.of(covey.FuzzyCMeans(2).fit(X), X))[0].table is None
    assert uncertain_exhibits(Subject.of(covey.FuzzyCMeans(1).fit(X), X)) == []


def test_the_plot_takes_only_memberships():
    with pytest.raises(ValueError, match="predict_proba"):
        covey.plot.certainty([0, 1, 2])
