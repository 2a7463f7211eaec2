"""Measures of how badly data fit. Those of binned data sum over the last axis, so they take many toys at once."""

import numpy as np
from scipy import special

from batpy.core.arrays import Array


def poisson_deviance(counts: Array, expected: Array) -> Array:
    """-2 ln of the ratio of the Poisson likelihood to that of a perfect fit (Baker and Cousins)."""
    return 2 * special.kl_div(counts, expected).sum(axis=-1)


def binomial_deviance(passed: Array, total: Array, efficiency: Array) -> Array:
    """The same ratio for `passed` of `total` trials."""
    return poisson_deviance(passed, total * efficiency) + poisson_deviance(total - passed, total * (1 - efficiency))


def pearson(counts: Array, expected: Array) -> Array:
    """Pearson's chi-square. A bin that is empty and expected to be adds nothing."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(counts == expected, 0.0, (counts - expected) ** 2 / expected).sum(axis=-1)


def kolmogorov_smirnov(cdf_values: Array) -> Array:
    """The largest distance between the events' distribution function and the model's, given at each event."""
    ordered, count = np.sort(cdf_values, axis=-1), np.shape(cdf_values)[-1]
    return np.abs(ordered - (np.arange(count) + 0.5) / count).max(axis=-1) + 0.5 / count


def binned_kolmogorov_smirnov(counts: Array, expected: Array) -> Array:
    """That distance at the bin edges; 0 for an empty histogram."""
    found, wanted = np.cumsum(counts, axis=-1), np.cumsum(expected, axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.abs(found / found[..., -1:] - wanted / wanted[..., -1:])).max(axis=-1)
