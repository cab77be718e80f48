import pytest

from covey.neighbours import brute_force as every_pair


@pytest.fixture(params=["as chosen", "by the kd-tree"], scope="module")
def both_ways(request):
    """Tests use few rows, which would otherwise never meet the kd-tree."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "by the kd-tree":
            patch.setattr(every_pair, "_MOST_WORK", 0)
            patch.setattr(every_pair, "_MOST_WIDE_ROWS", 0)
        yield
