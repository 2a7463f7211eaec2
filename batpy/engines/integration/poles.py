"""Whether a density's integral diverges at a finite limit, as that of 1/x does at 0."""

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target

_STEEPEST = 0.98  # the power of 1/x; a steeper pole holds its mass where numbers cannot go


def divergent_limits(target: Target, points: Array) -> list[int]:
    """The parameters towards one of whose limits the mass per decade does not fall, seen from `points[n, d]`."""
    found = []
    for index in np.flatnonzero(~target.periodic).tolist():
        for limit in (target.lower[index], target.upper[index]):
            if np.isfinite(limit) and _diverges(target, points, index, limit):
                found.append(index)
    return sorted(set(found))


def _diverges(target: Target, points: Array, index: int, limit: float) -> bool:
    offsets = points[:, index] - limit
    nearest = np.maximum(1e-30 * np.abs(offsets), 64 * np.spacing(abs(limit)))
    probes = np.array([points, points])
    probes[:, :, index] = limit + np.sign(offsets) * nearest * np.array([[1.0], [1e3]])
    near, far = target.log_density(probes.reshape(-1, target.size)).reshape(2, -1)
    return bool(np.any(near - far > _STEEPEST * np.log(1e3)))
