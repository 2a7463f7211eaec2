"""Summaries that are filled while the chains run, so that the draws need not be kept."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from batpy.core.arrays import Array, Frozen
from batpy.core.variables import Variable
from batpy.stats import binning, circular
from batpy.stats.convergence import FEWEST_DRAWS, diagnose

_KNOT_LEVELS = np.union1d(np.linspace(0, 1, 2001), special.ndtr(np.linspace(-4.5, 4.5, 181)))
_BEYOND = np.geomspace(0.01, 1e6, 96)  # knots past the first draws, in units of their spread


def cuts_for(values: Array, variables: Sequence[Variable]) -> Array:
    """Where the circle of each periodic variable in `values[variable, ...]` is opened; NaN for the others."""
    pairs = zip(values, variables, strict=True)
    return np.array([circular.best_cut(row, v.lower, v.upper) if v.periodic else np.nan for row, v in pairs])


def on_a_line(draws: Array, variable: Variable, cut: float) -> Array:
    """The draws of a variable, unwrapped if it is periodic."""
    return circular.unwrapped(draws, cut, variable.upper - variable.lower) if variable.periodic else draws


@dataclass(frozen=True, eq=False)
class Tally(Frozen):
    """Moments, quantiles, histograms and ESS of `count` draws of several variables.

    The first draws fix all edges. `below[v, k]` counts the draws below `knots[v, k]`, which lie so densely
    that quantiles do not depend on any histogram's bins. `histograms[i]` belongs to the variables `keys[i]`.
    `squares_over_ess` sums n^2 / ESS over the chunks, for the bulk, the tails and the mean.
    """

    count: int
    cuts: Array
    mean: Array
    comoment: Array
    extremes: Array
    knots: Array
    below: Array
    edges: tuple[Array, ...]
    keys: tuple[tuple[int, ...], ...]
    histograms: tuple[Array, ...]
    squares_over_ess: Array
    diagnosed: int

    @classmethod
    def empty(cls, first: Array, variables: Sequence[Variable], keys: Sequence[tuple[int, ...]]) -> "Tally":
        """A tally with no draws yet, laid out for the draws `first[variable, chain, draw]`."""
        size, cuts = len(variables), cuts_for(first, variables)
        rows = [on_a_line(row, variable, cut) for row, variable, cut in zip(first, variables, cuts, strict=True)]
        inner = np.array([np.quantile(row, _KNOT_LEVELS) for row in rows])
        low, high = inner[:, :1], inner[:, -1:]
        knots = np.hstack([low - (high - low) * _BEYOND[::-1], inner, high + (high - low) * _BEYOND])
        edges = tuple(binning.zoomed_edges(row, variable) for row, variable in zip(rows, variables, strict=True))
        shapes = [[len(axis) - 1 for axis in edges_of(edges, key)] for key in keys]
        extremes = np.tile([np.inf, -np.inf], (size, 1))
        return cls(
            0, cuts, np.zeros(size), np.zeros((size, size)), extremes, knots, np.zeros(knots.shape),
            edges, tuple(keys), tuple(map(np.zeros, shapes)), np.zeros((size, 3)), 0,
        )  # fmt: skip

    def add(self, chunk: Array, variables: Sequence[Variable]) -> "Tally":
        """The tally with the draws `chunk[variable, chain, draw]` too."""
        lines = np.array([on_a_line(*each) for each in zip(chunk, variables, self.cuts, strict=True)])
        rows = lines.reshape(len(lines), -1)
        added, total = rows.shape[1], self.count + rows.shape[1]
        mean, ordered = rows.mean(axis=1), np.sort(rows, axis=1)
        centred, shift = rows - mean[:, None], mean - self.mean
        judged = chunk.shape[2] >= 4 * FEWEST_DRAWS
        ess = np.array([diagnose(line)[1:] for line in lines]) if judged else np.inf
        return dataclasses.replace(
            self,
            count=total,
            mean=self.mean + shift * added / total,
            comoment=self.comoment + centred @ centred.T + np.outer(shift, shift) * self.count * added / total,
            extremes=np.column_stack(
                [np.minimum(self.extremes[:, 0], ordered[:, 0]), np.maximum(self.extremes[:, 1], ordered[:, -1])]
            ),
            below=self.below + [np.searchsorted(row, knots) for row, knots in zip(ordered, self.knots, strict=True)],
            histograms=tuple(old + new for old, new in zip(self.histograms, self._counts(rows), strict=True)),
            squares_over_ess=self.squares_over_ess + added**2 / ess,
            diagnosed=self.diagnosed + added * judged,
        )

    def _counts(self, rows: Array) -> list[Array]:
        paired = {index for key in self.keys if len(key) == 2 for index in key}
        indices = {i: binning.bin_indices(rows[i], binning.pair_edges(self.edges[i])) for i in paired}
        return [
            binning.count_pairs(indices[key[0]], indices[key[1]], old.shape)
            if len(key) == 2
            else binning.count(binning.bin_indices(rows[key[0]], self.edges[key[0]]), len(old))
            for key, old in zip(self.keys, self.histograms, strict=True)
        ]

    def effective_sizes(self) -> Array:
        """Bulk, tail and mean ESS as `[variable, 3]`, if the chunks are independent of each other."""
        if not self.diagnosed:
            return np.zeros(self.squares_over_ess.shape)
        return self.diagnosed * self.count / self.squares_over_ess

    def quantile_function(self, index: int) -> tuple[Array, Array]:
        """Rising values of one variable, and the share of the draws below each."""
        low, high = self.extremes[index]
        knots, below = self.knots[index], self.below[index] / self.count
        # Equal knots mark a value with mass of its own: the last of them takes the draws up to the next knot.
        repeated = np.append(False, knots[1:] == knots[:-1]) & np.append(knots[:-1] < knots[1:], False)
        below = np.where(repeated, np.roll(below, -1), below)
        inside = (knots >= low) & (knots <= high)
        return np.concatenate([[low], knots[inside], [high]]), np.concatenate([[0.0], below[inside], [1.0]])


def edges_of(edges: Sequence[Array], key: tuple[int, ...]) -> list[Array]:
    """The axes of the histogram of the variables `key`."""
    return [edges[index] if len(key) == 1 else binning.pair_edges(edges[index]) for index in key]
