"""Bringing chains from the prior to the posterior's foothills, by limited-memory BFGS (Nocedal 1980) side by side.

A climb stops well before the summit, which in a hierarchical model lies deep in a funnel.
"""

from collections import deque

import numpy as np

from batpy.core.arrays import Array
from batpy.engines.sampling.gradient.dynamics import Dynamics

_MEMORY = 8
_TRIED_LENGTHS = np.array([0.2, 1.0, 4.0])
_PATIENCE = 10  # steps, over which a climb must gain as much as there are parameters
_MOST_STEPS = 1000


def approach(dynamics: Dynamics, starts: Array) -> Array:
    """Where climbs from `starts[parameter, chain]` end. No step is longer than the widths of `dynamics`."""
    widths, size = dynamics.widths, len(starts)
    ends, active = starts.copy(), np.arange(starts.shape[1])
    y, slopes, radii = starts, dynamics.gradients(starts) * widths, np.full(len(active), 0.25)
    levels = deque([dynamics.evaluate(y).log_density], _PATIENCE + 1)
    memory: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
    for _ in range(_MOST_STEPS):
        directions = _directions(slopes, memory)
        directions *= np.minimum(1.0, radii / np.abs(directions).max(axis=0))
        tried = y[..., None] + (directions * widths)[..., None] * _TRIED_LENGTHS
        heights = dynamics.space.log_density(tried.reshape(size, -1)).reshape(len(active), -1)
        rose = heights.max(axis=1) > levels[-1]
        moves = np.where(rose, _TRIED_LENGTHS[heights.argmax(axis=1)] * directions, 0.0)
        radii = np.where(rose, np.minimum(4 * radii, 0.25), 0.03 * np.abs(directions).max(axis=0))
        ends[:, active] = y = y + moves * widths
        levels.append(np.where(rose, heights.max(axis=1), levels[-1]))
        old_slopes, slopes = slopes, dynamics.gradients(y) * widths
        memory.append((moves, old_slopes - slopes))
        if len(levels) > _PATIENCE and not (going := levels[-1] - levels[0] > size).all():
            if not going.any():
                break
            active, y, slopes, radii = active[going], y[:, going], slopes[:, going], radii[going]
            levels = deque((level[going] for level in levels), levels.maxlen)
            memory = deque(((move[:, going], change[:, going]) for move, change in memory), _MEMORY)
    return ends


def _directions(slopes: Array, memory: deque[tuple[Array, Array]]) -> Array:
    """The two-loop recursion. A step on which the surface curved the wrong way is left out."""
    directions, scales, terms = slopes.copy(), np.full(slopes.shape[1], np.nan), []
    for move, change in reversed(memory):
        curvatures = np.vecdot(move.T, change.T)
        inverses = np.where(curvatures > 0, 1 / curvatures, 0.0)
        scales = np.where(np.isnan(scales) & (curvatures > 0), curvatures / np.vecdot(change.T, change.T), scales)
        shares = inverses * np.vecdot(move.T, directions.T)
        directions -= shares * change
        terms.append((move, change, inverses, shares))
    directions *= np.where(np.isnan(scales), 1.0, scales)
    for move, change, inverses, shares in reversed(terms):
        directions += (shares - inverses * np.vecdot(change.T, directions.T)) * move
    return np.nan_to_num(directions, posinf=0.0, neginf=0.0)
