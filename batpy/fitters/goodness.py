"""The fitters' default p-values for counts. They allow for the fitted parameters, and stay uniform at low counts.

With many counts in every bin, the likelihood ratio follows the chi-square law. With fewer, it is ranked among toys.
With so few that bins rarely hold two events, it says next to nothing and takes only a few values, so the
Cramer-von Mises distance between the cumulative counts takes its place.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from batpy.core.arrays import Array
from batpy.core.seeding import stream
from batpy.results.mode import Mode
from batpy.results.p_value import PValue
from batpy.stats.goodness import binomial_deviance, poisson_deviance

_TOYS = 1000
_TOY_STREAM = 1000  # far from the keys that sampling and mode finding use with the same seed
_VALUES_PER_BLOCK = 2**18
_STEP = 1e-2  # of a parameter's width
_LARGEST_BIAS = 0.03  # of the likelihood ratio's mean under the chi-square law, in standard deviations
_FEWEST_CROWDED_BINS = 12
_NEGLIGIBLE = 1e-12  # counts


@dataclass(frozen=True)
class Counts:
    """Counts and their expectation at the mode: Poisson, or else binomial out of `trials`.

    `slopes[bin, parameter]` holds the derivatives of `expected` by the parameters that were fitted.
    """

    observed: Array
    expected: Array
    slopes: Array
    trials: Array | None = None

    @classmethod
    def at_mode(
        cls, observed: Array, expectation: Callable[[Array], Array], mode: Mode, trials: Array | None = None
    ) -> "Counts":
        """`expectation` takes all parameters as `[parameter, point]`, and returns the counts as `[bin, point]`."""
        parameters = [variable for variable in mode.variables if not variable.observable]
        free = [row for row, variable in enumerate(parameters) if variable.free]
        steps = dict(zip(free, _STEP * np.diag(mode.curvature) ** -0.5, strict=True))
        rows = [row for row in free if parameters[row].name not in mode.at_limit]
        columns = np.tile(mode.values.array[:, None], 1 + 2 * len(rows))
        for place, row in enumerate(rows):
            value, variable = mode.values.array[row], parameters[row]
            step = min(steps[row], 0.5 * (value - variable.lower), 0.5 * (variable.upper - value))
            columns[row, [1 + place, 1 + len(rows) + place]] += step, -step
        values = expectation(columns)
        with np.errstate(invalid="ignore"):
            slopes = values[:, 1 : 1 + len(rows)] - values[:, 1 + len(rows) :]
        return cls(observed, values[:, 0], slopes[:, np.isfinite(slopes).all(axis=0)], trials)

    @property
    def variances(self) -> Array:
        return self.expected if self.trials is None else self.expected * (1 - self.expected / self.trials)

    def deviance(self, counts: Array) -> Array:
        """-2 ln of the likelihood ratio of `counts[..., bin]`."""
        if self.trials is None:
            return poisson_deviance(counts, self.expected)
        return binomial_deviance(counts, self.trials, self.expected / self.trials)


def count_p_value(counts: Counts, free: int, seed: int) -> PValue | None:
    """The p-value of a fit with `free` parameters, or None if they are as many as the bins."""
    variances = counts.variances[counts.variances > 0]
    dof = len(variances) - free
    if dof < 1:
        return None
    observed = float(counts.deviance(counts.observed))
    if (1 / np.maximum(6 * variances, 1)).sum() <= _LARGEST_BIAS * math.sqrt(2 * dof) and variances.min() >= 5:
        return PValue.from_chi_square(observed, dof, "likelihood ratio, by the chi-square law")
    if (np.minimum(variances, 2.0) ** 2).sum() < _FEWEST_CROWDED_BINS:
        return cumulative_p_value(counts, seed)
    toys = _Toys(counts, seed)
    return toys.rank(observed, lambda drawn, scores: counts.deviance(drawn), "likelihood ratio, ranked among toys")


def cumulative_p_value(counts: Counts, seed: int) -> PValue:
    """The p-value of the Cramer-von Mises distance, with each toy refitted to first order (Durbin, 1973)."""
    toys, total = _Toys(counts, seed), max(counts.variances.sum(), _NEGLIGIBLE)

    def distance(residuals: Array) -> Array:
        return np.sqrt(np.cumsum(residuals, axis=-1) ** 2 @ counts.variances) / total

    def refitted(drawn: Array, scores: Array) -> Array:
        return distance(drawn - counts.expected - scores @ toys.shifts.T)

    observed = float(distance(counts.observed - counts.expected))
    return toys.rank(observed, refitted, "Cramer-von Mises distance, ranked among toys")


class _Toys:
    """Toys at the mode. A refit moves the expected counts by `shifts[bin, k]` for each unit of a toy's score k."""

    def __init__(self, counts: Counts, seed: int) -> None:
        self._counts, self._seed = counts, seed
        widths = np.sqrt(np.maximum(counts.variances, _NEGLIGIBLE))[:, None]
        basis = _orthonormal(counts.slopes / widths)
        self.shifts, self._to_scores = basis * widths, basis / widths
        total = counts.expected.sum()
        self._total_is_fitted = counts.trials is None and (self.shifts.sum(axis=0) ** 2).sum() > 0.999 * total

    def rank(self, observed: float, statistic: Callable[[Array, Array], Array], method: str) -> PValue:
        rng, step = stream(self._seed, _TOY_STREAM), max(1, _VALUES_PER_BLOCK // len(self.shifts))
        statistics, scores = [], []
        for start in range(0, _TOYS, step):
            drawn = self._draw(rng, min(step, _TOYS - start))
            scores.append((drawn - self._counts.expected) @ self._to_scores)
            statistics.append(statistic(drawn, scores[-1]))
        return PValue.from_toys(observed, np.concatenate(statistics), method, self._seed, np.vstack(scores))

    def _draw(self, rng: np.random.Generator, count: int) -> Array:
        expected, trials = self._counts.expected, self._counts.trials
        if trials is not None:
            whole = np.maximum(np.rint(trials), 1)
            return rng.binomial(whole.astype(int), expected / trials, (count, len(trials))) * (trials / whole)
        total = expected.sum()
        # The test is then one for the data's own total, which is exact where regression on the score is not.
        if self._total_is_fitted and total < 10 * len(expected) and abs(total - round(total)) < 0.05:
            return rng.multinomial(round(total), expected / total, count).astype(float)
        return rng.poisson(expected, (count, len(expected))).astype(float)


def _orthonormal(vectors: Array) -> Array:
    """A basis for the span of the columns, without directions that only rounding adds."""
    lengths = np.linalg.norm(vectors, axis=0)
    basis, sizes, _ = np.linalg.svd(vectors[:, lengths > 1e-9] / lengths[lengths > 1e-9], full_matrices=False)
    return basis[:, sizes > 1e-6]
