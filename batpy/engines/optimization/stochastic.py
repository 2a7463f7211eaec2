"""Simulated annealing and the Monte Carlo search: the methods that need no gradient."""

import math
from collections.abc import Callable

import numpy as np

from batpy.core.arrays import Array
from batpy.engines.optimization.surface import Surface

Schedule = Callable[[int], float]  # the temperature at step 1, 2, ...

SCHEDULES = ("cauchy", "boltzmann")
_WALKERS = 16
_FIRST_TEMPERATURE = 100.0
_BATCH = 20_000


def anneal(surface: Surface, rng: np.random.Generator, starts: Array, schedule: str | Schedule, steps: int) -> Array:
    """The best point that Metropolis walkers from `starts[point, parameter]` meet while they cool.

    "cauchy" cools as 1/t and jumps by a Cauchy distribution (Szu and Hartley). "boltzmann" cools as 1/ln(1 + t) and
    jumps by a Gaussian (Geman and Geman). A function gives the temperature at each step, with Cauchy jumps.
    A walker moves one parameter at a time, and tunes the length of its jumps along each.
    """
    points = surface.box.clip(starts[np.arange(max(_WALKERS, len(starts))) % len(starts)])
    heights, walkers = surface(points), np.arange(len(points))
    lengths, longest = 0.3 * surface.box.scales(points), surface.box.widths
    best, best_height = points[heights.argmax()].copy(), heights.max()
    jumps = rng.standard_normal if schedule == "boltzmann" else rng.standard_cauchy
    for step in range(1, steps + 1):
        axis, trials = step % points.shape[1], points.copy()
        trials[:, axis] += lengths[:, axis] * jumps(len(points))
        trials = surface.target.wrap(trials)
        tried = surface(trials)
        accepted = tried > heights - _temperature(schedule, step) * rng.standard_exponential(len(points))
        points[accepted], heights[accepted] = trials[accepted], tried[accepted]
        lengths[walkers, axis] = np.minimum(lengths[:, axis] * np.where(accepted, 1.4, 0.85), longest[axis])
        if heights.max() > best_height:
            best, best_height = points[heights.argmax()].copy(), heights.max()
    return best


def _temperature(schedule: str | Schedule, step: int) -> float:
    if callable(schedule):
        return schedule(step)
    return _FIRST_TEMPERATURE / step if schedule == "cauchy" else math.sqrt(_FIRST_TEMPERATURE) / math.log1p(step)


def best_draw(surface: Surface, rng: np.random.Generator, starts: Array, draws: int) -> Array:
    """The highest of `starts[point, parameter]` and of `draws` points from the prior."""
    best = starts[surface(starts).argmax()]
    for done in range(0, draws, _BATCH):
        points = np.vstack([best, surface.target.draw_prior(rng, min(_BATCH, draws - done))])
        best = points[surface(points).argmax()]
    return best
