"""The integral from independent tempered populations, whose scatter is its error."""

import math

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target
from batpy.engines.exploration.basins import survey
from batpy.engines.exploration.mixture import blend
from batpy.engines.exploration.tempering import temper
from batpy.engines.integration.estimate import Estimate, Goal, Unreliable, out_of_reach
from batpy.stats.weights import WeightSummary

_POPULATIONS = 8  # at a time
_FEWEST_POPULATIONS = 24
_LARGEST_SCATTER = 0.5  # beyond it the rare heavy populations are missed, and the mean comes out low


def by_tempering(target: Target, rng: np.random.Generator, goal: Goal, hints: Array | None) -> Estimate:
    """Carry walkers to the posterior from a blend of the peaks found and of the whole prior."""
    found, evidences, before = survey(target, rng, 0.05, hints), WeightSummary(), target.log_likelihood.calls
    reference = blend([(0.5, found.basins), (0.5, found.broad)])
    # A population's evidence is biased by about the inverse of its size, and the mean of many keeps that bias.
    walkers = int(np.clip(4 * (2 + target.size) / goal.precision, 500, 50_000))
    while True:
        populations = temper(found.space, reference, rng, _POPULATIONS, walkers, 3 + target.size // 2)
        if populations is None:
            raise Unreliable("whole populations found no point where the posterior is above zero")
        evidences = evidences.add(populations.log_evidences)
        count, calls = evidences.count, target.log_likelihood.calls - before
        error = evidences.log_mean_error * math.sqrt(count / (count - 3))  # the spread of Student's t
        if error * math.sqrt(count) > _LARGEST_SCATTER and count >= _FEWEST_POPULATIONS:
            raise Unreliable(f"its populations disagree, by {np.std(evidences.largest):.2g} in the logarithm")
        if error <= goal.precision and count >= _FEWEST_POPULATIONS:
            return Estimate(evidences.log_mean, error, f"tempering, {count} populations of {walkers:,}")
        if (needed := calls * max((error / goal.precision) ** 2, 1.0)) > (1 if calls > goal.calls else 3) * goal.calls:
            raise Unreliable(out_of_reach(evidences.log_mean, error, needed))
