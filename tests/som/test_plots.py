import io

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import covey

FLOWERS = pd.DataFrame(load_iris().data, columns=["a", "b", "$ or \\$", "d"])


@pytest.fixture(scope="module", params=["hexagonal", "rectangular"])
def som(request):
    return covey.SelfOrganizingMap((6, 4), n_clusters=3, lattice=request.param, random_state=0).fit(FLOWERS)


def corners(cells):
    return np.array([path.vertices[:-1] @ [1, 1j] for path in cells.get_paths()])


def test_units_are_regular_and_share_their_edges(som):
    cells, borders = covey.plot.u_matrix(som).axes[0].collections
    points, n_sides = corners(cells), 6 if som.lattice == "hexagonal" else 4
    np.testing.assert_allclose(
        np.abs(points - np.roll(points, 1, axis=1)), np.full((24, n_sides), np.tan(np.pi / n_sides))
    )
    n_shared = np.isclose(points[:, None, :, None], points[:, None]).sum(axis=(2, 3))
    np.testing.assert_array_equal(n_shared == 2, np.isclose(som.map_distances(), 1))
    np.testing.assert_array_equal(cells.get_array(), som.u_matrix().ravel())
    ends = np.array(borders.get_segments()) @ [1, 1j]
    assert 2 * len(ends) == ((n_shared == 2) & (som.unit_labels_[:, None] != som.unit_labels_)).sum()
    assert np.isclose(ends.reshape(-1, 1), points.ravel()).any(axis=1).all()


def test_areas_are_in_proportion_to_the_hits(som):
    points = corners(covey.plot.hit_map(som, FLOWERS[:70]).axes[0].collections[1])
    areas, hits = np.abs(points[:, 0] - points[:, 1]) ** 2, np.bincount(som.winners(FLOWERS[:70]), minlength=24)
    np.testing.assert_allclose(areas / areas.max(), hits / hits.max(), atol=1e-12)


def test_planes_are_chosen_by_name_or_position(som):
    figure = covey.plot.component_planes(som, ["d", 2])
    for axes, place in zip(figure.axes, (3, 2), strict=False):
        np.testing.assert_array_equal(axes.collections[0].get_array(), som.codebook_[:, place])
    figure.savefig(io.BytesIO())
    with pytest.raises(ValueError, match="no feature 'e'"):
        covey.plot.component_planes(som, ["e"])


@pytest.mark.parametrize("shape", [(1, 1), (1, 9)])
def test_the_smallest_maps_are_drawn(shape):
    som = covey.SelfOrganizingMap(shape, n_clusters=1).fit(FLOWERS)
    for plot in (covey.plot.u_matrix, covey.plot.hit_map):
        figure = plot(som)
        figure.savefig(io.BytesIO())
        assert len(figure.axes[0].collections[0].get_paths()) == shape[1]
