"""The Metropolis-Hastings loop. It runs as Python, or compiled when the likelihood and the prior are."""

import functools
import math
from collections.abc import Callable
from typing import Any

from batpy.core.arrays import Array

ProposalHook = Callable[[int, Array, Array], float]


def walk(
    log_likelihood: Callable[[Array], float],
    log_prior: Callable[[Array], float],
    propose: ProposalHook | None,
    limits: Array,
    group: int,
    state: Array,
    steps: Array,
    log_uniforms: Array,
    out: Array,
    accepted: Array,
) -> int:
    """Move each chain `state[chain]`, which is a point, its log likelihood and its log prior, in place.

    An iteration moves the parameters `group` at a time by `steps[chain, iteration]`. `propose(first, point,
    trial)` may overwrite the trial point, and returns the Hastings term. `limits` is (lower, upper, period or 0).
    The states go to `out[row, chain, iteration]`. Returns -1, or else the chain whose trial point gave NaN or
    +inf; its state is then that point.
    """
    size = state.shape[1] - 2
    for chain in range(state.shape[0]):
        point, trial = state[chain, :size], state[chain, :size].copy()
        likelihood, prior = state[chain, size], state[chain, size + 1]
        for iteration in range(steps.shape[1]):
            for first in range(0, size, group):
                for k in range(first, first + group):
                    trial[k] = point[k] + steps[chain, iteration, k]
                log_ratio = 0.0 if propose is None else propose(first, point, trial)
                inside = True
                for k in range(first, first + group):
                    if limits[2, k] > 0:
                        trial[k] = limits[0, k] + (trial[k] - limits[0, k]) % limits[2, k]
                    inside = inside and limits[0, k] < trial[k] < limits[1, k]
                new_prior = log_prior(trial) if inside else -math.inf
                new_likelihood = -math.inf
                if new_prior != -math.inf:
                    new_likelihood = log_likelihood(trial)
                    accepted[1, chain, first] += 1
                if not new_likelihood + new_prior < math.inf:
                    for k in range(size):
                        point[k] = trial[k]
                    state[chain, size], state[chain, size + 1] = new_likelihood, new_prior
                    return chain
                log_ratio += (new_likelihood - likelihood) + (new_prior - prior)
                if log_uniforms[chain, iteration, first // group] < log_ratio:
                    likelihood, prior = new_likelihood, new_prior
                    for k in range(first, first + group):
                        point[k] = trial[k]
                        accepted[0, chain, k] += 1
                else:
                    for k in range(first, first + group):
                        trial[k] = point[k]
            for k in range(size):
                out[k, chain, iteration] = point[k]
            out[size, chain, iteration], out[size + 1, chain, iteration] = likelihood, prior
        state[chain, size], state[chain, size + 1] = likelihood, prior
    return -1


@functools.cache
def compiled_walk() -> Any:
    """`walk` as machine code, for compiled functions and no `propose`. numba keeps it on disk."""
    import numba

    function = numba.types.FunctionType(numba.float64(numba.float64[::1]))
    matrix, cube = numba.float64[:, ::1], numba.float64[:, :, ::1]
    arguments = (function, function, numba.none, matrix, numba.int64, matrix, cube, cube, cube, cube)
    return numba.njit(numba.int64(*arguments), cache=True)(walk)
