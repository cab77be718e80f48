"""The genetic, swarm and hybrid searches as the `search` of KMeans."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from covey import GeneticSearch, HybridSearch, KMeans, KMedians, SwarmSearch
from covey.centres.scoring import costs_in_lanes
from covey.search.refined import crossed, matched

POINTS = np.random.default_rng(0).uniform(1, 5, (50, 2))
PRACTICAL = ["genetic", "swarm", "hybrid"]
UNREFINED = [
    GeneticSearch(25, "binary", n_generations=200),
    SwarmSearch(10, "binary", n_generations=200),
    HybridSearch(10, refine=False, n_generations=200),
]


def cost(X, centres):
    return cdist(X, centres, "sqeuclidean").min(axis=1).sum()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.sampled_from([1, 2, 7, 50, 30_001]), st.integers(1, 5), st.integers(1, 7), st.integers(1, 35), st.booleans())
def test_population_costs_match_scipy(n, d, k, size, manhattan):
    rng = np.random.default_rng(0)
    X, weights, population = rng.normal(size=(n, d)), rng.random(n), rng.normal(size=(size, k * d))
    metric = "cityblock" if manhattan else "sqeuclidean"
    expected = [weights @ cdist(X, member.reshape(k, d), metric).min(axis=1) for member in population]
    np.testing.assert_allclose(costs_in_lanes(X, weights, k, manhattan, 2)(population), expected, rtol=1e-11)


@pytest.mark.parametrize("unit", [1, 1e200])
def test_centres_are_matched_before_they_are_mixed(unit):
    rng = np.random.default_rng(0)
    mother = POINTS[:20] * unit
    father = mother * 1.0001
    np.testing.assert_array_equal(matched(rng.permutation(father), mother), father)
    child = crossed(mother, rng.permutation(father), 0.5, rng)
    from_father = (child == father).all(axis=1)
    assert (from_father ^ (child == mother).all(axis=1)).all()
    assert 0 < from_father.sum() < 20


@pytest.mark.parametrize("search", PRACTICAL)
def test_practical_forms_find_many_groups(search):
    y = np.repeat(np.arange(49), 20)
    X = 10.0 * np.c_[y // 7, y % 7] + np.random.default_rng(0).normal(size=(980, 2))
    model = KMeans(49, search=search, random_state=0).fit(X)
    assert model.inertia_ <= 1861.38
    assert model.inertia_ == pytest.approx(cost(X, model.cluster_centers_))
    assert 1 <= model.n_evaluations_to_best_ <= model.n_evaluations_


@pytest.mark.parametrize("kind", [GeneticSearch, SwarmSearch, HybridSearch])
def test_practical_forms_improve_on_their_founders(kind):
    X = np.random.default_rng(0).random((600, 2))
    model = KMeans(40, search=kind(4, n_generations=15), random_state=0).fit(X)
    assert model.n_evaluations_ == 4 * 16
    assert model.inertia_ < model.history_[model.history_evaluations_ <= 4].min()


@pytest.mark.parametrize("search", UNREFINED, ids=repr)
def test_published_forms_seed_hard_c_means(search):
    model = KMeans(6, search=search, random_state=0).fit(POINTS)
    assert model.n_evaluations_ == 201 * (getattr(search, "population_size", None) or search.n_particles)
    assert model.n_evaluations_to_best_ == model.history_evaluations_[-2] <= model.n_evaluations_
    assert (np.diff(model.history_) < 0).all()
    assert model.history_[-1] == model.inertia_ == pytest.approx(cost(POINTS, model.cluster_centers_))
    np.testing.assert_allclose(model.cluster_centers_, [POINTS[model.labels_ == j].mean(axis=0) for j in range(6)])
    assert model.history_[-2] < 1.3 * KMeans(6, random_state=0).fit(POINTS).inertia_


@pytest.mark.parametrize("search", [*PRACTICAL, *UNREFINED[:2]], ids=repr)
def test_threads_never_change_the_result(search):
    X = np.random.default_rng(0).normal(size=(9000, 5)).astype(np.float32)
    one, four = (KMeans(12, search=search, random_state=0, n_jobs=n).fit(X) for n in (1, 4))
    np.testing.assert_array_equal(one.cluster_centers_, four.cluster_centers_)


@pytest.mark.parametrize(
    "search",
    [*PRACTICAL, SwarmSearch(6, "binary", n_generations=20), GeneticSearch(4, "binary", refine=True, n_generations=3)],
    ids=repr,
)
@pytest.mark.parametrize("form", ["float32", "sparse", "cosine", "huge", "weighted", "given"])
def test_every_form_of_input(search, form):
    y = np.repeat([0, 1, 2], 4)
    X = np.kron(np.eye(3), np.full((4, 2), 250.0))
    X[::2] *= 0.96
    rows = {"float32": X.astype(np.float32), "sparse": sp.csr_array(X), "huge": X * 1e140}.get(form, X)
    options = {"cosine": {"metric": "cosine"}, "given": {"init": X[::4] * 3}}.get(form, {})
    model = KMeans(3, search=search, random_state=0, **options)
    labels = model.fit_predict(rows, sample_weight=np.arange(12.0) if form == "weighted" else None)
    assert len(set(zip(labels, y, strict=True))) == len(set(labels)) == 3


@pytest.mark.parametrize("estimator", [KMeans, KMedians])
def test_a_counted_search_runs_once_on_all_rows(estimator):
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    assert estimator(3, search=SwarmSearch(10, "binary", n_generations=5)).fit(X).n_evaluations_ == 60
