import numpy as np
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from covey.graph.copies import first_copies


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(1, 70), st.sampled_from([np.float32, np.float64]), st.sampled_from([1, 1e30]))
def test_against_comparing_every_pair(n, d, dtype, scale):
    rng = np.random.default_rng(n * d)
    distinct = rng.normal(size=(n // 3 + 1, d)) * rng.integers(2, size=(n // 3 + 1, d))
    distinct[:, 0] = scale  # a large one leaves every projection the same
    X = distinct[rng.integers(len(distinct), size=n)].astype(dtype)
    originals = (X[:, None] == X).all(axis=2).argmax(axis=1)
    for rows in X, sp.csr_array(X):
        firsts, places = first_copies(rows)
        assert firsts.tolist() == sorted(set(originals))
        assert firsts[places].tolist() == originals.tolist()
