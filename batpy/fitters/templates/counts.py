"""The likelihood of the observed counts, given each process's mean in each bin.

Means are `[process, point, bin]`. Where a finite sample has an empty bin, they hold what one entry would add there.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from batpy.core import logpdf
from batpy.core.arrays import Array
from batpy.fitters.templates.barlow_beeston import EXACT, Profile

_MOST_REDRAWN = 1e15  # entries; NumPy draws no larger Poisson counts


@dataclass(frozen=True, eq=False)
class Observation:
    """The bin contents `observed[point, bin]` and the templates' effective `entries[process, point, bin]`.

    Their point axes have length 1, except for toys. `scale[bin]` turns weighted contents into effective counts.
    """

    observed: Array
    entries: Array
    scale: Array

    def nominal(self, means: Array) -> Array:
        """The summed means `[point, bin]` as the templates give them."""
        return (means * (self.entries > 0)).sum(axis=0)

    def variances(self, means: Array) -> Array:
        """The variance of the contents around `nominal`, from the data's statistics and the templates'."""
        from_templates = np.maximum(means, 0) ** 2 / np.where(self.entries > 0, self.entries, np.inf)
        return self.nominal(means) / self.scale + from_templates.sum(axis=0)

    def draw(self, means: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The experiment and the templates' samples again, as new contents and as factors on the entries."""
        contents = rng.poisson(np.maximum(self.nominal(means), 0) * self.scale) / self.scale
        sampled = (self.entries > 0) & (self.entries < _MOST_REDRAWN)
        entries = np.where(sampled, self.entries, 1.0)
        return contents, np.where(sampled, rng.poisson(entries, means.shape) / entries, self.entries > 0)

    def redrawn(self, contents: Array, factors: Array) -> tuple["Observation", Array]:
        """The observation with other contents and `factors` on the entries, and the factors on the means there.

        The factor of a gap is on the one entry that it might hide.
        """
        exact, units = np.isinf(self.entries), np.where(self.entries > 0, self.entries, 1.0)
        on_means = np.where((factors == 0) & ~exact, 1 / units, factors)
        return Observation(contents, np.where(exact, 1.0, factors) * units, self.scale), on_means

    def counts(self) -> "ExactCounts | UncertainCounts":
        return ExactCounts(self) if np.isinf(self.entries).all() else UncertainCounts(self)


class ExactCounts:
    """Poisson counts around exact templates."""

    seconds_per_mean = 2e-9

    def __init__(self, observation: Observation) -> None:
        self._scale, self._counts = observation.scale, observation.observed * observation.scale
        self._constant = special.gammaln(self._counts + 1).sum(axis=1)
        self._unseen = (self._counts == 0).astype(float)

    def log_likelihood(self, means: Array) -> Array:
        """The log likelihood of each point."""
        total = means.sum(axis=0) * self._scale
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.einsum("nb->n", np.log(total + self._unseen) * self._counts - total) - self._constant
        return values if total.min() >= 0 else np.where(total.min(axis=1) < 0, -np.inf, values)

    def slopes(self, means: Array) -> Array:
        """The derivatives of the log likelihood by the means, in an array that broadcasts to their shape."""
        total = means.sum(axis=0, keepdims=True)
        return self._counts / np.where(total > 0, total, np.inf) - self._scale

    def deviances(self, means: Array) -> Array:
        """For each point and bin, twice the log of the likelihood ratio to a prediction that equals the data."""
        return 2 * special.kl_div(self._counts, means.sum(axis=0) * self._scale)

    def best_factors(self, means: Array) -> Array:
        """The factors on the templates' bins that the fit prefers."""
        return np.ones(means.shape)

    def draw_means(self, means: Array, rng: np.random.Generator) -> Array:
        """True means, drawn within the templates' statistical uncertainty as the data narrow it."""
        return means


class UncertainCounts:
    """Counts around templates from finite samples, with the methods of `ExactCounts`.

    An empty bin of a sample does not prove that the process never lands there, and a few events in it must not pass
    for a signal. So such a gap is scored twice, as it is and with one entry, and the two are mixed.
    """

    seconds_per_mean = 3e-8

    def __init__(self, observation: Observation) -> None:
        scale, filled = observation.scale, observation.entries > 0
        self._scale, self._bins, self._gaps = scale, len(scale), np.flatnonzero(~filled.all(axis=(0, 1)))
        self._chance = _chance_of_an_entry(observation.entries)[:, self._gaps]
        # The second scoring of the gaps follows after all bins, as further columns.
        self._columns = np.append(np.arange(self._bins), self._gaps)
        self._counts = (observation.observed * scale)[:, self._columns]
        self._entries = np.where(filled, np.minimum(observation.entries, EXACT), 1.0)[..., self._columns]
        self._factors: Array = np.concatenate(
            [filled * scale, (np.ones(filled.shape) * scale)[..., self._gaps]], axis=-1
        )
        self._saturated = logpdf.poisson(self._counts, self._counts)[:, : self._bins].sum(axis=1)

    def log_likelihood(self, means: Array) -> Array:
        return self._saturated + self._mixed(self._profile(means))[0].sum(axis=1)

    def slopes(self, means: Array) -> Array:
        profile = self._profile(means)
        return self._averaged(profile, profile.slopes() * self._factors)

    def deviances(self, means: Array) -> Array:
        """That a gap is better filled is no misfit, so it counts by its better scoring."""
        ratios, filled = np.split(self._profile(means).log_ratio(), [self._bins], axis=1)
        ratios[:, self._gaps] = np.maximum(ratios[:, self._gaps], filled)
        return -2 * ratios

    def best_factors(self, means: Array) -> Array:
        profile = self._profile(means)
        return self._averaged(profile, profile.best_factors() * (self._factors > 0))

    def draw_means(self, means: Array, rng: np.random.Generator) -> Array:
        profile = self._profile(means)
        drawn, filled = np.split(profile.draw_means(rng), [self._bins], axis=-1)
        chosen = rng.random(filled.shape[1:]) < self._mixed(profile)[1]
        drawn[..., self._gaps] = np.where(chosen, filled, drawn[..., self._gaps])
        return drawn / self._scale

    def _profile(self, means: Array) -> Profile:
        return Profile(self._counts, means.take(self._columns, axis=-1) * self._factors, self._entries)

    def _averaged(self, profile: Profile, columns: Array) -> Array:
        """Values for each bin from those of the columns, by how probable each scoring of a gap is."""
        values, filled = np.split(columns, [self._bins], axis=-1)
        if len(self._gaps):
            values[..., self._gaps] += self._mixed(profile)[1] * (filled - values[..., self._gaps])
        return values

    def _mixed(self, profile: Profile) -> tuple[Array, Array]:
        """Each bin's log likelihood ratio from those of the columns, and the probability that each gap is filled."""
        mixed, filled = np.split(profile.log_ratio(), [self._bins], axis=1)
        filled += np.log(self._chance)
        either = mixed[:, self._gaps] = np.logaddexp(mixed[:, self._gaps] + np.log1p(-self._chance), filled)
        return mixed, np.exp(filled - np.where(either > -np.inf, either, 0.0))


def _chance_of_an_entry(entries: Array) -> Array:
    """The probability `[point, bin]` that the gaps in a bin hide an entry.

    After Good and Turing, the empty bins of a sample hide about as many entries as it has bins with just one.
    """
    empty = entries == 0
    singles = (~empty & (entries < 1.5)).sum(axis=2, keepdims=True)
    chances = (singles + 0.5) / (singles + empty.sum(axis=2, keepdims=True) + 1)
    return np.where(empty, chances, chances.max(axis=0)).min(axis=0)
