"""Drawing rows on a card."""

import numpy as np
import torch

from covey.backends.gpu import upload


def draw_indices(masses: torch.Tensor, quantiles: np.ndarray) -> torch.Tensor:
    """The rows at these quantiles of the masses, some of which must be above zero.

    The running total is in integers, because a card's running totals of floats do not repeat.
    """
    ticks = (masses / masses.max() * 2.0 ** (62 - len(masses).bit_length())).ceil_().long().cumsum(0)
    targets = (upload(quantiles, masses.device) * ticks[-1]).long()
    return torch.searchsorted(ticks, torch.minimum(targets, ticks[-1] - 1), right=True)


def draw_distinct(weights: torch.Tensor, count: int, rng: np.random.Generator) -> torch.Tensor:
    """Different rows, by weight: the first to arrive, if each waits for a random time (Efraimidis and Spirakis)."""
    generator = torch.Generator(weights.device).manual_seed(int(rng.integers(2**62)))
    waits = torch.empty_like(weights).exponential_(generator=generator) / weights
    return waits.nan_to_num_(torch.inf, torch.inf).topk(count, largest=False).indices.sort().values
