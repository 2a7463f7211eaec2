"""What the methods of integration are asked for, and what they answer."""

from typing import NamedTuple

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target

_MOST_SECONDS = 120.0  # as estimated
_FEWEST_CALLS, _MOST_CALLS = 300_000, 200_000_000


class Goal(NamedTuple):
    """An error of at most `precision` in the logarithm, from at most about `calls` points."""

    precision: float
    calls: int

    @classmethod
    def of(cls, target: Target, precision: float, calls: int | None) -> "Goal":
        """By default the points may take a few minutes."""
        seconds = target.cost + 2e-7 + 5e-8 * target.size
        return cls(precision, calls or int(np.clip(_MOST_SECONDS / seconds, _FEWEST_CALLS, _MOST_CALLS)))


class Estimate(NamedTuple):
    """The logarithm of an integral, and its standard error. `tail_index` is that of the weights, if there were any."""

    log_value: float
    error: float
    method: str
    tail_index: float | None = None


class Unreliable(Exception):
    """A method cannot reach its goal. The message completes "because ...". It found `hints[point, d]` on the way."""

    def __init__(self, reason: str, hints: Array | None = None) -> None:
        super().__init__(reason)
        self.hints = hints


def out_of_reach(log_value: float, error: float, needed: float) -> str:
    """The reason to give when the goal would take `needed` calls."""
    return f"it would need about {needed:.1g} likelihood calls (so far it has {log_value:.3f} +- {error:.2g})"
