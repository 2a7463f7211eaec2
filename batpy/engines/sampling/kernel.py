"""What a pre-run hands to the main run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array, Frozen
from batpy.core.target import Target
from batpy.stats.weights import WeightSummary

DEFAULT_CHAINS = 5


@dataclass(frozen=True, eq=False)
class Block(Frozen):
    """Consecutive steps of all chains.

    `points` is `[parameter, chain, step]`, and the two logarithms are `[chain, step]`. `state` is what the
    kernel needs to go on from the last step. `efficiency[chain, parameter]` is the accepted share of the
    moves. An independence sampler adds the `log_weights` of all its proposals, rejected ones too.
    """

    points: Array
    log_likelihood: Array
    log_prior: Array
    state: Array
    efficiency: Array
    log_weights: Array | None = None

    @property
    def steps(self) -> int:
        return self.points.shape[2]


@dataclass(frozen=True, eq=False)
class PreRun(Frozen):
    """The course of a pre-run, one row for each of its rounds.

    `calls` counts the work so far in `unit`: iterations, or likelihood calls. `r_values` and
    `efficiencies` are `[round, parameter]`, with NaN for what a round did not measure. `failed` lists the
    parameters that kept it from converging. `block` holds its steps, if they were asked for or it failed.
    """

    calls: Array
    r_values: Array
    efficiencies: Array
    failed: tuple[int, ...] = ()
    block: Block | None = None
    unit: str = "iterations"


@dataclass(frozen=True, eq=False)
class Start(Frozen):
    """A tuned kernel, the state to start it from, and its expected steps for one effective draw."""

    kernel: "Kernel"
    state: Array
    chains: int
    time: float
    pre_run: PreRun


class Kernel(ABC):
    """A Markov transition that leaves the target invariant. Subclasses are frozen dataclasses of plain data."""

    @property
    @abstractmethod
    def description(self) -> str:
        """The method, for the summary."""

    @abstractmethod
    def advance(self, target: Target, state: Array, rng: np.random.Generator, steps_left: int) -> Block:
        """One block of steps. `steps_left` is a forecast that may choose how to compute it, but never what."""

    def reconsider(
        self, target: Target, block: Block, weights: WeightSummary, rng: np.random.Generator
    ) -> Start | None:
        """A new start, if `block` shows that the pre-run missed something. The draws so far are then dropped."""
        return None
