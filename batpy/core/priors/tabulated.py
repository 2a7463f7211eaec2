"""Priors given as numbers: a histogram or a curve."""

from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import DataError
from batpy.core.histogram import as_histogram
from batpy.core.priors.base import Density


class PiecewiseLinear(Density):
    """A density that runs straight from `left[i]` to `right[i]` between `knots[i]` and `knots[i + 1]`."""

    def __init__(self, knots: Array, left: Array, right: Array) -> None:
        masses = 0.5 * (left + right) * np.diff(knots)
        if not masses.any():
            raise DataError("The prior is zero everywhere. Give it at least one positive value.")
        first, last = np.flatnonzero(masses)[[0, -1]]
        kept = slice(first, last + 1)
        self._knots = knots[first : last + 2]
        self.lower, self.upper = float(self._knots[0]), float(self._knots[-1])
        self._heights = left[kept] / masses.sum()
        self._slopes = (right - left)[kept] / np.diff(self._knots) / masses.sum()
        self._below = np.append(0.0, np.cumsum(masses[kept])) / masses.sum()

    def _locate(self, x: Any) -> tuple[Any, Any]:
        piece = np.searchsorted(self._knots[1:-1], x, side="right")
        return piece, x - self._knots[piece]

    def log_inside(self, x: Any) -> Any:
        piece, offset = self._locate(x)
        return np.log(np.maximum(self._heights[piece] + self._slopes[piece] * offset, 0.0))

    def cdf(self, x: Any) -> Any:
        piece, offset = self._locate(np.clip(x, self.lower, self.upper))
        return self._below[piece] + offset * (self._heights[piece] + 0.5 * self._slopes[piece] * offset)

    def ppf(self, probability: Any) -> Any:
        piece = np.searchsorted(self._below[1:-1], probability, side="right")
        rest, height = probability - self._below[piece], self._heights[piece]
        mean_height = 0.5 * (height + np.sqrt(np.maximum(height**2 + 2 * self._slopes[piece] * rest, 0.0)))
        offset = rest / np.maximum(mean_height, np.finfo(float).tiny)
        return np.minimum(self._knots[piece] + offset, self._knots[piece + 1])


class Histogram(PiecewiseLinear):
    """Constant within each bin of `histogram`: a `(counts, edges)` pair or any UHI histogram.

    The contents are the bins' probabilities, up to a factor. With `density=True` they are heights,
    which differs only for uneven bins.
    """

    def __init__(self, histogram: Any, density: bool = False) -> None:
        binned = as_histogram(histogram, dimensions=1)
        contents, edges = binned.values(), binned.edges[0]
        _check_heights(contents, "bin")
        heights = contents if density else contents / np.diff(edges)
        super().__init__(edges, heights, heights)

    def __repr__(self) -> str:
        return f"histogram of {len(self._heights)} bins"


class Table(PiecewiseLinear):
    """Straight lines through the points (`x`, `density`), and zero beyond them. It need not be normalised."""

    def __init__(self, x: Any, density: Any) -> None:
        knots, heights = np.asarray(x, float), np.asarray(density, float)
        if knots.ndim != 1 or knots.shape != heights.shape or len(knots) < 2:
            raise DataError(
                f"A table needs two equally long lists of at least 2 values, but got shapes {knots.shape} "
                f"and {heights.shape}."
            )
        _check_heights(heights, "point")
        order = np.argsort(knots)
        knots, heights = knots[order], heights[order]
        if not (np.isfinite(knots).all() and np.all(np.diff(knots) > 0)):
            raise DataError("The x values of a table must be finite and distinct. Remove the repeated or missing ones.")
        super().__init__(knots, heights[:-1], heights[1:])

    def __repr__(self) -> str:
        return f"table of {len(self._knots)} points"


def _check_heights(heights: Array, kind: str) -> None:
    bad = np.flatnonzero(~(np.isfinite(heights) & (heights >= 0)))
    if bad.size:
        raise DataError(f"A prior must be finite and not negative, but {kind} {bad[0]} holds {heights[bad[0]]:g}.")
