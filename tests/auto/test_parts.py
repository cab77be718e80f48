"""The kernels, against obvious versions."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from covey.auto.consensus import consensus
from covey.auto.measures import agreements
from covey.auto.sample import cut_tree, make_sample


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), counts=st.lists(st.integers(2, 9), min_size=2, max_size=4))
def test_agreements_are_adjusted_rand_indices(seed, counts):
    rng = np.random.default_rng(seed)
    labellings = [rng.integers(count, size=50) for count in counts]
    expected = [[adjusted_rand_score(first, second) for second in labellings] for first in labellings]
    np.testing.assert_allclose(agreements(labellings)[0], expected, atol=1e-9)


def test_a_partition_refines_one_that_merges_its_clusters():
    fine = np.arange(120) % 6
    refinement = agreements([fine, fine // 2])[1]
    assert refinement[0, 1] > 0.999
    assert refinement[1, 0] < 0.5


def test_a_consensus_outvotes_each_labellings_own_mistakes():
    rng = np.random.default_rng(0)
    truth = np.arange(300) % 3
    labellings = [np.where(np.arange(300) // 60 == each, rng.integers(4, size=300), truth) for each in range(5)]
    assert adjusted_rand_score(truth, consensus(labellings, np.ones(5), 3)) == 1
    assert consensus([truth, truth], np.ones(2), 4) is None


def test_with_no_radii_the_tree_is_single_linkages_even_between_the_graphs_components():
    sample = make_sample(make_blobs(300, centers=5, center_box=(-60, 60), random_state=1)[0])
    splits = sample.splits(np.full(300, -50.0))
    tree = linkage(sample.X, "single")
    for k in 2, 5, 20:
        assert adjusted_rand_score(fcluster(tree, k, "maxclust"), cut_tree(splits, np.arange(300 - k, 299))) == 1
