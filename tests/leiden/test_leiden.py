import _thread
import itertools
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import covey
from covey.graph.adjacency import as_graph
from covey.leiden import rounds
from covey.leiden.driver import leiden
from covey.leiden.model import GraphModel

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
seeds = st.integers(0, 2**32 - 1)
BLOBS, GROUPS = make_blobs(150, centers=[[0, 0, 9], [9, 0, 0], [0, 9, 0]], random_state=0)


def modularity(dense, labels, resolution=1.0):
    degrees = dense.sum(axis=1)
    gains = dense - resolution * np.outer(degrees, degrees) / dense.sum()
    return gains[labels[:, None] == labels].sum() / dense.sum()


def n_pieces(dense, labels):
    return connected_components(sp.csr_array(dense * (labels[:, None] == labels)))[0]


def random_graph(seed, n, degree=3):
    """With weights, loops and, if it is sparse, several parts."""
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.exponential(size=(n, n)) * (rng.random((n, n)) < degree / n))
    upper[0, -1] = 1
    return upper + upper.T


def on_graph(dense, *arguments, **options):
    return covey.Leiden(*arguments, affinity="precomputed", **{"random_state": 0} | options).fit(dense)


def all_partitions(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [[*labels, label] for labels in found for label in range(max(labels) + 2)]
    return np.array(found)


@parametrize_with_checks([covey.Leiden(random_state=0), covey.Leiden(2, random_state=0)])
def test_scikit_learns_checks(estimator, check):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        check(estimator)


@seeded
@given(seeds, st.integers(1, 80), st.sampled_from([0, 0.3, 1, 4]), st.sampled_from([0.01, 0.3, 1, 3]))
def test_clusters_are_connected_and_their_modularity_is_true(seed, n, resolution, effort):
    dense = random_graph(seed, n)
    model = on_graph(sp.csr_array(dense), resolution=resolution, effort=effort, random_state=seed)
    assert model.modularity_ == pytest.approx(modularity(dense, model.labels_, resolution), abs=1e-12)
    assert n_pieces(dense, model.labels_) == model.n_clusters_ == len(set(model.labels_))
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()
    assert (np.diff(model.history_) > 0).all()
    assert model.history_[-1] == model.modularity_


@pytest.mark.parametrize("seed", range(8))
def test_the_search_finds_the_optimum_of_a_small_graph(seed):
    dense = random_graph(seed, 7, degree=4)
    best = max(modularity(dense, labels) for labels in all_partitions(7))
    assert on_graph(dense, effort=10).modularity_ == pytest.approx(best)


@pytest.mark.parametrize("seed", range(4))
def test_no_move_or_merge_improves_settled_rounds(seed):
    dense = random_graph(seed, 40)
    runner = rounds.Rounds(as_graph(dense), 1.0)
    labels = runner.run(runner.network, None, [1.0] * 50, np.random.default_rng(seed)).labels
    limit = modularity(dense, labels) + 1e-12
    for v, label in itertools.product(range(40), range(labels.max() + 2)):
        assert modularity(dense, np.where(np.arange(40) == v, label, labels)) <= limit
        assert modularity(dense, np.where(labels == labels[v], label, labels)) <= limit


@seeded
@given(seeds, st.integers(2, 40))
def test_contraction_sums_the_edges_between_the_groups_that_stay(seed, n):
    runner = rounds.Rounds(as_graph(random_graph(seed, n)), 1.0)
    starts, ends, weights, degrees = runner.network
    groups = np.random.default_rng(seed).integers(n // 2 + 1, size=n)
    members = (groups == np.arange(n // 2)[:, None]).astype(np.int64)
    expected = members @ sp.csr_array((weights, ends, starts), (n, n)).toarray() @ members.T
    np.fill_diagonal(expected, 0)
    starts, ends, weights, summed = runner.contracted(runner.network, groups, n // 2)
    assert np.array_equal(sp.csr_array((weights, ends, starts), expected.shape).toarray(), expected)
    assert len(ends) == np.count_nonzero(expected)
    assert np.array_equal(summed, members @ degrees)


def test_pausing_changes_nothing(monkeypatch):
    graph = as_graph(random_graph(0, 200))
    expected = leiden(graph).labels
    monkeypatch.setattr(rounds, "_CALL_LIMIT", 100)
    assert np.array_equal(leiden(graph).labels, expected)


def test_a_child_is_as_good_as_its_better_parent():
    model = GraphModel(rounds.Rounds(as_graph(random_graph(0, 300)), 1.0), 1, lambda partition: partition)
    rng = np.random.default_rng(0)
    for _ in range(10):
        parents = model.initialise(rng), model.initialise(rng)
        assert model.recombine(*parents, rng).cost <= min(parent.cost for parent in parents) + 1e-12
        assert (model.difference(*parents) == 0) == (parents[0].cost == pytest.approx(parents[1].cost, abs=1e-12))


def test_more_effort_finds_more_and_threads_change_nothing():
    graph = sp.csr_array(random_graph(1, 1100, degree=6))
    found = [on_graph(graph, effort=effort, n_jobs=1) for effort in (0.1, 1, 6)]
    assert found[0].modularity_ < found[1].modularity_ < found[2].modularity_
    assert np.array_equal(on_graph(graph, effort=6, n_jobs=3).labels_, found[2].labels_)


@pytest.mark.parametrize("k", [None, 7])
@pytest.mark.parametrize("seconds", [1e-9, 0.02])
def test_any_time_limit_gives_an_answer(k, seconds):
    dense = random_graph(2, 200, degree=9)
    model = on_graph(dense, k, time_limit=seconds)
    assert model.modularity_ == pytest.approx(modularity(dense, model.labels_))
    assert n_pieces(dense, model.labels_) == model.n_clusters_ == (k or model.n_clusters_)


@seeded
@given(seeds, st.integers(1, 50), st.floats(0, 1), st.sampled_from([1, 4, 50]), st.sampled_from([0.1, 1, 3]))
def test_a_given_number_of_clusters_is_met(seed, n, share, degree, effort):
    dense = random_graph(seed, n, degree)
    k = 1 + int(share * (n - 1))
    model = on_graph(dense, k, effort=effort)
    assert len(set(model.labels_)) == model.n_clusters_ == k
    assert model.modularity_ == pytest.approx(modularity(dense, model.labels_), abs=1e-12)
    if connected_components(sp.csr_array(dense))[0] <= k:
        assert n_pieces(dense, model.labels_) == k


@pytest.mark.parametrize("k", [1, 2, 5, 30])
def test_graphs_whose_count_leaps_from_one_to_all(k):
    star = np.zeros((30, 30))
    star[0, 1:] = 1
    for dense in np.ones((30, 30)), star, np.zeros((30, 30)):
        assert on_graph(dense, k).n_clusters_ == k


def test_crumbs_share_one_cluster_when_there_are_too_many():
    cliques = np.kron(np.eye(3), np.ones((8, 8))) + 0.01
    labels = on_graph(sp.block_diag([cliques, np.zeros((9, 9)), [[0, 1], [1, 0]]]), 4).labels_
    assert adjusted_rand_score(labels, np.repeat(range(4), [8, 8, 8, 11])) == 1


@pytest.mark.parametrize("n_crumbs", [0, 9])
def test_a_few_clusters_of_a_graph_are_its_communities_and_not_its_twigs(n_crumbs):
    groups = np.arange(120) // 20
    chances = np.where(groups[:, None] == groups, 0.8, np.where(groups[:, None] // 2 == groups // 2, 0.15, 0.05))
    core = np.triu(np.random.default_rng(0).random(chances.shape) < chances, 1)
    dense = sp.block_diag([core, *[np.triu(np.ones((5, 5)), 1)] * 3, np.zeros((n_crumbs,) * 2)]).toarray()
    dense[[0, 40, 80], [120, 125, 130]] = 1  # each twig hangs by one edge
    assert adjusted_rand_score(on_graph(dense + dense.T, 3).labels_[:120], groups // 2) == 1


def test_the_closest_separate_groups_of_rows_share_a_cluster():
    X, groups = make_blobs(160, centers=[[0, 0], [30, 0], [0, 900], [30, 900]], random_state=0)
    assert adjusted_rand_score(covey.Leiden(2, random_state=0).fit_predict(X), groups // 2) == 1


@pytest.mark.parametrize("scale", [5e-324, 1e-200, 1e308])
def test_the_scale_of_the_weights_changes_nothing(scale):
    dense = np.sign(random_graph(3, 40))
    assert np.array_equal(on_graph(dense * scale).labels_, on_graph(dense).labels_)


def test_a_directed_graph_is_read_as_undirected():
    dense = random_graph(4, 40) * ~np.eye(40, dtype=bool)
    assert np.array_equal(on_graph(np.triu(dense)).labels_, on_graph(dense).labels_)


def test_a_graph_without_edges():
    model = on_graph(sp.csr_array((4, 4)), effort=3)
    assert (model.labels_.tolist(), model.modularity_) == ([0, 1, 2, 3], 0)
    assert on_graph(np.eye(4), effort=3).modularity_ == pytest.approx(0.75)


def test_new_vertices_follow_their_edges():
    model = on_graph(np.kron(np.eye(2), np.ones((3, 3))))
    assert model.predict([[1, 1, 0, 0, 0, 3], [0] * 6, [1, 0, 0, 0, 0, 0]]).tolist() == [1, -1, 0]


def test_it_finds_the_digits():
    X, digits = load_digits(return_X_y=True)
    assert adjusted_rand_score(covey.Leiden(random_state=0).fit_predict(X), digits) > 0.8
    model = covey.Leiden(10, random_state=0).fit(X[:1500])
    assert adjusted_rand_score(model.predict(X[1500:]), digits[1500:]) > 0.7


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "canberra", "gower", "precomputed", "sparse"])
def test_any_metric(metric):
    X = np.abs(BLOBS) + 1
    X = cdist(X, X) if metric == "precomputed" else X
    X = sp.hstack([X, sp.csr_array((150, 40_000))], "csr") if metric == "sparse" else X
    model = covey.Leiden(3, metric="cosine" if metric == "sparse" else metric, random_state=0).fit(X)
    assert adjusted_rand_score(model.labels_, GROUPS) > 0.9
    assert np.array_equal(model.predict(X), model.labels_)
    assert covey.Leiden(2, metric=model.metric).fit(X).n_clusters_ == 2


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([[1.0]], [0]),
        ([[1.0]] * 40, [0] * 40),
        ([[0], [0.1], [0.2], [9], [9.1], [9.2]], [0, 0, 0, 1, 1, 1]),
        (np.eye(5).repeat(100, axis=0), np.arange(5).repeat(100)),
    ],
)
def test_few_distinct_rows(rows, expected):
    assert adjusted_rand_score(covey.Leiden(random_state=0).fit_predict(rows), expected) == 1


@pytest.mark.parametrize("copies", [np.full(150, 20), np.r_[500, 500, np.ones(148, int)]], ids=["all", "two"])
def test_copies_make_no_clusters_of_their_own(copies):
    labels = covey.Leiden(random_state=0).fit_predict(BLOBS.repeat(copies, axis=0))
    assert adjusted_rand_score(labels, covey.Leiden(random_state=0).fit_predict(BLOBS).repeat(copies)) > 0.95


def test_copies_and_far_outliers_leave_the_groups_alone():
    X = np.vstack([BLOBS.repeat(20, axis=0), [[1e9, 0, 0]]])
    labels = covey.Leiden(3, random_state=0).fit_predict(X)
    assert adjusted_rand_score(labels[:-1], GROUPS.repeat(20)) == 1
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows"):
        assert covey.Leiden(3).fit([[0], [1], [1], [1]]).labels_.tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    "setting",
    [
        {"n_clusters": 0},
        {"n_clusters": 151},
        {"resolution": -1},
        {"affinity": "rbf"},
        {"n_neighbors": 0},
        {"effort": 0},
        {"time_limit": 0},
        {"recall": 2},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        covey.Leiden(**setting).fit(BLOBS)


@pytest.mark.usefixtures("ctrl_c")
def test_ctrl_c_keeps_the_best_so_far(monkeypatch):
    mutate = GraphModel.mutate

    def interrupting(*arguments):
        monkeypatch.setattr(GraphModel, "mutate", mutate)
        _thread.interrupt_main()
        return mutate(*arguments)

    monkeypatch.setattr(GraphModel, "mutate", interrupting)
    dense = random_graph(5, 200)
    model = covey.Leiden(affinity="precomputed", time_limit=60, n_jobs=1, random_state=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(dense)
    assert model.modularity_ == pytest.approx(modularity(dense, model.labels_))


def test_the_progress_bar(capsys):
    covey.Leiden(verbose=1).fit(BLOBS)
    assert "100%" in capsys.readouterr().err


def test_a_segmenter_lets_it_count_unless_it_is_told():
    own = covey.Segmenter(method="leiden").fit(BLOBS)
    assert own.estimator_.n_clusters is None
    assert "by itself" in own.choice_.verdict
    assert covey.Segmenter(2, method="leiden").fit(BLOBS).estimator_.n_clusters_ == 2
