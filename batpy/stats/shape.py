"""Peaks, modes and smallest intervals of a one-dimensional distribution, without bins in x.

Everything is read off the quantile function. Slices of equal mass all have the same relative noise, so one
test tells a real valley from a fluctuation at any scale. Between valleys the density is smoothed as a
function of the normal score, in which a Gaussian, a flat and an exponential shape are all gentle curves.
The smoothing only places an interval: its ends are quantiles, so its mass is exact.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from batpy.core.arrays import Array, Frozen

_DRAWS_PER_SLICE = 20  # effective ones
_MOST_SLICES = 2048
_SCORES = np.linspace(-4.5, 4.5, 721)
_FINE = np.concatenate([[0.0], special.ndtr(_SCORES[1:-1]), [1.0]])
_FINE_SCORES = 0.5 * (_SCORES[1:] + _SCORES[:-1])
_BANDWIDTHS = (1.5, 1.0, 0.7, 0.5, 0.35, 0.25, 0.17, 0.12)
_MODE_WINDOWS = (0.8, 0.55, 0.35, 0.2, 0.1, 0.05)


class Piece(NamedTuple):
    """One interval of a smallest region: its ends, its mass, and its local mode with the density there."""

    low: float
    high: float
    mass: float
    mode: float
    density: float


@dataclass(frozen=True, eq=False)
class Shape(Frozen):
    """A distribution with `cumulative[i]` of its mass below `values[i]`, from `ess` effective draws.

    `lower` and `upper` are hard limits. An interval or a mode that reaches the outermost draw is put on
    the limit, if the gap to it is no more than chance.
    """

    values: Array
    cumulative: Array
    ess: float
    lower: float = -math.inf
    upper: float = math.inf

    def quantile(self, probability: Array | float) -> Any:
        return np.interp(probability, self.cumulative, self.values)

    def cdf(self, x: Array | float) -> Any:
        return np.interp(x, self.values, self.cumulative)

    @functools.cached_property
    def peaks(self) -> list["Peak"]:
        """The stretches between significant valleys, from left to right."""
        margin = 0.0 if len(self.values) < 3 else float(self.cumulative[1])
        cuts = self._valleys()
        starts, ends = [0.0, *(cut + margin for cut in cuts)], [*(cut - margin for cut in cuts), 1.0]
        return [Peak(self, start, end) for start, end in zip(starts, ends, strict=True)]

    @property
    def mode(self) -> float:
        """Where the density is highest."""
        return max(self.peaks, key=lambda peak: peak.top[1]).top[0]

    def smallest(self, level: float) -> list[Piece]:
        """The shortest set of intervals that holds `level` of the mass: at most one for each peak."""
        heights = np.concatenate([peak.log_density for peak in self.peaks])
        masses = np.concatenate([peak.mass * np.diff(_FINE) for peak in self.peaks])
        order = np.argsort(-heights, kind="stable")
        taken = np.empty_like(masses)
        taken[order] = np.clip(level - (np.cumsum(masses[order]) - masses[order]), 0.0, masses[order])
        shares = taken.reshape(len(self.peaks), -1).sum(axis=1)
        pieces: list[Piece] = []
        open_to_the_right = False
        for peak, share in zip(self.peaks, shares.tolist(), strict=True):
            if share <= 0:
                open_to_the_right = False
                continue
            start, end = peak.shortest(share / peak.mass)
            piece = Piece(self.edge(start), self.edge(end), share, *peak.top)
            if open_to_the_right and start <= peak.start:  # the region runs through the valley
                top = max(pieces[-1], piece, key=lambda part: part.density)
                piece = Piece(pieces[-1].low, piece.high, pieces.pop().mass + share, top.mode, top.density)
            pieces.append(piece)
            open_to_the_right = end >= peak.end
        return pieces

    def smallest_intervals(self, level: float) -> list[tuple[float, float]]:
        return [piece[:2] for piece in self.smallest(level)]

    def edge(self, probability: float) -> float:
        """The quantile, or the limit where the draws run up against it."""
        value = float(self.quantile(probability))
        reach = min(0.25, 10 / self.ess)
        if probability <= 0 and value - self.lower <= self.quantile(reach) - value:
            return self.lower
        if probability >= 1 and self.upper - value <= value - self.quantile(1 - reach):
            return self.upper
        return value

    @functools.cached_property
    def resolution(self) -> float:
        """The smallest mass whose width means something. A chain that stood still must not pass for a peak."""
        bounds = np.concatenate([[0], np.flatnonzero(np.diff(self.values)) + 1, [len(self.values)]])
        stall = float(np.max(self.cumulative[bounds[1:] - 1] - self.cumulative[bounds[:-1]]))
        return max(_DRAWS_PER_SLICE / self.ess, min(3 * stall, 0.02), 1 / _MOST_SLICES)

    def log_widths(self, probabilities: Array) -> Array:
        floor = max(1e-14 * (self.values[-1] - self.values[0]), np.finfo(float).tiny)
        return np.log(np.maximum(np.diff(self.quantile(probabilities)), floor))

    def _valleys(self) -> list[float]:
        """The cumulative mass at each valley. Fine slices find the narrow ones, coarse slices the shallow ones."""
        cuts: list[float] = []
        count = int(1 / self.resolution)
        while count >= 3:
            widths = self.log_widths(np.linspace(0, 1, count + 1))
            threshold = (2 * math.sqrt(2 * math.log(count)) + 2.0) * math.sqrt(count / self.ess)
            for left, valley, right in _maxima(widths.tolist(), threshold):
                if not any(left / count < cut < (right + 1) / count for cut in cuts):
                    cuts.append(self._emptiest((valley - 0.5) / count, (valley + 1.5) / count))
            count = count * 2 // 3
        return sorted(cuts)

    def _emptiest(self, start: float, end: float) -> float:
        while end - start > 0.25 / len(self.values):
            probabilities = np.linspace(start, end, 5)
            values = self.quantile(probabilities)
            widest = int(np.argmax(values[2:] - values[:-2]))
            start, end = probabilities[widest], probabilities[widest + 2]
        return 0.5 * (start + end)


class Peak:
    """The part of a `Shape` between the cumulative masses `start` and `end`, taken to have one maximum."""

    def __init__(self, shape: Shape, start: float, end: float) -> None:
        self.shape, self.start, self.end, self.mass = shape, start, end, end - start

    @functools.cached_property
    def log_density(self) -> Array:
        """The smoothed log density on fine slices of the peak's mass, falling to both sides of its maximum."""
        grain = min(0.5 * self.shape.resolution / self.mass, 1 / 8)
        bounds = np.unique(np.round(special.ndtr(np.linspace(-4, 4, 81)) / grain) * grain)
        bounds = bounds[(bounds > 0) & (bounds < 1 - 0.5 * grain)]
        scores, masses = special.ndtri(bounds), np.diff(bounds)
        centres = 0.5 * (scores[1:] + scores[:-1])
        slopes = self.shape.log_widths(self.start + self.mass * bounds) - np.log(np.diff(scores))
        counts = masses * self.mass * self.shape.ess
        for bandwidth in _BANDWIDTHS:
            smooth = _local_parabola(centres, slopes, counts, bandwidth)
            if _fits(smooth - slopes, counts):
                break
        at_centres = math.log(self.mass / math.sqrt(2 * math.pi)) - 0.5 * centres**2 - smooth
        heights = np.interp(_FINE_SCORES, centres, at_centres) - 1e-9 * np.abs(_FINE_SCORES)
        return np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])

    def shortest(self, share: float) -> tuple[float, float]:
        """The cumulative masses at the ends of the shortest interval with `share` of this peak."""
        lengths = np.append(0.0, np.cumsum(np.diff(_FINE) * np.exp(self.log_density.max() - self.log_density)))
        starts = (1 - min(share, 1.0)) * np.linspace(0.0, 1.0, 1001)
        best = int(np.argmin(np.interp(starts + share, _FINE, lengths) - np.interp(starts, _FINE, lengths)))
        if share >= 1 - 1e-9 or best == len(starts) - 1:
            return (self.start if share >= 1 - 1e-9 else self.end - self.mass * share), self.end
        return self.start + self.mass * starts[best], self.start + self.mass * (starts[best] + share)

    @functools.cached_property
    def top(self) -> tuple[float, float]:
        """The local mode and its density, from a cubic through the log density of the widest window that it fits."""
        shape = self.shape
        for share in _MODE_WINDOWS:
            start, end = self.shortest(share)
            slices = int(np.clip((end - start) / shape.resolution, 6, 40))
            bounds = np.linspace(start, end, slices + 1)
            values = shape.quantile(bounds)
            if not np.all(np.diff(values) > 0):  # a value with mass of its own
                return float(values[np.argmin(np.diff(values))]), math.inf
            heights = math.log(bounds[1] - start) - shape.log_widths(bounds)
            positions = (0.5 * (values[1:] + values[:-1]) - values[0]) / (values[-1] - values[0])
            cubic = np.linalg.lstsq(np.vander(positions, 4), heights)[0]
            counts = np.full(slices, (bounds[1] - start) * shape.ess)
            if _fits(np.polyval(cubic, positions) - heights, counts) or slices == 6:
                break
        grid = np.linspace(0.0, 1.0, 1001)
        curve = np.polyval(cubic, grid)
        best, noise = int(curve.argmax()), 4 / math.sqrt(counts.sum())
        for index, probability in ((0, start), (-1, end)):
            limit = shape.edge(probability)
            if limit in (shape.lower, shape.upper) and curve[index] > curve[best] - noise:
                return limit, math.exp(curve[index])
        return float(values[0] + grid[best] * (values[-1] - values[0])), math.exp(curve[best])


def _maxima(series: list[float], threshold: float) -> list[tuple[int, int, int]]:
    """Each maximum that stands `threshold` above a minimum on both sides, as (minimum, maximum, minimum)."""
    turns: list[int] = []
    extreme, sign = 0, -1.0  # first look for a minimum
    for index, value in enumerate(series):
        if sign * (value - series[extreme]) > 0:
            extreme = index
        elif sign * (series[extreme] - value) > threshold:
            turns.append(extreme)
            extreme, sign = index, -sign
    turns.append(extreme)
    return [(turns[k - 1], turns[k], turns[k + 1]) for k in range(1, len(turns) - 1, 2)]


def _local_parabola(x: Array, y: Array, counts: Array, bandwidth: float) -> Array:
    offsets = (x - x[:, None]) / bandwidth
    powers = offsets[..., None] ** np.arange(3)
    weighted = (counts * np.exp(-0.5 * offsets**2))[..., None] * powers
    normal = weighted.swapaxes(1, 2) @ powers + np.diag([0.0, 1e-6, 1e-6])
    return np.linalg.solve(normal, (weighted.swapaxes(1, 2) @ y)[..., None])[:, 0, 0]


def _fits(residuals: Array, counts: Array) -> bool:
    """Whether the residuals of log widths are no more than the noise of slices with `counts` draws."""
    return bool(counts @ residuals**2 < len(counts) + 3 * math.sqrt(2 * len(counts)))
