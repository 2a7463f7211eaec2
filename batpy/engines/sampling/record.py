"""What the main run keeps: all draws, or running summaries and a bounded, evenly thinned sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array, Frozen
from batpy.core.variables import Variable
from batpy.stats.convergence import diagnose
from batpy.stats.tally import Tally, cuts_for, on_a_line

_CHUNK_DRAWS = 2**16
_CHUNK_VALUES = 2**21
_FEWEST_CHUNK_STEPS = 512
_WELL_THINNED = 0.3  # a thinned sample with a larger ESS per draw cannot show how large the whole ESS is


@dataclass(frozen=True, eq=False)
class Kept(Frozen):
    """The recorded draws.

    `values[row, chain, draw]` holds the variables, then the log likelihood and the log prior, at every
    `stride`-th of `length` draws. `tally` is None if all draws were to be kept. `best` is the column of
    `values` with the highest posterior among all draws.
    """

    values: Array
    length: int
    best: Array
    stride: int = 1
    tally: Tally | None = None

    @classmethod
    def of(cls, values: Array) -> "Kept":
        """All the draws `values[row, chain, draw]`."""
        return cls(values, values.shape[2], _best(values))

    def cuts(self, variables: Sequence[Variable]) -> Array:
        """Where the circle of each periodic variable is opened."""
        return cuts_for(self.values[:-2], variables) if self.tally is None else self.tally.cuts

    def diagnose(self, variables: Sequence[Variable]) -> Array:
        """R and the bulk, tail and mean ESS as `[variable, 4]`."""
        each = zip(self.values[:-2], variables, self.cuts(variables), strict=True)
        table = np.array([diagnose(on_a_line(*one)) for one in each])
        if self.tally is not None and self.stride > 1:
            sizes, whole = table[:, 1:], self.tally.effective_sizes()
            table[:, 1:] = np.where(sizes > _WELL_THINNED * self.values[0].size, whole, np.minimum(sizes, whole))
        return table


class Record:
    """Collects draws. `histograms` lists the ones to fill online, by variable indices; None keeps all draws."""

    def __init__(
        self, variables: Sequence[Variable], histograms: Sequence[tuple[int, ...]] | None, kept: Kept | None = None
    ) -> None:
        self.variables, self._histograms = variables, histograms
        self._kept = kept
        self._waiting: list[Array] = []
        self._waiting_draws = 0

    @property
    def length(self) -> int:
        """Draws so far in each chain."""
        return self._waiting_draws + (self._kept.length if self._kept else 0)

    def clear(self) -> None:
        self._kept, self._waiting, self._waiting_draws = None, [], 0

    def add(self, values: Array) -> None:
        """Append `values[row, chain, draw]`, with rows as in `Kept.values`."""
        self._waiting.append(values)
        self._waiting_draws += values.shape[2]
        rows, chains = values.shape[:2]
        chunk = max(_FEWEST_CHUNK_STEPS, min(_CHUNK_DRAWS, _CHUNK_VALUES // rows) // chains)
        while self._histograms is not None and self._waiting_draws >= chunk:
            joined = np.concatenate(self._waiting, axis=2)
            self._kept = self._tallied(joined[:, :, :chunk], chunk)
            self._waiting, self._waiting_draws = [joined[:, :, chunk:].copy()], joined.shape[2] - chunk

    def kept(self) -> Kept:
        """Everything so far. There must be at least one draw."""
        if self._waiting_draws and self._histograms is not None:
            waiting = np.concatenate(self._waiting, axis=2)
            return self._tallied(waiting, _CHUNK_DRAWS)
        if self._waiting_draws:
            values = np.concatenate(([self._kept.values] if self._kept else []) + self._waiting, axis=2)
            self._kept, self._waiting, self._waiting_draws = Kept.of(values), [], 0
        assert self._kept is not None
        return self._kept

    def _tallied(self, chunk: Array, most_draws: int) -> Kept:
        old = self._kept
        if old is None or old.tally is None:
            tally = Tally.empty(chunk[:-2], self.variables, self._histograms or ())
            return Kept(chunk.copy(), chunk.shape[2], _best(chunk), 1, tally.add(chunk[:-2], self.variables))
        stride = old.stride
        values = np.concatenate([old.values, chunk[:, :, -old.length % stride :: stride]], axis=2)
        if values.shape[2] > 2 * most_draws:
            values, stride = values[:, :, ::2].copy(), 2 * stride
        best = max(old.best, _best(chunk), key=lambda column: column[-2] + column[-1])
        return Kept(values, old.length + chunk.shape[2], best, stride, old.tally.add(chunk[:-2], self.variables))


def _best(values: Array) -> Array:
    chain, draw = np.unravel_index(np.argmax(values[-2] + values[-1]), values.shape[1:])
    return values[:, chain, draw].copy()
