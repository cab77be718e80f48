"""Greedy k-means++ (Arthur and Vassilvitskii, 2007) on a GPU, many seeds to a round.

Each seed is the best of a few candidates drawn by squared distance. A GPU cannot wait for one seed at a time, so a
round draws for many seeds at once. A winner is kept if the round's earlier winners leave it most of its gain.
"""

import math

import numpy as np
import torch

from covey.backends.gpu import upload

MAX_POINTS = 2**15  # in the sample that seeds come from, unless the seeds are very many
_MAX_DISTANCES = 2**26  # in one round
_MAX_TRIALS = 6
_KEPT_GAIN = 0.75
_ROUNDING = 2.0**-44  # of the squared norms: a product in float64 cannot tell less than this from zero
_ROUND_WORK = 300_000


def seeding_bytes(n: int, d: int) -> int:
    """About the most that seeding n rows takes: two float64 matrices of a round's distances, and a sample's copies."""
    points = min(n, MAX_POINTS)
    return 16 * min(_MAX_DISTANCES, points * points * _MAX_TRIALS // 2) + 32 * points * d


def _squared_distances(points: torch.Tensor, norms: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
    return torch.addmm(norms, points[chosen], points.T, alpha=-2).add_(norms[chosen, None]).clamp_(min=0)


def choose_seeds(
    points: torch.Tensor, weights: torch.Tensor, k: int, rng: np.random.Generator
) -> tuple[torch.Tensor, float, float]:
    """Return the numbers of k of these float64 points, which lie round the origin, their cost, and the work."""
    m, d = points.shape
    n_trials = min(2 + int(math.log(k)), _MAX_TRIALS)
    norms = points.square().sum(1) * (1 - _ROUNDING)
    # A candidate's row of the first times a point's row of the second is how much nearer it would bring that point.
    ones = torch.ones_like(norms)
    offers = torch.column_stack([2 * points, -norms, ones])
    needs = torch.column_stack([points, ones, ones])
    seeds = [draw_indices(weights, rng.random(1))]
    nearest = _squared_distances(points, norms, seeds[0])[0]
    n_seeds = 1
    work = _ROUND_WORK / 2
    while n_seeds < k:
        masses = weights * nearest
        if not masses.any():  # there are fewer distinct points than seeds
            seeds.append(draw_indices(weights, rng.random(k - n_seeds)))
            break
        n_groups = max(min(k - n_seeds, 1 + n_seeds, _MAX_DISTANCES // (m * n_trials)), 1)
        candidates = draw_indices(masses, rng.random(n_groups * n_trials))
        needs[:, -1] = nearest - norms
        gains = (offers[candidates] @ needs.T).clamp_(min=0)
        totals, positions = (gains @ weights).view(n_groups, n_trials).max(1)
        winners = positions + torch.arange(0, len(candidates), n_trials, device=points.device)

        gains = gains[winners]
        gains[1:] -= gains.cummax(0).values[:-1]
        seeds.append(candidates[winners[gains.clamp_(min=0) @ weights >= _KEPT_GAIN * totals]])
        nearest = torch.minimum(nearest, _squared_distances(points, norms, seeds[-1]).amin(0))
        n_seeds += len(seeds[-1])
        work += _ROUND_WORK + len(candidates) * m * (0.015 + 5e-5 * d)
    return torch.cat(seeds), float((weights * nearest).sum()), work


def draw_indices(masses: torch.Tensor, quantiles: np.ndarray) -> torch.Tensor:
    """The rows at these quantiles of the masses, some of which must be above zero.

    The running total is in integers, because a GPU's running totals of floats do not repeat.
    """
    ticks = (masses / masses.max() * 2.0 ** (62 - len(masses).bit_length())).ceil_().long().cumsum(0)
    targets = (upload(quantiles, masses.device) * ticks[-1]).long()
    return torch.searchsorted(ticks, torch.minimum(targets, ticks[-1] - 1), right=True)


def draw_distinct(weights: torch.Tensor, count: int, rng: np.random.Generator) -> torch.Tensor:
    """Different rows, by weight: those with the least exponential keys (Efraimidis and Spirakis, 2006)."""
    generator = torch.Generator(weights.device).manual_seed(int(rng.integers(2**62)))
    waits = torch.empty_like(weights).exponential_(generator=generator) / weights
    return waits.nan_to_num_(torch.inf, torch.inf).topk(count, largest=False).indices.sort().values
