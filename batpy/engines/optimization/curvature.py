"""The curvature at a peak, measured along its own axes.

Differences along the parameters lose a narrow ridge to rounding. So they are taken along the columns of a
root of the covariance, which is improved until the peak looks round. Each axis gets the step at which its bend
is steady: shorter steps drown in noise, and longer ones feel that the peak is no parabola. At a kink no step
is steady, and the bend over a whole width stands in.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from batpy.core.arrays import Array
from batpy.engines.exploration.climbing import root_of
from batpy.engines.optimization.ascent import ROUNDING

_LADDER = 3.0 ** -np.arange(9)  # steps, in widths
_STEADY = 0.02
_KINKED = 0.3  # the least change of the bend from rung to rung
_ROUND = 0.3  # in the logarithm of an eigenvalue
_MOST_ROUNDS = 6
_FLAT = 1e3  # widths longer than so many ranges tell nothing
_POINTS_PER_CALL = 2**14


class Curvature(NamedTuple):
    """`root @ root.T` is the covariance. Its columns in `flat` are directions along which the height does not fall.

    `smooth` is False if the height has a kink or a cliff at the peak.
    """

    root: Array
    flat: Array
    smooth: bool

    @property
    def matrix(self) -> Array:
        """Minus the Hessian."""
        units = np.linalg.norm(self.root, axis=1)
        inverse = np.linalg.pinv(self.root / units[:, None]) / units
        return inverse.T @ inverse

    def unconstrained(self, widths: Array) -> Array:
        """Which parameters the flat directions move."""
        shares = np.abs(self.root[:, self.flat]) / widths[:, None]
        return (shares > 1e-3 * shares.max(axis=0, initial=0.0)).any(axis=1)


def measure(height: Callable[[Array], Array], point: Array, guess: Array, widths: Array) -> Curvature:
    """The curvature of `height` at `point`, from a `guess` of minus the Hessian. `widths` are the ranges."""
    units = np.diag(guess) ** -0.5
    root = units[:, None] * np.linalg.inv(root_of(guess * units * units[:, None])).T
    level = float(height(point[None])[0])
    noise = 4 * ROUNDING * (abs(level) + 1e-3)

    def falls(offsets: Array) -> Array:
        """The mean fall to both sides."""
        parts = np.array_split(offsets, 1 + len(offsets) // _POINTS_PER_CALL)
        return np.concatenate(
            [level - height(np.vstack([point + part, point - part])).reshape(2, -1).mean(axis=0) for part in parts]
        )

    for _ in range(_MOST_ROUNDS):
        lengths = np.abs(root / widths[:, None]).max(axis=0)
        root = root / np.maximum(lengths, 1.0)
        steps, bends, steady = _steady_steps(falls, root, noise)
        values, vectors = np.linalg.eigh(_hessian(falls, root, steps, bends))
        root = root @ vectors
        lengths = np.abs(root / widths[:, None]).max(axis=0)
        doubt = 2 * noise * (vectors**2).T @ steps**-2.0
        flat = values < np.maximum((lengths / _FLAT) ** 2, doubt)
        root = root / np.where(flat, lengths, np.sqrt(np.abs(values)))
        at_full_length = (lengths > 0.5) & (values < 1)
        if np.all((np.abs(np.log(np.abs(values) + 1e-300)) < _ROUND) | at_full_length):
            break
    return Curvature(root, flat, bool(steady.all()))


def _steady_steps(falls: Callable[[Array], Array], root: Array, noise: float) -> tuple[Array, Array, Array]:
    """For each column of `root` the step to use, the bend over it, and whether that is a true second derivative."""
    axes = np.arange(len(root))
    drops = falls((_LADDER[:, None, None] * root.T).reshape(-1, len(root))).reshape(len(_LADDER), -1)
    bends = 2 * drops / _LADDER[:, None] ** 2
    changes = np.abs(bends[1:] - bends[:-1]) / np.maximum(np.abs(bends[1:]), np.abs(bends[:-1]))
    changes = np.nan_to_num(changes + noise / np.abs(drops[1:]), nan=np.inf, posinf=np.inf)
    steady = changes.min(axis=0) < _KINKED
    longest = np.isfinite(drops).argmax(axis=0)
    # Of the rungs that are steady enough the longest is taken, as it has the least noise.
    rungs = np.where(steady, 1 + (changes <= np.maximum(changes.min(axis=0), _STEADY**3)).argmax(axis=0), longest)
    level = np.abs(drops[rungs, axes]) < 100 * noise
    return _LADDER[rungs], np.nan_to_num(bends[rungs, axes], posinf=1e8), steady | level


def _hessian(falls: Callable[[Array], Array], root: Array, steps: Array, bends: Array) -> Array:
    first, second = np.triu_indices(len(root), 1)
    hessian, spokes = np.diag(bends), 0.5 * (root * steps).T
    if len(first):
        along, across = falls(np.vstack([spokes[first] + spokes[second], spokes[first] - spokes[second]])).reshape(
            2, -1
        )
        mixed = np.nan_to_num(2 * (along - across) / (steps[first] * steps[second]), posinf=0.0, neginf=0.0)
        hessian[first, second] = hessian[second, first] = mixed
    return hessian
