"""The likelihood of the observed counts, given each process's mean in each bin."""

import numpy as np
from scipy import special

from batpy.core import logpdf
from batpy.core.arrays import Array
from batpy.fitters.templates.barlow_beeston import EXACT, Saddle
from batpy.stats.goodness import poisson_deviance


class ExactCounts:
    """Poisson counts around exact templates. All methods take `means[process, point, bin]`.

    `observed` are the bin contents, and `scale` turns weighted ones into effective counts.
    """

    seconds_per_mean = 2e-9

    def __init__(self, observed: Array, scale: Array) -> None:
        self.observed, self._scale, self._counts = observed, scale, observed * scale
        self._constant = float(special.gammaln(self._counts + 1).sum())
        self._unseen = (self._counts == 0).astype(float)

    def log_likelihood(self, means: Array) -> Array:
        """The log likelihood of each point."""
        total = means.sum(axis=0) * self._scale
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.log(total + self._unseen) @ self._counts - total.sum(axis=1) - self._constant
        return values if total.min() >= 0 else np.where(total.min(axis=1) < 0, -np.inf, values)

    def slopes(self, means: Array) -> Array:
        """The derivatives of the log likelihood by the means, in an array that broadcasts to their shape."""
        total = means.sum(axis=0, keepdims=True)
        return self._counts / np.where(total > 0, total, np.inf) - self._scale

    def deviance(self, means: Array, contents: Array) -> Array:
        """Twice the log of the likelihood ratio to a prediction that equals `contents[point, bin]`."""
        return poisson_deviance(contents * self._scale, means.sum(axis=0) * self._scale)

    def moments(self, means: Array) -> tuple[Array, Array]:
        """The mean and the variance of each bin's content, for a single point."""
        total = self.nominal(means).sum(axis=(0, 1))
        return total, total / self._scale

    def nominal(self, means: Array) -> Array:
        """The means as the templates give them."""
        return means

    def fluctuated(self, total: Array, rng: np.random.Generator) -> Array:
        """Bin contents drawn around the summed true means."""
        return rng.poisson(total * self._scale) / self._scale

    def draw_before(self, means: Array, rng: np.random.Generator) -> Array:
        """True means, drawn within the templates' statistical uncertainty."""
        return means

    def draw_after(self, means: Array, rng: np.random.Generator) -> Array:
        """True means, drawn within that uncertainty as the data narrow it."""
        return means


class UncertainCounts(ExactCounts):
    """Counts around templates with `entries[process, bin]` effective entries, which are integrated out.

    An empty bin of a finite sample does not prove that the process never lands there. With the probability
    `chance[bin]` such a bin is therefore taken to hold one entry, whose mean is what `means` has in that place.
    """

    seconds_per_mean = 4e-8

    def __init__(self, observed: Array, scale: Array, entries: Array, chance: Array) -> None:
        super().__init__(observed, scale)
        self._saturated = float(logpdf.poisson(self._counts, self._counts).sum())
        self._filled = (entries > 0)[:, None]
        self._entries = np.clip(np.where(entries > 0, entries, 1.0), 0.0, EXACT)[:, None]
        self._gaps = np.flatnonzero(~self._filled.all(axis=(0, 1)))
        self._chance = chance[self._gaps]
        # Each bin with a gap is scored twice: as it is, and in a column after all bins with the gaps filled.
        self._columns = np.append(np.arange(len(observed)), self._gaps)
        as_given = self._filled * scale
        self._factors = np.concatenate([as_given, np.broadcast_to(scale, as_given.shape)[..., self._gaps]], axis=-1)

    def log_likelihood(self, means: Array) -> Array:
        return self._saturated + self._mixed(self._saddle(means).log_probability())[0].sum(axis=1)

    def slopes(self, means: Array) -> Array:
        saddle, bins = self._saddle(means), len(self._counts)
        both = saddle.slopes() * self._factors
        slopes = both[..., :bins]
        if len(self._gaps):
            if_filled = self._mixed(saddle.log_probability())[1]
            slopes[..., self._gaps] += if_filled * (both[..., bins:] - slopes[..., self._gaps])
        return slopes

    def deviance(self, means: Array, contents: Array) -> Array:
        return -2 * self._mixed(self._saddle(means, contents).exponent())[0].sum(axis=1)

    def moments(self, means: Array) -> tuple[Array, Array]:
        total, variance = super().moments(means)
        return total, variance + (np.maximum(self.nominal(means), 0) ** 2 / self._entries).sum(axis=(0, 1))

    def nominal(self, means: Array) -> Array:
        return means * self._filled

    def draw_before(self, means: Array, rng: np.random.Generator) -> Array:
        present = np.broadcast_to(self._filled, means.shape).copy()
        present[..., self._gaps] |= rng.random((means.shape[1], len(self._gaps))) < self._chance
        factors = rng.gamma(self._entries, size=means.shape) / self._entries
        return means * present * np.where(means < 0, 1.0, factors)

    def draw_after(self, means: Array, rng: np.random.Generator) -> Array:
        saddle, bins = self._saddle(means), len(self._counts)
        both, if_filled = saddle.draw_means(rng), self._mixed(saddle.log_probability())[1]
        drawn, filled = both[..., :bins], rng.random(if_filled.shape) < if_filled
        drawn[..., self._gaps] = np.where(filled, both[..., bins:], drawn[..., self._gaps])
        return drawn / self._scale

    def _saddle(self, means: Array, contents: Array | None = None) -> Saddle:
        counts, columns = self._counts if contents is None else contents * self._scale, self._columns
        return Saddle(counts[..., columns], means.take(columns, axis=-1) * self._factors, self._entries[..., columns])

    def _mixed(self, values: Array) -> tuple[Array, Array]:
        """Each bin's log probability from that of the columns, and the probability that each gap is filled."""
        mixed, filled = values[:, : len(self._counts)], values[:, len(self._counts) :] + np.log(self._chance)
        either = np.logaddexp(mixed[:, self._gaps] + np.log1p(-self._chance), filled)
        mixed[:, self._gaps] = either
        return mixed, np.exp(filled - np.where(either > -np.inf, either, 0.0))
