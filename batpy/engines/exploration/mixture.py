"""A mixture of Gaussians with Student-t tails: the learned proposal."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array, Frozen

HEAVY_SHARE = 0.08
HEAVY_DOF = 4.0
_ELEMENTS_PER_CHUNK = 2**16


@dataclass(frozen=True, eq=False)
class Mixture(Frozen):
    """Components with `means[k]` and covariances `roots[k] @ roots[k].T`.

    Each is a Gaussian with a share `HEAVY_SHARE` of a Student t of the same shape: the core stays as sharp as
    a well-measured posterior, while the tails outlast it. Points are `y[parameter, point]`.
    """

    weights: Array
    means: Array
    roots: Array

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def size(self) -> int:
        return self.means.shape[1]

    @property
    def cost(self) -> float:
        """Estimated seconds to draw one point and find its density."""
        return 1e-8 * self.size + len(self) * (8e-9 + 1e-9 * self.size + 6e-11 * self.size**2)

    @functools.cached_property
    def _inverses(self) -> Array:
        return np.linalg.inv(self.roots)

    @functools.cached_property
    def log_volumes(self) -> Array:
        """For each component, the logarithm of its mass over its Gaussian's peak density."""
        return np.linalg.slogdet(self.roots)[1] + 0.5 * self.size * math.log(2 * math.pi)

    def whitened(self, y: Array) -> Array:
        """`[component, parameter, point]`: the offsets from each component, in its own widths."""
        white = (self._inverses.reshape(-1, self.size) @ y).reshape(len(self), self.size, -1)
        white -= self._inverses @ self.means[..., None]
        return white

    def distances(self, y: Array) -> Array:
        """`[component, point]`: squared Mahalanobis distances."""
        step = max(256, _ELEMENTS_PER_CHUNK // (len(self) * self.size))
        parts = [squared_lengths(self.whitened(y[:, start : start + step])) for start in range(0, y.shape[1], step)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def terms(self, distances: Array) -> tuple[Array, Array, Array]:
        """The Gaussian and the heavy terms `[component, point]`, in units of exp of the third result."""
        power = 0.5 * (HEAVY_DOF + self.size)
        gain = math.lgamma(power) - math.lgamma(0.5 * HEAVY_DOF) - 0.5 * self.size * math.log(0.5 * HEAVY_DOF)
        heights = (np.log(self.weights) - self.log_volumes)[:, None]
        heavy = np.log(1 + distances / HEAVY_DOF)
        heavy *= -power
        heavy += heights + (gain + math.log(HEAVY_SHARE))
        unit = heavy.max(axis=0)
        heavy -= unit
        core = -0.5 * distances
        core += heights + math.log(1 - HEAVY_SHARE)
        core -= unit
        # The floor keeps exp off its slow path for underflows.
        return np.exp(np.maximum(core, -100.0, out=core)), np.exp(np.maximum(heavy, -100.0, out=heavy)), unit

    def log_density(self, y: Array) -> Array:
        core, heavy, unit = self.terms(self.distances(y))
        core += heavy
        return np.log(core.sum(axis=0)) + unit

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Points in order of their component. Shuffle them before using them in sequence."""
        white = rng.standard_normal((self.size, count))
        heavy = np.flatnonzero(rng.random(count) < HEAVY_SHARE)
        white[:, heavy] *= np.sqrt(HEAVY_DOF / rng.chisquare(HEAVY_DOF, len(heavy)))
        ends = np.cumsum(rng.multinomial(count, self.weights)).tolist()
        for mean, root, start, end in zip(self.means, self.roots, [0, *ends], ends, strict=False):
            white[:, start:end] = root @ white[:, start:end] + mean[:, None]
        return white

    def take(self, indices: Array) -> "Mixture":
        return Mixture(self.weights[indices] / self.weights[indices].sum(), self.means[indices], self.roots[indices])


def squared_lengths(white: Array) -> Array:
    return np.einsum("kdn,kdn->kn", white, white)


def blend(parts: Sequence[tuple[float, Mixture]]) -> Mixture:
    """One mixture from several, each with its share."""
    weights = np.concatenate([share * part.weights for share, part in parts])
    means, roots = (np.concatenate([getattr(part, name) for _, part in parts]) for name in ("means", "roots"))
    return Mixture(weights / weights.sum(), means, roots)
