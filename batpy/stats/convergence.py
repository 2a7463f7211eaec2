"""R and effective sample sizes (ESS) of Markov chains, given as `[chain, draw]` arrays.

`gelman_rubin` is the classic ratio (Gelman and Rubin 1992). `diagnose` gives the rank-normalised, split
versions of Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021).
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from batpy.core.arrays import Array

FEWEST_DRAWS = 8
_DIRECT_LAGS = 96  # up to here, dot products beat the Fourier transform
_TAILS = (0.05, 0.95)


class Diagnosis(NamedTuple):
    """R, and the ESS of the ranks, of the 5% and 95% quantiles, and of the mean."""

    r_value: float
    bulk_ess: float
    tail_ess: float
    mean_ess: float


def gelman_rubin(means: Array, variances: Array, draws: float) -> Array:
    """R from each chain's mean and variance over `draws` draws. The chains run along the first axis."""
    within, between = variances.mean(axis=0), means.var(axis=0, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(1 - 1 / draws + np.where(between > 0, between / within, 0.0))


def diagnose(chains: Array) -> Diagnosis:
    """The diagnosis of one variable. With fewer than `FEWEST_DRAWS` draws a chain, R is inf and the ESS are 0."""
    if chains.shape[1] < FEWEST_DRAWS:
        return Diagnosis(math.inf, 0.0, 0.0, 0.0)
    half = chains.shape[1] // 2
    split = np.concatenate([chains[:, :half], chains[:, -half:]])
    order = np.argsort(split, axis=None)
    ordered = split.take(order)
    if ordered[0] == ordered[-1]:
        return Diagnosis(1.0, split.size, split.size, split.size)
    scores = _normal_scores(ordered, order).reshape(split.shape)
    distances = np.abs(ordered - 0.5 * (ordered[split.size // 2 - 1] + ordered[split.size // 2]))
    by_distance = np.argsort(distances, kind="stable")  # two sorted runs, which this merges in linear time
    folded = _normal_scores(distances.take(by_distance), order.take(by_distance)).reshape(split.shape)
    tails = [effective_size((split <= ordered[int(tail * split.size)]).astype(np.float32)) for tail in _TAILS]
    scaled = (split - ordered[split.size // 2]) / (ordered[-1] - ordered[0])
    return Diagnosis(
        max(_r_value(scores), _r_value(folded)), effective_size(scores), min(tails), effective_size(scaled)
    )


def effective_size(chains: Array) -> float:
    """The ESS of the mean, by Geyer's initial monotone sequence, allowing for differences between the chains."""
    count, draws = chains.shape
    means = chains.mean(axis=1)
    covariances = _autocovariances(chains - means[:, None])
    own = next(covariances)
    within, total = own * draws / (draws - 1), own + (float(means.var(ddof=1)) if count > 1 else 0.0)
    if not total > 0:
        return float(chains.size)
    correlations = (1 - (within - covariance) / total for covariance in covariances)
    smallest = 1 + next(correlations)
    time = 2 * smallest - 1
    for even, odd in zip(correlations, correlations, strict=False):
        if even + odd <= 0:
            time += max(even, 0.0)
            break
        smallest = min(smallest, even + odd)
        time += 2 * smallest
    return chains.size / max(time, 1 / math.log10(chains.size))


def autocorrelation(chains: Array) -> Array:
    """The autocorrelation at each lag from 0, averaged over the chains."""
    covariances = _fourier_autocovariances(chains - chains.mean(axis=1, keepdims=True))
    return covariances / covariances[0] if covariances[0] > 0 else np.ones_like(covariances)


def _autocovariances(centred: Array) -> Iterator[float]:
    draws = centred.shape[1]
    for lag in range(min(_DIRECT_LAGS, draws)):
        yield float(np.vecdot(centred[:, lag:], centred[:, : draws - lag]).sum()) / centred.size
    yield from _fourier_autocovariances(centred)[_DIRECT_LAGS:].tolist()


def _fourier_autocovariances(centred: Array) -> Array:
    draws = centred.shape[1]
    length = 1 << (2 * draws - 1).bit_length()
    power = sum(np.abs(np.fft.rfft(chain, length)) ** 2 for chain in centred)
    return np.fft.irfft(power, length)[:draws] / centred.size


def _r_value(chains: Array) -> float:
    draws, means = chains.shape[1], chains.mean(axis=1, dtype=float)
    variances = np.maximum(np.vecdot(chains, chains) - draws * means**2, 0.0) / (draws - 1)
    return float(gelman_rubin(means, variances, draws))


def _normal_scores(ordered: Array, places: Array) -> Array:
    """Each value's rank as a normal quantile, written to `places`. Equal values share their middle rank."""
    bounds = np.concatenate([[0], np.flatnonzero(ordered[1:] != ordered[:-1]) + 1, [len(ordered)]])
    scores = np.empty(len(ordered), np.float32)
    scores[places] = _score_table(len(ordered)).take((bounds[1:] + bounds[:-1] - 1) >> 1).repeat(np.diff(bounds))
    return scores


@functools.lru_cache(maxsize=1)
def _score_table(count: int) -> Array:
    lower = special.ndtri((np.arange(count // 2) + 0.625) / (count + 0.25)).astype(np.float32)
    return np.concatenate([lower, -lower[::-1]])
