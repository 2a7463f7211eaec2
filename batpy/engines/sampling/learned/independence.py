"""The independence sampler: proposals that do not depend on the chain, and so are evaluated in large batches."""

import math
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target
from batpy.engines.exploration.chart import Chart, Sample, Space, joined
from batpy.engines.exploration.mixture import Mixture
from batpy.engines.sampling.kernel import Block, Kernel, Start
from batpy.stats.weights import WeightSummary


def propose(space: Space, mixture: Mixture, rng: np.random.Generator, count: int) -> tuple[Sample, Array]:
    """Evaluated draws from the mixture, in order of their component, and their log weights."""
    sample = space.evaluate(mixture.draw(rng, count))
    return sample, sample.log_density - mixture.log_density(sample.y)


def visits(rng: np.random.Generator, current: Array, proposed: Array) -> Array:
    """Run chains whose points have the log weights `current[chain]` through the proposals `proposed[chain, step]`.

    Returns for each step the number of the proposal at which the chain then stands, or -1 for its first point.
    """
    bars = proposed + rng.standard_exponential(proposed.shape)
    accepted = np.full(proposed.shape, -1)
    for chain, weight in enumerate(current.tolist()):
        steps = []
        for step, (bar, candidate) in enumerate(zip(bars[chain].tolist(), proposed[chain].tolist(), strict=True)):
            if bar > weight:
                weight = candidate
                steps.append(step)
        accepted[chain, steps] = steps
    return np.maximum.accumulate(accepted, axis=1)


def packed(sample: Sample) -> Array:
    """A sample as one array, as kernels hand their state on."""
    return np.vstack(sample)


def unpacked(state: Array) -> Sample:
    size = (len(state) - 3) // 2
    return Sample(state[:size], state[size:-3], *state[-3:])


@dataclass(frozen=True, eq=False)
class Independence(Kernel):
    """Blocks of `steps` iterations, each of `stride` proposals from `mixture`, whose last component is the broad one.

    `time` is the expected number of proposals for one effective draw. The mixture was learned for a run of
    `planned_ess`, and has been learned again `relearned` times.
    """

    chart: Chart
    mixture: Mixture
    steps: int
    stride: int
    time: float
    planned_ess: float
    relearned: int

    @property
    def description(self) -> str:
        thinning = f", {self.stride} proposals an iteration" if self.stride > 1 else ""
        return f"independence sampler with a learned mixture of {len(self.mixture)} components{thinning}"

    def advance(self, target: Target, state: Array, rng: np.random.Generator, steps_left: int) -> Block:
        current, chains = unpacked(state), state.shape[1]
        sample, log_weights = propose(Space(target, self.chart), self.mixture, rng, chains * self.steps * self.stride)
        order = rng.permutation(len(log_weights)).reshape(chains, -1)
        standing = visits(rng, current.log_density - self.mixture.log_density(current.y), log_weights[order])
        moved = (np.diff(standing, axis=1, prepend=-1) > 0).mean(axis=1)
        standing = standing[:, self.stride - 1 :: self.stride]
        indices = np.where(
            standing < 0, order.size + np.arange(chains)[:, None], np.take_along_axis(order, standing, 1)
        )
        both = joined([sample, current])
        return Block(
            both.points.take(indices, axis=1),
            both.log_likelihood[indices],
            both.log_prior[indices],
            packed(both.take(indices[:, -1])),
            np.repeat(moved[:, None], target.size, axis=1),
            log_weights,
        )

    def reconsider(
        self, target: Target, block: Block, weights: WeightSummary, rng: np.random.Generator
    ) -> Start | None:
        """Learn again if a proposal weighs so much that the stall it causes would dominate the error."""
        from batpy.engines.sampling.learned.pre_run import relearn

        assert block.log_weights is not None
        stall = math.exp(block.log_weights.max() - weights.log_mean)
        bearable = math.sqrt(self.time * max(weights.count, self.time * max(self.planned_ess, 1e4)) / 4)
        if not stall > min(bearable, 0.25 * weights.count):
            return None
        return relearn(Space(target, self.chart), self, block, rng)
