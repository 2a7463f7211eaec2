"""Chains that have settled on different peaks: telling them apart, weighing them, and jumping between them."""

import numpy as np

from batpy.core.arrays import Array
from batpy.engines.exploration.chart import Sample
from batpy.engines.sampling.gradient.dynamics import Dynamics

_APART = 3.0  # sums of two chains' widths
_NEGLIGIBLE = 15.0  # in log mass
_REAL_SHIFT = 5.0  # standard errors


def group(y: Array) -> Array:
    """A label for each chain of `y[parameter, chain, step]`. Chains that overlap in every parameter share one."""
    means, widths = y.mean(axis=2), y.std(axis=2)
    widths = np.maximum(widths, np.median(widths, axis=1, keepdims=True))
    overlap = np.array(
        [
            (np.abs(means.T - mean) <= _APART * (widths.T + width)).all(axis=1)
            for mean, width in zip(means.T, widths.T, strict=True)
        ]
    )
    labels = np.arange(len(overlap))
    while ((lowest := np.where(overlap, labels, len(labels)).min(axis=1)) < labels).any():
        labels = lowest
    return np.unique(labels, return_inverse=True)[1]


def negligible(labels: Array, white: Array, forces: Array, log_densities: Array) -> Array:
    """Which chains belong to a group whose mass is far below that of the best.

    The log mass is the mean log density plus the entropy. For a Gaussian both the spread of the whitened draws and the
    strength of the forces give that; in general the first gives too much, and the second too little. Each group is
    judged by its larger figure against the best of the smaller ones.
    """
    bounds = []
    for label in range(labels.max() + 1):
        own = labels == label
        entropies = np.log([white[:, own].std(axis=(1, 2)), (forces[:, own] ** 2).mean(axis=(1, 2)) ** -0.5])
        entropies = np.clip(entropies, -10.0, 10.0)
        bounds.append(log_densities[own].mean() + np.sort(entropies, axis=0).sum(axis=1))
    least, most = np.array(bounds).T
    return (most < least.max() - _NEGLIGIBLE)[labels]


def centres_of(labels: Array, y: Array) -> Array:
    """The groups' centres `[parameter, group]`. Parameters in which they hardly differ take no part in jumps."""
    groups = [y[:, labels == label].reshape(len(y), -1) for label in np.unique(labels)]
    centres = np.array([draws.mean(axis=1) for draws in groups]).T
    errors = np.array([draws.std(axis=1) * np.sqrt(2 / draws.shape[1]) for draws in groups]).T
    overall = y.mean(axis=(1, 2))[:, None]
    return np.where((np.abs(centres - overall) > _REAL_SHIFT * errors).any(axis=1, keepdims=True), centres, overall)


def jump(dynamics: Dynamics, sample: Sample, centres: Array, rng: np.random.Generator) -> Sample:
    """Metropolis steps by the difference between two centres."""
    groups, count = centres.shape[1], sample.y.shape[1]
    for _ in range(min(groups, 8)):
        first = rng.integers(groups, size=count)
        second = (first + rng.integers(1, groups, size=count)) % groups
        proposed = dynamics.evaluate(sample.y + centres[:, second] - centres[:, first])
        sample = proposed.where(proposed.log_density - sample.log_density > -rng.standard_exponential(count), sample)
    return sample
