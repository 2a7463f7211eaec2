"""Densities given by their corner points, as experts state them."""

import math

import numpy as np

from batpy.core.errors import ModelError
from batpy.core.priors.tabulated import PiecewiseLinear


class Trapezoidal(PiecewiseLinear):
    """Rises from `low` to `left`, stays level up to `right`, and falls to `high`. Neighbouring corners may meet."""

    def __init__(self, low: float, left: float, right: float, high: float) -> None:
        self.corners = float(low), float(left), float(right), float(high)
        if not (-math.inf < low <= left <= right <= high < math.inf and low < high):
            raise ModelError(f"The corners of {self!r} must be finite and rise from left to right.")
        wide = np.diff(self.corners) > 0
        super().__init__(np.unique(self.corners), np.array([0.0, 1.0, 1.0])[wide], np.array([1.0, 1.0, 0.0])[wide])

    def __repr__(self) -> str:
        return "trapezoidal({:g}, {:g}, {:g}, {:g})".format(*self.corners)


class Triangular(Trapezoidal):
    """Rises from `low` to `mode`, and falls to `high`."""

    def __init__(self, low: float, mode: float, high: float) -> None:
        super().__init__(low, mode, mode, high)

    def __repr__(self) -> str:
        return "triangular({0:g}, {1:g}, {3:g})".format(*self.corners)
