"""Each process's mean in each bin as a function of the yields and the systematics, and its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Shift:
    """What one systematic does to one process in one channel, all three given by their positions.

    The change is theta * `up` for theta > 0 and theta * `down` otherwise. Numbers are relative changes of the
    rate, and arrays are changes of the channel's bins.
    """

    systematic: int
    process: int
    channel: int
    up: Array | float
    down: Array | float


class Prediction:
    """Means for `nominal[process, bin]`, the means for a yield of 1. `channels` are the slices of the bins.

    Before it is cut off at 0, a shape is linear in theta, in |theta| and in each channel's rate factor. These
    are the features. Each process is one matrix product with just those that touch it.
    """

    def __init__(self, nominal: Array, channels: Sequence[slice], systematics: int, shifts: Sequence[Shift]) -> None:
        self.nominal, self._systematics = nominal, systematics
        self._rates = np.zeros((2 * systematics, len(nominal) * len(channels)))
        rows: list[dict[int, Array]] = [{} for _ in nominal]
        for process, channel in np.ndindex(len(nominal), len(channels)):
            row = rows[process][2 * systematics + process * len(channels) + channel] = np.zeros(nominal.shape[1])
            row[channels[channel]] = nominal[process, channels[channel]]
        for shift in shifts:
            odd, even = 0.5 * (shift.up + shift.down), 0.5 * (shift.up - shift.down)
            for feature, change in ((shift.systematic, odd), (systematics + shift.systematic, even)):
                if not np.ndim(change):
                    self._rates[feature, shift.process * len(channels) + shift.channel] += change
                elif np.any(change):
                    row = rows[shift.process].setdefault(feature, np.zeros(nominal.shape[1]))
                    row[channels[shift.channel]] += change
        self._blocks = [(np.array(list(block)), np.array(list(block.values()))) for block in rows]

    @property
    def seconds_per_point(self) -> float:
        """The time of the matrix products in a large batch, from their size."""
        return 1e-10 * (self._rates.size + sum(matrix.size for _, matrix in self._blocks))

    def shapes(self, thetas: Array) -> Array:
        """The means for yields of 1 at `thetas[point, systematic]`. They broadcast to `[process, point, bin]`."""
        if not self._systematics:
            return self.nominal[:, None]
        features = np.concatenate([thetas, np.abs(thetas)], axis=1)
        features = np.concatenate([features, 1 + features @ self._rates], axis=1)
        shapes = np.empty((len(self.nominal), len(thetas), self.nominal.shape[1]))
        for shape, (used, matrix) in zip(shapes, self._blocks, strict=True):
            np.matmul(features.take(used, axis=1), matrix, out=shape)
        return np.maximum(shapes, 0.0, out=shapes)

    def by_thetas(self, thetas: Array, shapes: Array, slopes: Array) -> Array:
        """The derivatives by `thetas` of a function whose derivatives by `shapes` are `slopes`."""
        count = self._systematics
        by_features = np.zeros((2 * count + self._rates.shape[1], len(thetas)))
        for slope, (used, matrix) in zip(slopes if shapes.all() else slopes * (shapes > 0), self._blocks, strict=True):
            by_features[used] += matrix @ slope.T
        linear = by_features[: 2 * count] + self._rates @ by_features[2 * count :]
        return linear[:count].T + np.sign(thetas) * linear[count:].T
