"""How far a posterior lies from its prior."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from batpy.core.arrays import Array
from batpy.core.priors import Density
from batpy.core.priors.gaussian_mixture import Normal

_KS_POINTS = 1000
_TAIL_DRAWS = 15.0  # effective ones
_TAIL_LENGTHS = np.arange(1.0, 9.0)


@dataclass(frozen=True)
class Discrepancy:
    """The Kolmogorov-Smirnov distance `ks`, and the Hellinger distance sqrt(1 - Bhattacharyya coefficient).

    Both grow with conflict, but also with information gained: three equal Gaussians give `hellinger` 0.263.
    """

    ks: float
    hellinger: float


def from_draws(prior: Density, draws: Array, ess: float) -> Discrepancy:
    """The distances of the distribution of `draws`, which are worth `ess` independent ones, from `prior`."""
    ordered = np.sort(draws, axis=None)
    count, ess = len(ordered), float(np.clip(ess, 10, len(ordered) + 10))
    ranks = np.unique(np.linspace(0, count - 1, _KS_POINTS).astype(int))
    ks = np.abs(prior.cdf(ordered[ranks]) - (ranks + 0.5) / count).max()
    edges, below = _binned(ordered, ess)
    overlap = np.sqrt(np.diff(below) * np.maximum(np.diff(prior.cdf(edges)), 0.0)).sum()
    # Noise in the counts takes 1 / (8 ESS) from the overlap for each bin.
    overlap *= 1 + (len(edges) - 2 * len(_TAIL_LENGTHS)) / (8 * ess)
    return Discrepancy(float(ks), math.sqrt(max(0.0, 1 - overlap)) if ordered[0] < ordered[-1] else 1.0)


def _binned(ordered: Array, ess: float) -> tuple[Array, Array]:
    """Edges, and the probability below each.

    Edges that are even in normal scores follow the tails, and even ones find the gaps between peaks. The prior may
    hold much where there are no draws, so each end goes on as an exponential that is fitted to the last draws.
    """
    count, bins, tail = len(ordered), int(1.5 * ess ** (1 / 3)), min(_TAIL_DRAWS / ess, 0.2)
    levels = special.ndtr(special.ndtri(tail) * np.linspace(1, -1, bins))
    ranks = (levels * (count - 1)).round().astype(int)
    low, high = ordered[ranks[[0, -1]]]
    edges = np.union1d(ordered[ranks], np.linspace(low, high, bins))
    below = np.searchsorted(ordered, edges, side="right") / count
    left = low - (low - ordered[: ranks[0] + 1].mean()) * _TAIL_LENGTHS[::-1]
    right = high + (ordered[ranks[-1] :].mean() - high) * _TAIL_LENGTHS
    falls = np.exp(-_TAIL_LENGTHS)
    return np.hstack([left, edges, right]), np.hstack([below[0] * falls[::-1], below, 1 - (1 - below[-1]) * falls])


def between_gaussians(prior: Normal, posterior: Normal) -> Discrepancy:
    """The distances between two Gaussians."""
    x = posterior.ppf(np.linspace(0, 1, 10 * _KS_POINTS + 1)[1:-1])
    variances = prior.std**2 + posterior.std**2
    overlap = math.sqrt(2 * prior.std * posterior.std / variances)
    overlap *= math.exp(-0.25 * (prior.mean - posterior.mean) ** 2 / variances)
    own = np.linspace(0, 1, len(x) + 2)[1:-1]
    return Discrepancy(float(np.abs(prior.cdf(x) - own).max()), math.sqrt(max(0.0, 1 - overlap)))
