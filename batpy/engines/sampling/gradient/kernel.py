"""The frozen kernel of the gradient moves."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array, Frozen
from batpy.core.errors import ConvergenceError
from batpy.core.target import Target
from batpy.engines.exploration.chart import Chart, Sample, Space
from batpy.engines.sampling.gradient.dynamics import Chains, Dynamics
from batpy.engines.sampling.gradient.hierarchy import Hierarchy
from batpy.engines.sampling.gradient.metric import Metric
from batpy.engines.sampling.gradient.peaks import jump
from batpy.engines.sampling.kernel import Block, Kernel, PreRun, Start
from batpy.engines.sampling.learned.independence import packed, unpacked
from batpy.stats.weights import WeightSummary

_BLOCK_LENGTH = 25
_BEARABLE_DIVERGENCES = 1e-3  # of the trajectories
_MOST_HALVINGS = 3


@dataclass(frozen=True, eq=False)
class Hamiltonian(Kernel, Frozen):
    """Trajectories of `count` leapfrog steps of about `step`, with further moves between them.

    Those are the moves of `hierarchy`, and jumps between `centres[parameter, peak]`. `source` says where the gradients
    come from; with `differences`, JAX is not asked. `time` is the expected number of iterations for one effective draw.
    The step has been halved `halvings` times since `warm_up`. The state is the packed sample, and then each chain's
    numbers of trajectories and of divergent ones.
    """

    chart: Chart
    metric: Metric
    step: float
    count: int
    hierarchy: Hierarchy | None
    centres: Array
    differences: bool
    source: str
    time: float
    warm_up: PreRun
    halvings: int = 0

    @property
    def description(self) -> str:
        peaks = self.centres.shape[1]
        extras = ", non-centred moves" * (self.hierarchy is not None) + f", jumps between {peaks} peaks" * (peaks > 1)
        return f"Hamiltonian moves of {self.count} leapfrog steps{extras}, with gradients from {self.source}"

    def start(self, sample: Sample) -> Start:
        """The start of a main run from `sample`."""
        chains = sample.y.shape[1]
        return Start(self, np.vstack([packed(sample), np.zeros((2, chains))]), chains, self.time, self.warm_up)

    def advance(self, target: Target, state: Array, rng: np.random.Generator, steps_left: int) -> Block:
        target = without_gradients(target) if self.differences else target
        dynamics, visited = Dynamics.of(Space(target, self.chart), self.metric), []
        moved, diverged = np.zeros((2, state.shape[1]))
        with np.errstate(all="ignore"):
            chains = dynamics.at(unpacked(state[:-2]))
            for _ in range(_BLOCK_LENGTH):
                move = dynamics.move(chains, self.step, self.count, rng, local=self.hierarchy is None)
                moved, diverged = moved + move.accepted, diverged + move.diverged
                chains = further_moves(dynamics, move.chains, self.hierarchy, self.centres, rng)
                visited.append(chains.sample)
        _, points, log_likelihood, log_prior, _ = (np.stack(field, axis=-1) for field in zip(*visited, strict=True))
        state = np.vstack([packed(chains.sample), state[-2] + _BLOCK_LENGTH, state[-1] + diverged])
        efficiency = np.repeat(moved[:, None] / _BLOCK_LENGTH, target.size, axis=1)
        return Block(points, log_likelihood, log_prior, state, efficiency)

    def reconsider(
        self, target: Target, block: Block, weights: WeightSummary, rng: np.random.Generator
    ) -> Start | None:
        """Start again with shorter steps if trajectories diverge: they mark a place that the chains cannot enter."""
        trajectories, divergent = block.state[-2:].sum(axis=1)
        # The non-centred moves do not use trajectories to enter a funnel.
        if self.hierarchy is not None or divergent <= 4 + _BEARABLE_DIVERGENCES * trajectories:
            return None
        if self.halvings == _MOST_HALVINGS:
            raise ConvergenceError(
                f"{divergent:,.0f} of {trajectories:,.0f} trajectories diverged even with very short steps, so part of "
                "the posterior is too narrow for the chains to enter. Choose parameters in which it is rounder: "
                "where one parameter sets the width of others, divide those by it."
            )
        finer = dataclasses.replace(self, step=self.step / 2, count=2 * self.count, halvings=self.halvings + 1)
        return finer.start(unpacked(block.state[:-2]))


def further_moves(
    dynamics: Dynamics, chains: Chains, hierarchy: Hierarchy | None, centres: Array, rng: np.random.Generator
) -> Chains:
    """The moves that follow a trajectory: those of a hierarchy, and jumps if there are several `centres`."""
    sample = chains.sample if hierarchy is None else hierarchy.move(dynamics, chains.sample, rng)
    if centres.shape[1] > 1:
        sample = jump(dynamics, sample, centres, rng)
    return chains if sample is chains.sample else dynamics.at(sample)


def without_gradients(target: Target) -> Target:
    """The target with differences in place of any gradient that would have to be compiled."""
    prior = target.prior_gradient
    return dataclasses.replace(
        target, likelihood_gradient=None, prior_gradient=prior if prior and prior.offered else None
    )
