"""Whether a proposal leaves out part of the posterior, which its own draws can never show.

Walkers start from the weighted draws and take Metropolis steps that know nothing of the proposal. Where posterior
mass borders on what was covered, some of them walk into it and have weights that no draw would have had.
"""

import math

import numpy as np

from batpy.core.arrays import Array
from batpy.engines.exploration.chart import Sample, Space
from batpy.engines.sampling.learned.independence import Proposal
from batpy.stats.weights import log_sum, normalised, resample

_MOVES = 6
_SECONDS = 0.02  # as estimated
_UNSEEN = 0.05  # a weight that is this share of all draws' sum
_LEAST_SHARE = 1e-3
_FEWEST_WALKERS = 3


def has_hole(
    space: Space, proposal: Proposal, sample: Sample, log_weights: Array, count: float, rng: np.random.Generator
) -> bool:
    """Whether mass turns up that `count` draws would miss. `sample` holds some draws, with their `log_weights`."""
    size = int(np.clip(_SECONDS / (_MOVES * space.cost), 250, 2500))
    walkers = sample.take(resample(rng, normalised(log_weights), size))
    for _ in range(_MOVES):
        differences = walkers.y[:, rng.permutation(size)] - walkers.y[:, rng.permutation(size)]
        proposed = space.evaluate(walkers.y + differences * rng.uniform(0.3, 2.0, size) / math.sqrt(space.size))
        walkers = proposed.where(proposed.log_density + rng.standard_exponential(size) > walkers.log_density, walkers)
    bound = log_sum(log_weights) + math.log(_UNSEEN * count / len(log_weights))
    beyond = walkers.y[:, walkers.log_density - proposal.log_density(walkers.y) > bound]
    return len(np.unique(beyond[0])) >= max(_FEWEST_WALKERS, _LEAST_SHARE * size)
