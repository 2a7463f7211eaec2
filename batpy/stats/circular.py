"""Laying the draws of a periodic variable out on a line."""

import numpy as np

from batpy.core.arrays import Array

_SECTORS = 72
_AS_EMPTY = 1.25  # the limit of the range is preferred unless it is more crowded than this


def circular_mean(values: Array, lower: float, upper: float) -> float:
    """The mean direction, in [lower, upper)."""
    period = upper - lower
    direction = np.angle(np.exp(2j * np.pi * (values - lower) / period).mean())
    return float(lower + period * (direction / (2 * np.pi) % 1.0))


def best_cut(values: Array, lower: float, upper: float) -> float:
    """Where to open the circle: at its emptiest place, such that the draws' mean on the line lies in the range."""
    period = upper - lower
    sectors = ((values - lower) * (_SECTORS / period)).astype(int).ravel() % _SECTORS
    counts = np.bincount(sectors, minlength=_SECTORS)
    steps = np.abs(np.arange(_SECTORS)[:, None] - np.arange(_SECTORS))
    crowding = np.exp(-np.minimum(steps, _SECTORS - steps) / 3.0) @ counts
    if crowding[0] <= _AS_EMPTY * crowding.min():
        return lower
    cut = lower + period * (int(crowding.argmin()) + 0.5) / _SECTORS
    return cut - period if unwrapped(values, cut, period).mean() >= upper else cut


def unwrapped(values: Array, cut: float, period: float) -> Array:
    """The same angles in [cut, cut + period)."""
    return cut + (values - cut) % period
