"""The positions from which a layout starts, in a box of side 1."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from covey.core.pca import randomized_axes
from covey.core.rows import Matrix
from covey.core.sampling import scattered_rows
from covey.graph.parts import components
from covey.jit.blas import one_blas_thread
from covey.spectral.eigenvectors import first_eigenvectors

_JITTER = 1e-4
_MARGIN = 0.1  # of a part's box, on each side
_MIN_SPECTRAL_VERTICES = 50  # the descent untangles fewer by itself
_AXES_ROWS = 2000
_SKETCH_FEATURES = 256


def spectral_start(
    graph: sp.csr_array, n_components: int, points: Matrix | None, rng: np.random.Generator, n_threads: int
) -> np.ndarray:
    """The graph's Laplacian eigenmap. Each connected part has a box of its own, near the parts with like `points`."""
    n_parts, parts = components(graph)
    if n_parts == 1:
        return _eigenmap(graph, n_components, rng, n_threads)
    sizes = np.bincount(parts)
    members = np.split(parts.argsort(kind="stable"), sizes.cumsum()[:-1])
    centres = rng.random((n_parts, n_components))
    if points is not None:
        centres = principal_scores(points[[rows[len(rows) // 2] for rows in members]], n_components, rng)
    positions = rng.random((len(parts), n_components))
    for part, corner, sides in _boxes(centres, sizes):
        rows = members[part]
        if len(rows) >= _MIN_SPECTRAL_VERTICES:
            positions[rows] = _eigenmap(graph[rows][:, rows], n_components, rng, n_threads)
        positions[rows] = corner + sides * (_MARGIN + (1 - 2 * _MARGIN) * positions[rows])
    return positions


def _eigenmap(graph: sp.csr_array, n_components: int, rng: np.random.Generator, n_threads: int) -> np.ndarray:
    positions = rng.random((graph.shape[0], n_components))
    vectors = first_eigenvectors(graph, n_components + 1, rng=rng, n_threads=n_threads).vectors[:, 1:]
    positions[:, : vectors.shape[1]] = vectors
    return in_unit_box(positions, rng)


def _boxes(centres: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each part with the corner and the sides of its box. The longest side is cut, in proportion to the sizes."""
    waiting = [(np.arange(len(sizes)), np.zeros(centres.shape[1]), np.ones(centres.shape[1]))]
    while waiting:
        parts, corner, sides = waiting.pop()
        if len(parts) == 1:
            yield parts[0], corner, sides
            continue
        axis = sides.argmax()
        parts = parts[centres[parts, axis].argsort(kind="stable")]
        shares = sizes[parts[:-1]].cumsum() / sizes[parts].sum()
        last = np.abs(shares - 0.5).argmin()
        is_cut = np.arange(len(sides)) == axis
        length = shares[last] * sides[axis]
        waiting.append((parts[: last + 1], corner, np.where(is_cut, length, sides)))
        waiting.append((parts[last + 1 :], corner + length * is_cut, sides - length * is_cut))


def principal_scores(points: Matrix, count: int, rng: np.random.Generator) -> np.ndarray:
    """Roughly the leading principal components, and zeros past the last. Sparse rows are first projected at random."""
    if sp.issparse(points):
        d = points.shape[1]
        targets = rng.integers(_SKETCH_FEATURES, size=d)
        sketch = sp.csr_array((rng.choice([-1.0, 1.0], d), targets, np.arange(d + 1)), (d, _SKETCH_FEATURES))
        points = (points @ sketch).toarray()
    sample = points[scattered_rows(len(points), _AXES_ROWS)].astype(np.float64)
    sample /= np.abs(sample).max() or 1
    scores = np.zeros((len(points), count))
    with one_blas_thread():
        axes = randomized_axes(sample - sample.mean(axis=0), count)[0]
    scores[:, : len(axes)] = np.einsum("if,af->ia", points, axes)
    return scores


def in_unit_box(positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stretch each axis to reach from 0 to 1, and part the points that coincide."""
    offsets = positions / 2 - positions.min(axis=0) / 2
    widths = offsets.max(axis=0)
    return offsets / np.where(widths > 0, widths, 1) + rng.random(positions.shape) * _JITTER
