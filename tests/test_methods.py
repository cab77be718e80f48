"""The table of methods is true of the estimators."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs

from covey.methods import METHODS, build_estimator, method_of

X = make_blobs(90, random_state=0)[0]


@pytest.mark.parametrize("name", METHODS)
def test_a_row_states_what_its_estimator_can_do(name):
    method = METHODS[name]
    model = build_estimator(name, 3 if method.count_parameter else None, random_state=0)
    parameters = model.get_params()
    assert method_of(model) is method
    assert method.has_search == ({"search", "time_limit", "n_init"} <= set(parameters) and name != "gmm")
    assert method.runs_on_gpu == ("device" in parameters)
    assert method.count_setting in (None, *parameters)

    model.fit(X if method.takes == "numbers" else X.round().astype(str))
    assert method.is_tree == hasattr(model, "linkage_matrix_")
    assert not method.has_centres or np.shape(model.cluster_centers_) == (3, 2)
    leaves_out_far_rows = method.has_noise or name == "auto"
    assert method.takes != "numbers" or leaves_out_far_rows == (model.predict([[1e4, 1e4]])[0] < 0)


def test_a_subclass_keeps_its_row_and_another_librarys_estimator_has_none():
    subclass = type("Mine", (type(build_estimator("kmeans", 2)),), {})
    assert method_of(subclass()) is METHODS["kmeans"]
    assert method_of(DBSCAN()) not in METHODS.values()
