"""The template likelihood and its gradient, for many points at once."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from batpy.core.arrays import Array
from batpy.core.variables import Variable
from batpy.fitters.counts import count_scales
from batpy.fitters.templates.counts import ExactCounts, Observation, UncertainCounts
from batpy.fitters.templates.inputs import Channels, Redrawn, Templates, reached
from batpy.fitters.templates.prediction import Prediction, Shift
from batpy.fitters.templates.yields import YieldFunction

_MEANS_PER_CHUNK = 2**14  # so that the temporaries stay in the cache
_FEWEST_POINTS_PER_CHUNK = 16  # with fewer, the matrix products wait for memory


@dataclass(frozen=True, eq=False)
class YieldSource:
    """Where a process's yield comes from: the parameters at `positions`, and a function of them or None."""

    positions: list[int]
    limits: Array
    function: YieldFunction | None


@dataclass(frozen=True, eq=False)
class TemplateLikelihood:
    """All channels' bins side by side, where `channels` are their slices. Points are `[point, parameter]`.

    `thetas` are the positions of the systematics among the parameters. `given` holds the user's templates. For a toy,
    `observation` holds those that were drawn with it, whose means differ by `factors`.
    """

    processes: tuple[str, ...]
    channels: dict[str, slice]
    sources: tuple[YieldSource, ...]
    thetas: Array
    prediction: Prediction
    given: Observation
    observation: Observation
    factors: Array | None = None

    @property
    def bins(self) -> int:
        return len(self.given.scale)

    @functools.cached_property
    def counts(self) -> ExactCounts | UncertainCounts:
        return self.observation.counts()

    @property
    def seconds_per_point(self) -> float:
        return self.prediction.seconds_per_point + self.counts.seconds_per_mean * self.given.entries.size

    def with_data(self, data: Channels, redrawn: Redrawn) -> Self:
        given = _observation(data, self.given.entries)
        if not redrawn:
            return dataclasses.replace(self, given=given, observation=given, factors=None)
        factors = 1.0 * (given.entries > 0)
        for (row, process), (channel, bins) in itertools.product(enumerate(self.processes), self.channels.items()):
            factors[row, 0, bins] = redrawn.get((process, channel), factors[row, 0, bins])
        observation, on_means = given.redrawn(given.observed, factors)
        return dataclasses.replace(self, given=given, observation=observation, factors=on_means)

    def means(self, points: Array) -> Iterator[Array]:
        """`[process, point, bin]` for one chunk of the points after another."""
        yields = self._yields(points)
        for chunk in self._chunks(len(points)):
            means = self.prediction.shapes(points[chunk, self.thetas]) * yields[:, chunk, None]
            yield means if self.factors is None else means * self.factors

    def means_at(self, params: Array) -> Array:
        """`[process, 1, bin]` for one point."""
        return next(self.means(params[None]))

    def given_means_at(self, params: Array) -> Array:
        """The same from the user's templates."""
        return next(dataclasses.replace(self, factors=None).means(params[None]))

    def pulls_at(self, params: Array) -> Array:
        """The signed root of each bin's deviance, which stays near a unit Gaussian at low counts."""
        means, observation = self.means_at(params), self.observation
        sizes = np.sqrt(np.abs(self.counts.deviances(means)))
        return np.copysign(sizes, observation.observed - observation.nominal(means))[0]

    def values(self, points: Array) -> Array:
        return np.concatenate([self.counts.log_likelihood(means) for means in self.means(points)] or [np.empty(0)])

    def gradients(self, points: Array) -> Array:
        gradients, yields = np.zeros(points.shape), self._yields(points)
        by_yields = np.empty(yields.shape)
        for chunk in self._chunks(len(points)):
            thetas, sizes = points[chunk, self.thetas], yields[:, chunk, None]
            shapes = self.prediction.shapes(thetas)
            if self.factors is None:
                slopes = self.counts.slopes(shapes * sizes)
            else:
                slopes = self.counts.slopes(shapes * sizes * self.factors) * self.factors
            by_yields[:, chunk] = np.vecdot(shapes, slopes)
            if len(self.thetas):
                gradients[chunk, self.thetas] = self.prediction.by_thetas(thetas, shapes, slopes * sizes)
        for source, slope in zip(self.sources, by_yields, strict=True):
            inner = source.function.slopes(points.T[source.positions], source.limits) if source.function else 1.0
            gradients.T[source.positions] += slope * inner
        return gradients

    def _yields(self, points: Array) -> Array:
        return np.array(
            [
                source.function(points.T[source.positions]) if source.function else points[:, source.positions[0]]
                for source in self.sources
            ]
        )

    def _chunks(self, count: int) -> Iterator[slice]:
        size = max(_MEANS_PER_CHUNK // self.given.entries.size, _FEWEST_POINTS_PER_CHUNK if len(self.thetas) else 1)
        size = -(-count // max(count // size, 1))
        return (slice(start, start + size) for start in range(0, count, size or 1))


def build_likelihood(
    data: Channels,
    templates: Templates,
    functions: Mapping[str, YieldFunction],
    systematics: Sequence[str],
    parameters: Sequence[Variable],
) -> TemplateLikelihood:
    """The likelihood of `data`. A process that is not in `functions` has the parameter of its name as its yield."""
    processes = tuple(dict.fromkeys(process for process, _ in templates))
    ends = list(itertools.accumulate((histogram.values().size for histogram in data.values()), initial=0))
    channels = dict(zip(data, itertools.starmap(slice, itertools.pairwise(ends)), strict=True))
    nominal, entries = np.zeros((len(processes), ends[-1])), np.full((len(processes), ends[-1]), np.inf)
    shifts, order = [], {name: index for index, name in enumerate(systematics)}
    used_bins = {channel: reached(channel, data, templates) for channel in data}
    for (process, channel), template in templates.items():
        row, column, scale = processes.index(process), list(data).index(channel), template.scale
        nominal[row, channels[channel]] = template.nominal * used_bins[channel]
        entries[row, channels[channel]] = np.where(used_bins[channel], template.entries, np.inf)
        for each in template.variations:
            unit = scale * used_bins[channel] if each.is_shape else 1.0
            shifts.append(Shift(order[each.systematic], row, column, unit * each.up, unit * each.down))
    position = {variable.name: index for index, variable in enumerate(parameters)}
    limits = np.array([(variable.lower, variable.upper) for variable in parameters])
    used = [[position[name] for name in (functions[p].names if p in functions else [p])] for p in processes]
    observation = _observation(data, entries[:, None])
    return TemplateLikelihood(
        processes,
        channels,
        tuple(YieldSource(own, limits[own], functions.get(p)) for p, own in zip(processes, used, strict=True)),
        np.array([position[name] for name in systematics], int),
        Prediction(nominal, list(channels.values()), len(systematics), shifts),
        observation,
        observation,
    )


def _observation(data: Channels, entries: Array) -> Observation:
    observed = np.concatenate([histogram.values().ravel() for histogram in data.values()])
    scale = np.concatenate([count_scales(histogram).ravel() for histogram in data.values()])
    return Observation(observed[None], entries, scale)
