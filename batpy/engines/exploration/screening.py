"""Screening many points for signs of a peak that the climbs have missed.

A narrow peak beside a wide one owns little of the range: with a ratio r of widths, a share of about r^d in d
dimensions. Climbs from random points miss that, but one evaluation that falls into it shows it.
"""

import math
from typing import NamedTuple

import numpy as np

from batpy.core.arrays import Array
from batpy.core.target import Target
from batpy.engines.exploration.mixture import Mixture
from batpy.stats.weights import log_sum, normalised

_VALUES_PER_PASS = 2**16
_PRIOR_SHARE = 0.4
_MOST_STRAYS = 64
_NEAR = 0.2  # as a share of the fall that the Gaussians predict


class Screening(NamedTuple):
    """What a screening found, as points `[parameter, point]`.

    `suspects` may lie on unknown peaks, the most promising first. `strays` stand for mass far from all known ones.
    It is not `complete` if it stopped at a clear find.
    """

    suspects: Array
    strays: Array
    complete: bool


class _Pass(NamedTuple):
    suspects: Array
    surprises: Array
    densities: Array
    strays: Array
    stray_masses: Array
    gaussian: bool  # whether the Gaussians predict the posterior even far away


def screen(target: Target, basins: Mixture, rng: np.random.Generator, count: int, count_if_gaussian: int) -> Screening:
    """Screen `count` points around `basins`, which are Gaussians in the parameters themselves.

    Gaussian tails fall so fast that they leave another peak the least room, so they get `count_if_gaussian`.
    """
    peaks, step = target.log_density(target.wrap(basins.means)), max(500, _VALUES_PER_PASS // target.size)
    passes = [_screen_once(target, basins, peaks, rng, done := min(count, step))]
    gaussian = passes[0].gaussian
    wanted = max(count, count_if_gaussian) if gaussian else count
    while done < wanted and not (gaussian and np.any(passes[-1].surprises < 1 - 2 * _NEAR)):  # that is a find
        passes.append(_screen_once(target, basins, peaks, rng, min(max(wanted - done, 500), step)))
        done += step
    suspects, surprises, densities, strays, masses = (
        np.concatenate([each[field] for each in passes], axis=-1) for field in range(5)
    )
    mixed = np.column_stack([np.argsort(surprises), np.argsort(-densities), rng.permutation(len(densities))]).ravel()
    masses -= math.log(len(passes)) + log_sum(peaks + basins.log_volumes)
    heaviest = np.argsort(-masses)[: min(_MOST_STRAYS, np.count_nonzero(masses > -8))]
    order = mixed[np.sort(np.unique(mixed, return_index=True)[1])]
    return Screening(suspects[:, order], strays[:, heaviest], done >= wanted)


def _screen_once(target: Target, basins: Mixture, peaks: Array, rng: np.random.Generator, count: int) -> _Pass:
    points, log_volumes = _spread_points(target, basins, rng, count)
    densities = target.log_density(points.T)
    alive = np.flatnonzero(densities > -np.inf)
    points, densities, log_volumes = points.take(alive, axis=1), densities[alive], log_volumes[alive]
    if not len(alive):
        return _Pass(points, densities, densities, points, densities, False)
    predicted = peaks[:, None] - 0.5 * basins.distances(points)
    expected = predicted.max(axis=0)
    surprises = (peaks.max() - densities + 3) / (peaks.max() - expected + 3)
    masses = np.where(peaks.max() - expected > 4 * target.size + 20, densities + log_volumes, -np.inf)
    strays = np.flatnonzero(masses > peaks.min() + basins.log_volumes.min() - 8)
    gaussian = bool(np.mean(np.abs(surprises - 1) < _NEAR) > 0.8)
    odd = np.flatnonzero(surprises < 0.98)
    odd = odd[np.argsort(surprises[odd])[: max(64, len(alive) // 16)]]
    if len(odd):  # keep those whose slope leads away from the nearest basin, or that are out of all expectation
        towards = points[:, odd] + 0.01 * (basins.means[predicted[:, odd].argmax(axis=0)].T - points[:, odd])
        leads_away = target.log_density(target.wrap(towards.T)) < densities[odd]
        odd = odd[leads_away | (gaussian & (surprises[odd] < 1 - 2 * _NEAR))]
    return _Pass(points[:, odd], surprises[odd], densities[odd], points[:, strays], masses[strays], gaussian)


def _spread_points(target: Target, basins: Mixture, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Prior draws, and draws from copies of the basins enlarged by every factor up to the prior's size.

    With them comes the log volume that each would stand for if its copy were the only source; -inf for prior draws.
    """
    size, from_prior = target.size, target.draw_prior(rng, int(_PRIOR_SHARE * count)).T
    spread = np.abs(from_prior[:, :64, None] - basins.means.T[:, None]).mean(axis=1).T
    rungs = np.log(np.maximum(spread / np.linalg.norm(basins.roots, axis=2), 4.0)).mean(axis=1)
    shares = 0.7 * normalised(basins.log_volumes) + 0.3 / len(basins)  # the widest peak hides most
    points, log_volumes = [from_prior], [np.full(from_prior.shape[1], -np.inf)]
    for k, each in enumerate(rng.multinomial(count - from_prior.shape[1], shares).tolist()):
        white = rng.standard_normal((size, each), dtype=np.float32)
        log_factors = math.log(2) + (rungs[k] - math.log(2)) * rng.random(each)
        points.append(basins.means[k, :, None] + basins.roots[k] @ (white * np.exp(log_factors)))
        distances = np.einsum("dn,dn->n", white, white)
        log_volumes.append(size * log_factors + 0.5 * distances + (basins.log_volumes[k] - math.log(max(each, 1))))
    return target.wrap(np.hstack(points).T).T, np.concatenate(log_volumes)
