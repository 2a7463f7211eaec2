"""The samplers that tune themselves, and the choice among them."""

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target
from batpy.engines.sampling.gradient.warm_up import hamiltonian_start
from batpy.engines.sampling.kernel import Start
from batpy.engines.sampling.learned import pre_run as learned

METHODS = ("auto", "hamiltonian")


def pre_run(
    target: Target, method: str, rng: np.random.Generator, planned_ess: float, chains: int | None, hints: Array | None
) -> Start:
    """A kernel for about `planned_ess` effective draws. The search also starts from `hints[point, parameter]`."""
    if method == "hamiltonian" or target.size > 60:
        return hamiltonian_start(target, rng, planned_ess, chains, hints)
    return learned.pre_run(target, rng, planned_ess, chains, hints)
