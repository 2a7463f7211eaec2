"""The linear map under which the posterior looks most like a unit Gaussian.

It minimises the Fisher divergence: the covariance is the geometric mean of that of the draws and the inverse of that
of their gradients (Seyboldt, Carlson and Carpenter, the method of nutpie). For a Gaussian that is exact from any
d + 1 points, so it can be learned long before the chains mix.
"""

from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array, Frozen

MOST_DENSE = 1500  # parameters; beyond, only their scales are learned
_LARGEST_CHANGE = 1e4
_LEAST_WIDENING, _MOST_WIDENING = 1.15, 2.0
_PARAMETERS_PER_WIDENING = 16


@dataclass(frozen=True, eq=False)
class Metric(Frozen):
    """y = root z for unit Gaussian z. `root` is a matrix, or a column that stands for a diagonal one."""

    root: Array

    @property
    def dense(self) -> bool:
        return self.root.shape[1] > 1

    @property
    def widths(self) -> Array:
        """The width of each parameter."""
        return np.linalg.norm(self.root, axis=1)

    def move(self, momenta: Array) -> Array:
        """The velocities in y for whitened `momenta[parameter, chain]`."""
        return self.root @ momenta if self.dense else self.root * momenta

    def pull(self, gradients: Array) -> Array:
        """The whitened forces for `gradients[parameter, chain]` in y."""
        return self.root.T @ gradients if self.dense else self.root * gradients

    def whiten(self, offsets: Array) -> Array:
        """The z for `offsets[parameter, point]` in y."""
        widths = self.widths[:, None]
        return np.linalg.inv(self.root / widths) @ (offsets / widths) if self.dense else offsets / self.root

    def stretched(self, factors: Array) -> "Metric":
        """This metric after each parameter has been multiplied by its factor."""
        return Metric(factors[:, None] * self.root)

    def widened(self, spreads: Array) -> "Metric":
        """This metric, stretched along the few parameters whose draws have much larger `spreads` than it allows for.

        Kinks and skew make gradients strong, which narrows the metric, so that those parameters would lag.
        """
        if not self.dense:
            return self
        root, wanted = self.root.copy(), np.minimum(spreads, _MOST_WIDENING * self.widths)
        for _ in range(len(root) // _PARAMETERS_PER_WIDENING):
            ratios = wanted / np.linalg.norm(root, axis=1)
            if not ratios[row := ratios.argmax()] > _LEAST_WIDENING:
                break
            direction = root[row] / np.linalg.norm(root[row])
            root += (ratios[row] - 1) * np.outer(root @ direction, direction)
        return Metric(root)

    def improved(self, offsets: Array, gradients: Array, dense: bool) -> "Metric":
        """The metric for centred draws and gradients `[parameter, draw]`. Where they say nothing, it stays."""
        white, forces = self.whiten(offsets), self.pull(gradients)
        spreads, pulls = np.linalg.norm(white, axis=1), np.linalg.norm(forces, axis=1)
        scales = np.clip(np.nan_to_num(np.sqrt(spreads / pulls), nan=1.0), 1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
        scales = np.where(pulls > 0, scales, np.clip(3 * spreads / np.sqrt(white.shape[1]), 1.0, 10.0))[:, None]
        size, count = white.shape
        if not dense or not 1 < size <= MOST_DENSE or not np.isfinite(np.log(spreads * pulls)).all():
            return Metric(self.root * (scales.T if self.dense else scales))
        shrinkage = np.clip(0.05 * (size / count) ** 2, 1e-5, 1.0)
        first, second = (part @ part.T * (1 + shrinkage * np.eye(size)) for part in (white / scales, forces * scales))
        return Metric(self.move(scales * _root_of_mean(first, second)))


def _root_of_mean(covariance: Array, precision: Array) -> Array:
    """A root of the matrix M for which M `precision` M = `covariance`."""
    factor = np.linalg.cholesky(covariance)
    values, vectors = np.linalg.eigh(factor.T @ precision @ factor)
    return factor @ vectors / np.maximum(values, 1e-15 * values[-1]) ** 0.25
