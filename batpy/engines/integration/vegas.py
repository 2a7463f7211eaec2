"""Lepage's VEGAS, from the `vegas` package, on a box around the posterior."""

import math

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import import_optional
from batpy.core.target import Target
from batpy.engines.integration.estimate import Estimate, Goal, Unreliable, out_of_reach
from batpy.engines.integration.frame import frame_around

_TRAINING_ROUNDS, _ROUNDS = 8, 4


def by_vegas(target: Target, rng: np.random.Generator, goal: Goal, hints: Array | None) -> Estimate:
    """Adapt, then integrate with the frozen map: a weighted average over adapting rounds would come out low."""
    vegas = import_optional("vegas", "pip install vegas")
    frame = frame_around(target, rng, hints, rotated=True)
    unit = frame.scout.log_mean

    @vegas.lbatchintegrand
    def integrand(cube: Array) -> Array:
        return np.exp(frame.log_density(np.asarray(cube).T) - unit)

    integrator = vegas.Integrator([[0.0, 1.0]] * target.size, ran_array_generator=rng.random)
    count = 2000 * target.size
    while True:
        integrator(integrand, nitn=_TRAINING_ROUNDS, neval=count)
        found = integrator(integrand, nitn=_ROUNDS, neval=count, adapt=False)
        if not found.mean > 0:
            raise Unreliable("it found no point where the posterior is above zero")
        estimate = Estimate(math.log(found.mean) + unit, math.hypot(found.sdev / found.mean, 1e-5), "VEGAS")
        if estimate.error <= goal.precision and frame.confirms(estimate):
            return estimate
        count = int(count * np.clip(1.2 * (estimate.error / goal.precision) ** 2, 2, 8))
        if (needed := count * (_TRAINING_ROUNDS + _ROUNDS)) > goal.calls:
            raise Unreliable(out_of_reach(estimate.log_value, estimate.error, needed))
