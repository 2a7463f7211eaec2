"""The region in which a maximum is sought."""

import math
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target

_NEAREST = 1e-80  # to a limit of 0, in widths


@dataclass(frozen=True, eq=False)
class Box:
    """Limits that may be evaluated, and each parameter's largest sensible scale.

    The limits lie a few rounding steps inside the ranges, whose ends are often singular. A periodic parameter
    has none.
    """

    lower: Array
    upper: Array
    widths: Array

    @classmethod
    def of(cls, target: Target) -> "Box":
        widths = target.upper - target.lower
        for index in np.flatnonzero(np.isinf(widths)):
            prior = target.marginal_priors[index]
            widths[index] = 4 * np.ptp(prior.ppf([0.25, 0.75])) if prior.proper else math.inf
        nearest = _NEAREST * np.minimum(widths, 1.0)
        with np.errstate(invalid="ignore"):
            low, high = (np.fmax(2 * np.spacing(np.abs(limit)), nearest) for limit in (target.lower, target.upper))
        free = np.where(target.periodic, np.inf, 0.0)
        return cls(target.lower + low - free, target.upper - high + free, widths)

    def take(self, indices: Array) -> "Box":
        return Box(self.lower[indices], self.upper[indices], self.widths[indices])

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.lower), self.upper)

    def inset(self, points: Array, curvature: Array) -> Array:
        """`points`, kept off the limits by a share of the widths under `curvature` that changes no result."""
        margins = 1e-9 * np.diag(curvature) ** -0.5
        return np.clip(points, self.lower + margins, self.upper - margins)

    def scales(self, points: Array) -> Array:
        """The widths, where the distance from 0 stands in for that of an improper prior."""
        return np.where(np.isinf(self.widths), 1 + np.abs(points), self.widths)
