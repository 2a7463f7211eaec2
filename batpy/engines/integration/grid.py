"""Integrals and marginals on a grid, in few dimensions.

The midpoint rule converges faster than any power on a smooth density that falls off, which the chart makes of a
posterior that is piled against a limit too.
"""

import math

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target
from batpy.engines.integration.estimate import Estimate, Goal, Unreliable
from batpy.engines.integration.frame import Frame, frame_around
from batpy.stats.weights import log_sum

MOST_INTEGRATED, MOST_MARGINALISED = 5, 3

_BATCH = 2**15
_MOST_CELLS = 2**25
_GROWTH = (2.0, 1.5, 1.3, 1.2, 1.15)  # of the cells on an axis, by dimension
_FIRST_CELLS = (64, 24, 16, 12, 10)
_MARGINAL_CELLS = (4096, 400, 100)
_OUTSIDE = 1e-4  # the share of the mass that the box may miss
_MARGINAL_TOLERANCE = 3e-3


def by_grid(target: Target, rng: np.random.Generator, goal: Goal, hints: Array | None) -> Estimate:
    """Refine the grid until three in a row agree. The error is their largest difference."""
    frame, cells, values = frame_around(target, rng, hints, rotated=True), _FIRST_CELLS[target.size - 1], []
    while cells**target.size <= min(goal.calls, _MOST_CELLS):
        values.append(log_sum(_log_masses(frame, cells).ravel()))
        method = f"a grid of {' x '.join([str(cells)] * target.size)} cells"
        estimate = Estimate(values[-1], math.hypot(float(np.ptp(values[-3:])), _OUTSIDE), method)
        if len(values) >= 3 and estimate.error <= goal.precision and frame.confirms(estimate):
            return estimate
        cells = math.ceil(cells * _GROWTH[target.size - 1])
    raise Unreliable(f"a grid of {min(goal.calls, _MOST_CELLS):,} cells does not resolve the posterior")


def grid_draws(target: Target, rng: np.random.Generator, count: int, cells: int | None) -> tuple[Array, int]:
    """`count` points `[point, parameter]` that follow the posterior on a grid evenly, and its cells on an axis.

    Without `cells`, the grid is refined until a coarser one has the same marginals.
    """
    frame, size = frame_around(target, rng, None, rotated=False), target.size
    given, cells = cells is not None, cells or _MARGINAL_CELLS[size - 1]
    while cells**size <= _MOST_CELLS:
        fine, coarse = _log_masses(frame, cells), _log_masses(frame, max(2, 2 * cells // 3))
        if _agree(fine, coarse) and frame.confirms(Estimate(log_sum(fine.ravel()), _MARGINAL_TOLERANCE, "")):
            y = frame.place(_spread_over(np.exp(fine - fine.max()), count, rng))[0]
            return frame.space.points(y).T, cells
        if given:
            break
        cells = math.ceil(cells * _GROWTH[size - 1] ** 2)
    raise Unreliable(f"a grid of {min(cells**size, _MOST_CELLS):,} cells does not resolve the posterior")


def _log_masses(frame: Frame, cells: int) -> Array:
    shape = (cells,) * frame.space.size
    values = np.empty(math.prod(shape))
    for start in range(0, len(values), _BATCH):
        indices = np.unravel_index(np.arange(start, min(start + _BATCH, len(values))), shape)
        values[start : start + _BATCH] = frame.log_density((np.array(indices) + 0.5) / cells)
    return values.reshape(shape) - math.log(len(values))


def _agree(fine: Array, coarse: Array) -> bool:
    """Whether two grids have the same cumulative mass along each axis."""
    total = log_sum(fine.ravel())
    for axis in range(fine.ndim):
        first, second = (
            np.append(0.0, np.exp(np.moveaxis(grid, axis, 0) - total).reshape(len(grid), -1).sum(axis=1).cumsum())
            for grid in (fine, coarse)
        )
        between = np.interp(np.linspace(0, 1, len(second)), np.linspace(0, 1, len(first)), first)
        if not np.abs(between - second).max() < _MARGINAL_TOLERANCE:
            return False
    return True


def _spread_over(masses: Array, count: int, rng: np.random.Generator) -> Array:
    """Sobol points of the unit cube, moved axis by axis to the quantiles of the cells' `masses`."""
    from scipy.stats import qmc

    cube, cells = qmc.Sobol(masses.ndim, rng=rng).random(count).T, len(masses)
    chosen = np.zeros(count, int)
    for axis, levels in enumerate(cube):
        own = masses.reshape(cells ** (axis + 1), -1).sum(axis=1)
        below, first = np.append(0.0, own.cumsum()), chosen * cells
        wanted = below[first] + levels * (below[first + cells] - below[first])
        chosen = np.clip(np.searchsorted(below, wanted, "right") - 1, first, first + cells - 1)
        cube[axis] = (chosen - first + np.clip(np.nan_to_num((wanted - below[chosen]) / own[chosen]), 0, 1)) / cells
    return cube
