import numpy as np
import pytest

from covey.neighbours import approximate, brute_force, cells, space


@pytest.fixture(params=["as chosen", "by the kd-tree"], scope="module")
def both_ways(request):
    """Tests use few rows, which would otherwise never meet the kd-tree."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "by the kd-tree":
            patch.setattr(brute_force, "_MAX_WORK", 0)
            patch.setattr(brute_force, "_MAX_WIDE_ROWS", 0)
        yield


@pytest.fixture
def cells_for_few_rows(monkeypatch):
    """Search a thousand rows as if they were a million: approximately, and through three levels of cells."""
    monkeypatch.setattr(space, "FEW_PAIRS", 2**17)
    monkeypatch.setattr(space, "is_worth_approximating", lambda task, recall: recall < 1)
    monkeypatch.setattr(approximate, "_ALL_PAIRS_WEIGHT", 20)
    monkeypatch.setattr(cells, "_ROWS_IN_A_CELL", 16)
    monkeypatch.setattr(cells, "_CENTRES_IN_A_CELL", 4)
    monkeypatch.setattr(cells, "_MAX_UNFILED", 16)
    monkeypatch.setattr(cells, "_VISIT_WORK", 1)


def folded(n, d, rank=6, n_groups=5):
    """Groups that each lie near a plane of `rank` dimensions, as embeddings do."""
    rng = np.random.default_rng(n + d)
    groups = rng.integers(n_groups, size=n)
    planes = rng.normal(size=(n_groups, rank, d)) / np.sqrt(rank)
    near = np.einsum("nr,nrd->nd", rng.normal(size=(n, rank)), planes[groups])
    return near + 2 * rng.normal(size=(n_groups, d))[groups] + 0.05 * rng.normal(size=(n, d))
