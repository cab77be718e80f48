"""Fitted k-means centres applied to rows on a card, under the Euclidean or the cosine measure."""

import numpy as np
import torch

from covey.lloyd.gpu.run import CardRun
from covey.lloyd.gpu.source import CardSource, centre_type
from covey.lloyd.gpu.survey import survey
from covey.lloyd.gpu.transfer import tensor_type, upload

_BLOCK_VALUES = 2**24
_CLOSE = 2.0**-20  # of the squared norms: a smaller squared distance has lost too many digits to a product


def _check_centres(X: torch.Tensor, centres: np.ndarray) -> np.dtype:
    """The type to work in, which widens one side rather than round the other."""
    if not np.isfinite(centres).all():
        raise ValueError("cluster_centers_ contains NaN or infinity.")
    return np.result_type(centre_type(X), centres.dtype)


def _labelled(X: torch.Tensor, centres: np.ndarray, cosine: bool) -> tuple[CardSource, CardRun]:
    source = CardSource(X, None, _check_centres(X, centres), 1, cosine=cosine, labels_on_host=False)
    run = source.open(centres)
    run.label_only()
    return source, run


def labels_of(X: torch.Tensor, centres: np.ndarray, cosine: bool) -> torch.Tensor:
    return _labelled(X, centres, cosine)[1].labels


def costs_of(X: torch.Tensor, centres: np.ndarray, cosine: bool) -> torch.Tensor:
    """Each row's cost at its nearest centre."""
    source, run = _labelled(X, centres, cosine)
    run.measure()
    factors = source.survey.factors
    return run.squared_distances if factors is None else (run.squared_distances / 2).where(factors > 0, 1.0)


def distances_of(X: torch.Tensor, centres: np.ndarray, cosine: bool, home: torch.device) -> torch.Tensor:
    """The (rows, centres) matrix, which is kept on `home`."""
    rows = survey(X, cosine, _check_centres(X, centres) == np.float64)
    origin, points = rows.frame[:-1].double(), upload(centres, X.device).double()
    centred = points - origin
    norms = centred.square().sum(1)
    distances = torch.empty((len(X), len(centres)), dtype=tensor_type(centre_type(X)), device=home)
    size = max(_BLOCK_VALUES // max(centres.shape), 1)
    for start in range(0, len(X), size):
        factors = None if rows.factors is None else rows.factors[start : start + size, None]
        block = X[start : start + size].double()
        block = block if factors is None else block * factors
        both_norms = (block - origin).square().sum(1, keepdim=True) + norms
        squares = torch.addmm(both_norms, block - origin, centred.T, alpha=-2)
        close = (squares < _CLOSE * both_norms).any(1)
        squares[close] = torch.cdist(block[close], points, compute_mode="donot_use_mm_for_euclid_dist").square()
        distances[start : start + size] = squares.sqrt() if factors is None else (squares / 2).where(factors > 0, 1.0)
    return distances
