"""Local moves for posteriors that no mixture matches well enough, on many chains at once.

A chain picks one of the mixture's Gaussians (a Student t is a mixture of them) given its point, and takes
a Crank-Nicolson step that leaves that Gaussian invariant (Cotter, Roberts, Stuart and White 2013). Such a
step leaves the whole mixture invariant, so it is accepted by the same ratio of weights as an independent
draw. Short steps are a random walk shaped by the local covariance, and some steps are independent draws,
which carry chains between peaks.
"""

import math
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target
from batpy.engines.exploration.chart import Chart, Sample, Space
from batpy.engines.exploration.mixture import HEAVY_DOF, Mixture
from batpy.engines.sampling.kernel import Block, Kernel
from batpy.engines.sampling.learned.independence import packed, unpacked

_JUMP_SHARE = 0.2
_LENGTH_SPREAD = 0.8  # of the logarithm
_WANTED_ACCEPTANCE = 0.3


class Walkers:
    """Chains under one mixture. `length`, between 0 and 1, is the typical step; 1 forgets the point.

    With a `power` above 1 they follow mixture x (posterior / mixture)^power without jumps, and so gather at each
    place where the mixture falls short.
    """

    def __init__(self, space: Space, mixture: Mixture, sample: Sample, length: float, power: float = 1.0) -> None:
        self.space, self.mixture, self.sample, self.length = space, mixture, sample, length
        self._power = power
        self._distances, self._terms, self.log_weights = self._place(sample)

    def _place(self, sample: Sample) -> tuple[Array, Array, Array]:
        distances = self.mixture.distances(sample.y)
        core, heavy, unit = self.mixture.terms(distances)
        terms = np.cumsum(np.vstack([core, heavy]), axis=0)
        return distances, terms, sample.log_density - unit - np.log(terms[-1])

    def move(self, rng: np.random.Generator, tune: bool = False) -> Array:
        """One step of every chain. Returns which moved."""
        mixture, (size, count) = self.mixture, self.sample.y.shape
        jumps = rng.random((count,)) < _JUMP_SHARE * (self._power == 1)
        anywhere = np.cumsum(np.outer([1 - mixture.heavy, mixture.heavy], mixture.weights))
        terms = np.where(jumps, anywhere[:, None], self._terms)
        heavy, components = np.divmod((terms[:-1] < rng.random(count) * terms[-1]).sum(axis=0), len(mixture))
        known = np.where(jumps, 0.0, self._distances[components, np.arange(count)])
        variances = np.where(heavy, (HEAVY_DOF + known) / rng.chisquare(HEAVY_DOF + size * ~jumps), 1.0)
        lengths = np.where(
            jumps, 1.0, np.minimum(1.0, self.length * np.exp(_LENGTH_SPREAD * rng.standard_normal(count)))
        )
        noise = rng.standard_normal((size, count)) * (lengths * np.sqrt(variances))
        shaped = (mixture.roots.reshape(-1, size) @ noise).reshape(-1, size, count)[components, :, np.arange(count)].T
        centres = mixture.means[components].T
        proposed = self.space.evaluate(centres + np.sqrt(1 - lengths**2) * (self.sample.y - centres) + shaped)
        placed = self._place(proposed)
        accepted = placed[2] + rng.standard_exponential(count) / self._power > self.log_weights
        self.sample = proposed.where(accepted, self.sample)
        self._distances, self._terms, self.log_weights = (
            np.where(accepted, new, old)
            for new, old in zip(placed, (self._distances, self._terms, self.log_weights), strict=True)
        )
        if tune and not jumps.all():
            self.length = min(1.0, self.length * math.exp(accepted[~jumps].mean() - _WANTED_ACCEPTANCE))
        return accepted


@dataclass(frozen=True, eq=False)
class Local(Kernel):
    """Blocks of `steps` iterations, each of `stride` local moves."""

    chart: Chart
    mixture: Mixture
    length: float
    steps: int
    stride: int

    @property
    def description(self) -> str:
        return (
            f"local moves and jumps under a learned mixture of {len(self.mixture)} components, "
            f"{self.stride} moves an iteration"
        )

    def advance(self, target: Target, state: Array, rng: np.random.Generator, steps_left: int) -> Block:
        walkers = Walkers(Space(target, self.chart), self.mixture, unpacked(state), self.length)
        moved, visited = np.zeros(state.shape[1]), []
        for _ in range(self.steps):
            moved += sum(walkers.move(rng) for _ in range(self.stride))
            visited.append(walkers.sample)
        _, points, log_likelihood, log_prior, _ = (np.stack(field, axis=-1) for field in zip(*visited, strict=True))
        efficiency = np.repeat(moved[:, None] / (self.steps * self.stride), target.size, axis=1)
        return Block(points, log_likelihood, log_prior, packed(walkers.sample), efficiency)
