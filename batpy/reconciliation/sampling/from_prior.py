"""Fruehwirth and Cencic's independence sampler: the free variables are proposed from their own densities."""

import math
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ConvergenceError, ModelError
from batpy.core.target import Target
from batpy.engines.sampling.kernel import Block, Kernel, Start
from batpy.engines.sampling.learned.independence import visits
from batpy.reconciliation.joint import FLAT
from batpy.reconciliation.sampling.target import block_of, constrained, course, lifted
from batpy.reconciliation.solving.analysis import Analysis
from batpy.reconciliation.solving.system import listed
from batpy.stats.weights import independence_time, normalised, resample

_TRIAL_VALUES = 2_000_000
_MOST_TRIAL_PROPOSALS = 20_000
_BLOCK_PROPOSALS = 10_000
_LONGEST_STRIDE = 100


def propose(analysis: Analysis, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Draws `y[free, point]` and their log weights: the density of the dependent variables, with the Jacobian."""
    system, reduction = analysis.system, analysis.reduction
    y = np.array([system.density.marginals[column].draw(rng, count) for column in reduction.free])
    x, log_jacobian = reduction.lift(y)
    return y, np.fmax(system.log_density(x, reduction.free) + log_jacobian, -np.inf)


@dataclass(frozen=True, eq=False)
class FromPrior(Kernel):
    """Iterations of `stride` proposals. The state holds each chain's free variables, then its log weight."""

    stride: int

    @property
    def description(self) -> str:
        thinning = f", {self.stride} proposals an iteration" if self.stride > 1 else ""
        return f"independence sampler that proposes the free variables from their priors{thinning}"

    def advance(self, target: Target, state: Array, rng: np.random.Generator, steps_left: int) -> Block:
        analysis, chains = constrained(target).analysis, state.shape[1]
        each = self.stride * math.ceil(_BLOCK_PROPOSALS / (chains * self.stride))
        y, log_weights = propose(analysis, rng, chains * each)
        standing = visits(rng, state[-1], log_weights.reshape(chains, each))
        moved = (np.diff(standing, axis=1, prepend=-1) > 0).mean(axis=1)
        standing, chain = standing[:, self.stride - 1 :: self.stride], np.arange(chains)[:, None]
        visited = np.hstack([np.vstack([y, log_weights]), state])
        visited = visited[:, np.where(standing < 0, chains * each + chain, chain * each + standing)]
        return block_of(analysis.system, lifted(analysis, visited[:-1]), visited[..., -1], moved, log_weights)


def pre_run(analysis: Analysis, rng: np.random.Generator, chains: int) -> Start:
    """Start the chains from weighted proposals, so that they need no burn-in."""
    system, reduction = analysis.system, analysis.reduction
    unknown = reduction.free[system.density.knowledge[reduction.free] == FLAT]
    if reduction.implicit or len(unknown):
        cause = f"{listed(curve.text for curve in reduction.implicit)} cannot be solved for one variable"
        raise ModelError(
            f'proposal="prior" cannot be used, as {cause if reduction.implicit else listed(system.named(unknown))}'
            f'{"" if reduction.implicit else " cannot be drawn without a prior"}. Use proposal="auto".'
        )
    count = min(_MOST_TRIAL_PROPOSALS, _TRIAL_VALUES // system.size)
    y, log_weights = propose(analysis, rng, count)
    if not np.isfinite(log_weights).any():
        raise ConvergenceError(
            f'With proposal="prior" the acceptance rate is zero: all {count:,} proposals break a limit. The problem '
            'is too large for this sampler, or its measurements conflict. Use proposal="auto".'
        )
    time = independence_time(log_weights)
    stride = int(np.clip(time / 4, 1, _LONGEST_STRIDE))
    state = np.vstack([y, log_weights])[:, resample(rng, normalised(log_weights), chains)]
    rounds = course(system.size, [count], [2 / (1 + time)], "proposals")
    return Start(FromPrior(stride), state, chains, min(time / stride, 10.0), rounds)
