"""Minuit's Migrad, Hesse and Minos, in coordinates of the size of the local widths.

Minuit's own mapping of limits loses digits when a range is far wider than the peak, so it is only told of the
limits that are near.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.engines.optimization.box import Box

Heights = Callable[[Array], Array]  # of points[n, parameter]

_NEAR = 50.0  # widths
_FORBIDDEN = 1e6  # the cost of a point without probability
_STEP = 1e-3  # widths


def migrad_and_hesse(height: Heights, point: Array, root: Array) -> tuple[Array, Array | None]:
    """The peak near `point`, and Hesse's covariance in units of `root`, a root of its guess. None if Hesse fails."""
    minuit = _minuit(height, point, root)
    minuit.strategy, minuit.tol = 0, 1e-3
    minuit.migrad(iterate=1)
    minuit.hesse()
    return point + root @ np.array(minuit.values), np.array(minuit.covariance) if minuit.accurate else None


def minos(height: Heights, point: Array, widths: Array, box: Box, wanted: Array) -> Array:
    """The distances `[parameter, 2]` down and up over which the profile falls by 1/2, or to a limit before that.

    They are NaN for parameters that are not `wanted`, and where Minos fails.
    """
    minuit = _minuit(height, point, np.diag(widths))
    limits = np.column_stack([box.lower - point, box.upper - point]) / widths[:, None]
    minuit.limits = np.where(np.abs(limits) < _NEAR, limits, np.copysign(np.inf, limits)).tolist()
    minuit.strategy, minuit.tol = 2, 1e-2
    errors = np.full((len(point), 2), np.nan)
    if minuit.migrad().valid:
        for index in np.flatnonzero(wanted).tolist():
            found = minuit.minos(index).merrors[minuit.parameters[index]]
            ends = minuit.values[index] + np.array([found.lower, found.upper])
            ends = np.where([found.lower_valid, found.upper_valid], ends, np.nan)
            errors[index] = np.abs(np.where([found.at_lower_limit, found.at_upper_limit], limits[index], ends))
    return errors * widths[:, None]


def _minuit(height: Heights, point: Array, root: Array) -> Any:
    from iminuit import Minuit

    level, spokes = height(point[None])[0], _STEP * np.vstack([root.T, -root.T])

    def costs(points: Array) -> Array:
        return np.minimum(level - height(points), _FORBIDDEN)

    def gradient(z: Array) -> Array:
        up, down = costs(point + root @ z + spokes).reshape(2, -1)
        return np.where(np.maximum(up, down) < _FORBIDDEN, (up - down) / (2 * _STEP), 0.0)

    minuit = Minuit(lambda z: costs((point + root @ z)[None])[0], np.zeros(len(point)), grad=gradient)
    minuit.errordef, minuit.errors = Minuit.LIKELIHOOD, 1.0
    return minuit
