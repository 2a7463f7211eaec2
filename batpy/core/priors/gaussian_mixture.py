"""A sum of multivariate Gaussians, as a Gaussian-sum filter gives for a track."""

import math
from typing import Any

import numpy as np
from scipy import special

from batpy.core import logpdf
from batpy.core.arrays import Array, read_only
from batpy.core.errors import DataError
from batpy.core.priors.base import Density
from batpy.core.priors.mixture import Mixture

_ASYMMETRY = 1e-6  # of a correlation
_SMALLEST_EIGENVALUE = 1e-13  # of a correlation matrix


class Normal(Density):
    """One Gaussian, without the cost of a `scipy.stats` object."""

    def __init__(self, mean: float, std: float) -> None:
        self.mean, self.std = float(mean), float(std)

    def log_inside(self, x: Any) -> Any:
        return logpdf.normal(x, self.mean, self.std)

    def cdf(self, x: Any) -> Any:
        return special.ndtr((np.asarray(x) - self.mean) / self.std)

    def ppf(self, probability: Any) -> Any:
        return self.mean + self.std * special.ndtri(probability)

    def __repr__(self) -> str:
        return f"normal({self.mean:g}, {self.std:g})"


class GaussianMixture:
    """Components with `means[component, variable]` and `covariances[component, variable, variable]`.

    `weights` are equal by default, and need not sum to 1. A single Gaussian may leave out the component axis.
    """

    def __init__(self, means: Any, covariances: Any, weights: Any = None) -> None:
        try:
            means, covariances = np.array(means, float, ndmin=2), np.array(covariances, float, ndmin=3)
            weights = np.ones(len(means)) if weights is None else np.array(weights, float, ndmin=1)
        except (TypeError, ValueError):
            raise DataError("The means, covariances and weights of a Gaussian mixture must be arrays.") from None
        if means.ndim != 2 or covariances.shape != (*means.shape, means.shape[1]) or weights.shape != means.shape[:1]:
            raise DataError(
                "A mixture of k Gaussians in n variables needs means (k, n), covariances (k, n, n) and weights (k,), "
                f"but got {means.shape}, {covariances.shape} and {weights.shape}."
            )
        if fault := faults(means[None], covariances[None], weights[None])[0]:
            raise DataError(f"Cannot use this Gaussian density: {fault}.")
        used = weights > 0
        self.means, self.covariances = read_only(means[used]), read_only(covariances[used])
        self.weights = read_only(weights[used] / weights.sum())
        self._roots = np.linalg.cholesky(self.covariances)
        self._inverses = np.linalg.inv(self._roots)
        log_volumes = np.linalg.slogdet(self._roots)[1] + 0.5 * self.size * math.log(2 * math.pi)
        self._log_heights = np.log(self.weights) - log_volumes

    @property
    def size(self) -> int:
        """The number of variables."""
        return self.means.shape[1]

    @property
    def covariance(self) -> Array:
        """The covariance of the whole mixture."""
        return collapsed(self.means, self.covariances, self.weights)[1]

    def log_terms(self, x: Array) -> Array:
        """The log of each weighted component, `[component, point]`, at `x[variable, point]`."""
        white = self._inverses @ (x - self.means[..., None])
        return self._log_heights[:, None] - 0.5 * np.einsum("kdn,kdn->kn", white, white)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """Independent random values, as `[variable, point]`."""
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        return (self.means[chosen] + (self._roots[chosen] @ rng.standard_normal((count, self.size, 1)))[..., 0]).T

    def marginal(self, index: int) -> Density:
        """The density of one variable."""
        parts = list(map(Normal, self.means[:, index], np.sqrt(self.covariances[:, index, index])))
        return Mixture(parts, self.weights.tolist()) if len(parts) > 1 else parts[0]

    def __repr__(self) -> str:
        return f"mixture of {len(self.weights)} Gaussians in {self.size} variables"


def collapsed(means: Array, covariances: Array, weights: Array) -> tuple[Array, Array]:
    """The mean and the covariance of mixtures with normalised weights, over any leading axes."""
    mean = np.einsum("...k,...kd->...d", weights, means)
    offsets = means - mean[..., None, :]
    return mean, np.einsum("...k,...kde->...de", weights, covariances + offsets[..., None] * offsets[..., None, :])


def faults(means: Array, covariances: Array, weights: Array) -> Array:
    """What is wrong with each mixture along the first axis, or "". Components without weight are not looked at."""
    with np.errstate(all="ignore"):
        errors = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))
        correlations = covariances / errors[..., None] / errors[..., None, :]
    usable = np.isfinite(correlations).all(axis=(-2, -1))
    correlations = np.where(usable[..., None, None], correlations, np.eye(means.shape[-1]))
    wrong = {
        "a mean or a covariance is not finite": ~(np.isfinite(means).all(-1) & np.isfinite(covariances).all((-2, -1))),
        "a covariance matrix is not symmetric": np.abs(correlations - correlations.mT).max((-2, -1)) > _ASYMMETRY,
        "a covariance matrix is not positive definite": ~usable
        | (np.linalg.eigvalsh(correlations)[..., 0] < _SMALLEST_EIGENVALUE),
    }
    bad_weights = ~((weights >= 0).all(axis=1) & (weights.sum(axis=1) > 0) & np.isfinite(weights).all(axis=1))
    return np.select(
        [bad_weights, *((mask & (weights > 0)).any(axis=1) for mask in wrong.values())],
        ["the weights must be finite, not negative and not all zero", *wrong],
        "",
    )
