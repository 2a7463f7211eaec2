"""A mixture of Gaussians with Student-t tails: the learned proposal."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batpy.core.arrays import Array, Frozen

HEAVY_DOF = 4.0
_ELEMENTS_PER_CHUNK = 2**16


class Drawn(NamedTuple):
    """Draws `y[parameter, point]`, their log density, and the share of that density that the heavy tails give."""

    y: Array
    log_density: Array
    heaviness: Array


@dataclass(frozen=True, eq=False)
class Mixture(Frozen):
    """Components with `means[k]` and covariances `roots[k] @ roots[k].T`.

    Each is a Gaussian with a share `heavy` of a Student t of the same shape: the core stays as sharp as
    a well-measured posterior, while the tails outlast it. Points are `y[parameter, point]`.
    """

    weights: Array
    means: Array
    roots: Array
    heavy: float = 0.08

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
        heights = (np.log(self.weights) - self.log_volumes)[:, None]
        heavy = log_student(distances, self.size)
        heavy += heights + math.log(self.heavy)
        unit = heavy.max(axis=0)
        heavy -= unit
        core = -0.5 * distances
        core += heights + math.log(1 - self.heavy)
        core -= unit
        # The floor keeps exp off its slow path for underflows.
        return (np.exp(np.maximum(core, -100.0, out=core)), np.exp(np.maximum(heavy, -100.0, out=heavy)), unit)

    def with_heavy(self, share: float) -> "Mixture":
        return dataclasses.replace(self, heavy=share)

    def log_density(self, y: Array) -> Array:
        return self._measured(y).log_density

    def sample(self, rng: np.random.Generator, count: int) -> Drawn:
        """`draw`, with the density at the draws."""
        return self._measured(self.draw(rng, count))

    def _measured(self, y: Array) -> Drawn:
        log_density, heaviness = np.empty((2, y.shape[1]))
        step = max(256, _ELEMENTS_PER_CHUNK // (len(self) * max(self.size, 4)))  # so that the terms stay in the cache
        for start in range(0, y.shape[1], step):
            part = slice(start, start + step)
            core, heavy, unit = self.terms(squared_lengths(self.whitened(y[:, part])))
            tails = heavy.sum(axis=0)
            total = core.sum(axis=0) + tails
            log_density[part], heaviness[part] = np.log(total) + unit, tails / total
        return Drawn(y, log_density, heaviness)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Points in order of their component. Shuffle them before using them in sequence."""
        white = rng.standard_normal((self.size, count))
        heavy = np.flatnonzero(rng.random(count) < self.heavy)
        white[:, heavy] *= np.sqrt(HEAVY_DOF / rng.chisquare(HEAVY_DOF, len(heavy)))
        ends = np.cumsum(rng.multinomial(count, self.weights)).tolist()
        for mean, root, start, end in zip(self.means, self.roots, [0, *ends], ends, strict=False):
            white[:, start:end] = root @ white[:, start:end] + mean[:, None]
        return white

    def take(self, indices: Array) -> "Mixture":
        return Mixture(self.weights[indices] / self.weights[indices].sum(), self.means[indices], self.roots[indices])


def log_student(distances: Array, size: int) -> Array:
    """The log density of the heavy tails at squared distances, over the peak density of their Gaussian."""
    power = 0.5 * (HEAVY_DOF + size)
    values = np.log(HEAVY_DOF + distances)
    values *= -power
    values += (
        math.lgamma(power) - math.lgamma(0.5 * HEAVY_DOF) + 0.5 * (size * math.log(2) + HEAVY_DOF * math.log(HEAVY_DOF))
    )
    return values


def squared_lengths(white: Array) -> Array:
    return np.einsum("kdn,kdn->kn", white, white)


def blend(parts: Sequence[tuple[float, Mixture]]) -> Mixture:
    """One mixture from several, each with its share."""
    weights = np.concatenate([share * part.weights for share, part in parts])
    means, roots = (np.concatenate([getattr(part, name) for _, part in parts]) for name in ("means", "roots"))
    return Mixture(weights / weights.sum(), means, roots)
