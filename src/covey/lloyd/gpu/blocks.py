"""The work that `lloyd.sharded` asks of a block, when it runs on a GPU."""

import numpy as np
import torch

from covey.backends.gpu import StreamedToGpu, TensorBackend, centre_type, tensor_type, to_gpu, upload
from covey.backends.interface import Block
from covey.core.chunks import naming_bad_rows
from covey.core.rows import check_enough, largest_magnitude
from covey.lloyd.gpu.run import GpuRun
from covey.lloyd.gpu.source import GpuSource
from covey.lloyd.gpu.survey import survey, working_bytes

_MAX_ROWS = 2**30
_BLOCK_VALUES = 2**24
_CLOSE = 2.0**-20  # of the squared norms: a smaller squared distance has lost too many digits to a product


def _check_centres(X: torch.Tensor, centres: np.ndarray) -> np.dtype:
    """The type to work in, which widens one side rather than round the other."""
    if not np.isfinite(centres).all():
        raise ValueError("cluster_centers_ contains NaN or infinity.")
    return np.result_type(centre_type(X), centres.dtype)


def _labelled(X: torch.Tensor, centres: np.ndarray, cosine: bool) -> tuple[GpuSource, GpuRun]:
    source = GpuSource(X, None, _check_centres(X, centres), 1, cosine=cosine, labels_on_host=False)
    run = source.open(centres)
    run.label_only()
    return source, run


def block_labels(block: Block, centres: np.ndarray, cosine: bool) -> torch.Tensor:
    return _labelled(to_gpu(block.X, block.gpu), centres, cosine)[1].labels


def block_cost(block: Block, centres: np.ndarray, cosine: bool) -> float:
    source, run = _labelled(to_gpu(block.X, block.gpu), centres, cosine)
    run.measure()
    costs = run.squared_distances
    if source.survey.factors is not None:
        costs = (costs / 2).where(source.survey.factors > 0, 1.0)
    return float((costs if block.weights is None else costs * to_gpu(block.weights, block.gpu)).sum())


def block_distances(block: Block, centres: np.ndarray, cosine: bool) -> torch.Tensor:
    """The matrix stays on the host if the rows are there."""
    X = to_gpu(block.X, block.gpu)
    home = X.device if X is block.X else "cpu"
    rows = survey(X, cosine, _check_centres(X, centres) == np.float64)
    origin = rows.frame[:-1].double()
    points = upload(centres, X.device).double()
    centred = points - origin
    norms = centred.square().sum(1)
    distances = torch.empty((len(X), len(centres)), dtype=tensor_type(centre_type(X)), device=home)
    size = max(_BLOCK_VALUES // max(centres.shape), 1)
    for start in range(0, len(X), size):
        factors = None if rows.factors is None else rows.factors[start : start + size, None]
        part = X[start : start + size].double()
        part = part if factors is None else part * factors
        both_norms = (part - origin).square().sum(1, keepdim=True) + norms
        squares = torch.addmm(both_norms, part - origin, centred.T, alpha=-2)
        close = (squares < _CLOSE * both_norms).any(1)
        squares[close] = torch.cdist(part[close], points, compute_mode="donot_use_mm_for_euclid_dist").square()
        distances[start : start + size] = squares.sqrt() if factors is None else (squares / 2).where(factors > 0, 1.0)
    return distances


def block_source(block: Block, spherical: bool) -> GpuSource:
    weights = to_gpu(block.weights, block.gpu)
    return GpuSource(to_gpu(block.X, block.gpu), weights, block.X.dtype, block.n_threads, spherical=spherical)


def resident_source(rows: TensorBackend | StreamedToGpu, k: int, cosine: bool) -> GpuSource | None:
    """A source with all the rows on the GPU, or None if they are on the host and must be streamed."""
    n, d = rows.shape
    is_on_host = isinstance(rows, StreamedToGpu)
    if n > _MAX_ROWS:
        if is_on_host:
            return None
        raise ValueError(f"X has {n:,} rows, but the limit on a GPU is {_MAX_ROWS:,}. Give X.cpu() to stream.")
    X = rows.uploaded(working_bytes(n, d)) if isinstance(rows, StreamedToGpu) else rows.X
    if X is None:
        return None
    weights = to_gpu(rows.weights, rows.gpu)
    try:
        source = GpuSource(X, weights, rows.dtype, rows.n_threads, cosine=cosine, labels_on_host=is_on_host)
    except ValueError:
        for chunk in getattr(rows, "chunks", ()):
            if chunk.file is not None:  # name a bad value by its row in its file
                with naming_bad_rows(part := chunk.read(), *chunk.origin):
                    largest_magnitude(part)
        raise
    check_enough(source.n_active, k, cosine)
    return source
