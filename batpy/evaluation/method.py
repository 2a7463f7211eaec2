"""What the ways of evaluating have in common."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from batpy.core.arrays import Array
from batpy.core.variables import describe_point


class Unsupported(Exception):
    """A fast method cannot run this function. The message completes "because ..."."""


class Mismatch(Exception):
    """A fast method gave a wrong value after its values had been used, so the calculation must start again."""


class Method(Protocol):
    """One way to run a function of all parameters, fixed ones included."""

    name: str

    def seconds(self, count: int) -> float:
        """The estimated time for `count` points."""

    def __call__(self, columns: Array) -> Array:
        """The values at `columns[parameter, point]`, unchecked."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the free parameters sit among all of them. `values` holds the fixed ones."""

    names: tuple[str, ...]
    values: Array
    free: Array

    def expand(self, points: Array) -> Array:
        """All parameters as `[parameter, point]`, from the free ones as `[point, parameter]`."""
        if len(self.free) == len(self.names):
            return points.T
        columns = np.repeat(self.values[:, None], len(points), axis=1)
        columns[self.free] = points.T
        return columns

    def describe(self, params: Array) -> str:
        return describe_point(self.names, params)


@dataclass
class Work:
    """What one call of a function does, counted. Times estimated from it are the same in every run."""

    lines: int = 0
    scalar_operations: int = 0
    array_operations: int = 0
    seconds_in_arrays: float = 0.0
    widest_array: int = 1

    @property
    def operations(self) -> int:
        return self.scalar_operations + self.array_operations
