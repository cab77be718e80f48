"""A model with limits on its sizes, as a query."""

import numpy as np
import pytest
from segments.test_territories import PLACES

import covey
from covey.tables.example import example_table

pytestmark = pytest.mark.filterwarnings("ignore:The query measures")


@pytest.mark.parametrize("table", [PLACES, example_table(300)], ids=["places", "customers"])
def test_the_query_draws_the_borders_of_the_fit(database, table):
    model = covey.Segmenter(5, balanced=True).fit(table)
    assert np.count_nonzero(database.labels(model, table) != model.labels_) < 5  # some lie on a border
