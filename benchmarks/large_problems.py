"""Posteriors with many parameters whose means and widths are known, for the tests and benchmarks of gradient moves.

As in `problems.py`, every prior is flat inside the ranges, and `log_likelihood(p, data, xp)` runs in NumPy or JAX.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy import special

from benchmarks.problems import Problem

INF = np.inf


@dataclass(frozen=True)
class Known(Problem):
    """A problem with the exact means and standard deviations of its first parameters."""

    means: np.ndarray = field(default_factory=lambda: np.empty(0))
    widths: np.ndarray = field(default_factory=lambda: np.empty(0))


def _named(limits):
    return {f"x{k}": (float(low), float(high)) for k, (low, high) in enumerate(limits)}


def _correlated_root(size, correlation):
    index, scales = np.arange(size), np.random.RandomState(1).permutation(np.geomspace(0.1, 10.0, size))
    return scales[:, None] * np.linalg.cholesky(correlation ** np.abs(index[:, None] - index))


def skewed(size=200, shape=3.0, correlation=0.9) -> Known:
    """Correlated sums of the logarithms of gamma variables, their scales a factor of 100 apart."""
    root = _correlated_root(size, correlation)
    means = root.sum(axis=1) * special.digamma(shape)
    widths = np.linalg.norm(root, axis=1) * np.sqrt(special.polygamma(1, shape))

    def log_likelihood(p, d, xp=np):
        z = d["inverse"] @ p
        return xp.sum(shape * z - xp.exp(z))

    limits = zip(means - 14 * widths, means + 10 * widths, strict=True)
    return Known(_named(limits), log_likelihood, {"inverse": np.linalg.inv(root)}, means, widths)


def gaussian(size=200, correlation=0.9, reach=10.0) -> Known:
    """A correlated Gaussian in ranges of `reach` widths."""
    root = _correlated_root(size, correlation)
    widths = np.linalg.norm(root, axis=1)

    def log_likelihood(p, d, xp=np):
        return -0.5 * xp.sum((d["inverse"] @ p) ** 2)

    limits = zip(-0.8 * reach * widths, 1.2 * reach * widths, strict=True)
    return Known(_named(limits), log_likelihood, {"inverse": np.linalg.inv(root)}, 0 * widths, widths)


def piled(size=100) -> Known:
    """Poisson means after 0, 1 or 2 counts, all piled against 0."""
    counts = np.arange(size) % 3.0

    def log_likelihood(p, d, xp=np):
        return xp.sum(d["counts"] * xp.log(p) - p)

    return Known(_named([(0, 50)] * size), log_likelihood, {"counts": counts}, counts + 1, np.sqrt(counts + 1))


def funnel(size=100) -> Known:
    """Neal's funnel: the first parameter is the logarithm of the others' variance."""

    def log_likelihood(p, d, xp=np):
        return -(p[0] ** 2) / 18 - 0.5 * xp.sum(p[1:] ** 2) * xp.exp(-p[0]) - 0.5 * (size - 1) * p[0]

    return Known(_named([(-20, 20)] + [(-INF, INF)] * (size - 1)), log_likelihood, {}, np.zeros(1), np.full(1, 3.0))


def hierarchical(size=100, scatter=0.3) -> Known:
    """Measurements of values that scatter about a common mean, in centred form: scatter, mean, values."""
    rng = np.random.RandomState(2)
    errors = rng.uniform(0.7, 2.0, size - 2)
    measured = rng.normal(1.0, np.hypot(scatter, errors))

    def log_likelihood(p, d, xp=np):
        pulls, values = (d["measured"] - p[2:]) / d["errors"], (p[2:] - p[1]) / p[0]
        return -0.5 * xp.sum(pulls**2 + values**2) - (size - 2) * xp.log(p[0])

    # The values and the mean integrate in closed form, which leaves one dimension.
    grid = (np.arange(20_000) + 0.5) / 2000
    weights = 1 / (grid[:, None] ** 2 + errors**2)
    total = weights.sum(axis=1)
    mean = weights @ measured / total
    mass = special.softmax(
        0.5 * (np.log(weights) - weights * (measured - mean[:, None]) ** 2).sum(axis=1) - 0.5 * np.log(total)
    )
    means = np.array([mass @ grid, mass @ mean])
    widths = np.sqrt([mass @ grid**2, mass @ (mean**2 + 1 / total)] - means**2)
    limits = [(0, 10), (-20, 20)] + [(-30, 30)] * (size - 2)
    return Known(_named(limits), log_likelihood, {"measured": measured, "errors": errors}, means, widths)


def two_peaks(size=100, share=0.3, ratio=1.0) -> Known:
    """Two Gaussians 16 widths apart in the first parameter. The one with `share` is `ratio` times as wide."""

    def log_likelihood(p, d, xp=np):
        rest = xp.sum(p[1:] ** 2)
        first = np.log(share) - size * np.log(ratio) - 0.5 * ((p[0] - 8) ** 2 + rest) / ratio**2
        return xp.logaddexp(first, np.log(1 - share) - 0.5 * ((p[0] + 8) ** 2 + rest))

    mean, variance = 16 * share - 8, 1 + share * (ratio**2 - 1)
    widths = np.sqrt(np.append(variance + 64 - mean**2, np.full(size - 1, variance)))
    return Known(_named([(-20, 20)] * size), log_likelihood, {}, np.append(mean, np.zeros(size - 1)), widths)
