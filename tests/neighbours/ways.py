import pytest

from covey.neighbours import brute_force


@pytest.fixture(params=["as chosen", "by the kd-tree"], scope="module")
def both_ways(request):
    """Tests use few rows, which would otherwise never meet the kd-tree."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "by the kd-tree":
            patch.setattr(brute_force, "_MAX_WORK", 0)
            patch.setattr(brute_force, "_MAX_WIDE_ROWS", 0)
        yield
