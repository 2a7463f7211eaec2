"""The probability of a count when its mean is a sum of templates that are themselves known only from counts.

A template bin with `a` effective entries and nominal mean `m` has a true mean that is gamma distributed with shape
`a` and mean `m`. Integrating it out makes that process's count negative binomial, and the observed count `n` is the
sum of those. Its probability is taken at the saddle point `z` of the generating function, which solves

    n = sum of r,    r = m z / (1 + w (1 - z)),    w = m / a.

This is the equation of Barlow and Beeston (Comput. Phys. Commun. 77 (1993) 219), and the exponent is their profile
likelihood. The width of the saddle and Gosper's form of Stirling's correction normalise it.
"""

import numpy as np

from batpy.core.arrays import Array

EXACT = 1e100
"""The entries of a template without statistical uncertainty. The formulas then give Poisson's to all digits."""

_MOST_STEPS = 60
_SOLVED = 1e-6  # the relative residual before the last Newton step, which squares it


class Saddle:
    """The saddle point for `counts[bin]`, `means[process, point, bin]` and `entries[process, 1, bin]`.

    `shares` are the parts `r` of the count that fall to each process, and `excess` is the variance that the
    templates add to Poisson's there.
    """

    def __init__(self, counts: Array, means: Array, entries: Array) -> None:
        total = means.sum(axis=0)
        self._impossible = (total < 0) | ((total == 0) & (counts > 0))
        if self._impossible.any():
            means = np.where(self._impossible, 1.0, means)
        if means.min() < 0:  # a negative yield has no gamma distribution, so its template counts as exact
            entries = np.where(means < 0, EXACT, entries)
        self._entries, self._counts = entries, np.where(counts > 0, counts, 1.0)
        self._weights = means / entries
        self._z = (counts > 0) / self._solve(means if total.all() else np.where(total == 0, 1.0, means))
        self._tilts = self._weights * (1 - self._z)
        self._slack = 1 / (1 + self._tilts)
        self.shares = means * self._slack * self._z
        self._spreads = self.shares / entries
        self.excess = np.einsum("pnb,pnb->nb", self.shares, self._spreads)

    def exponent(self) -> Array:
        """Barlow and Beeston's log likelihood as `[point, bin]`. It is 0 where the summed mean equals the count."""
        generating = -(self._entries * np.log1p(self._tilts)).sum(axis=0)
        return np.where(self._impossible, -np.inf, generating - self._counts * np.log(self._z + (self._z == 0)))

    def log_probability(self) -> Array:
        """The log probability as `[point, bin]`, less that of a Poisson count whose mean is the count itself."""
        y = self.excess / self._counts**2
        widening = 1 + self._counts * y
        return self.exponent() + 0.5 * np.log((6 * widening + y) / ((6 + y) * widening**2))

    def slopes(self) -> Array:
        """The derivatives of `log_probability` by the means."""
        n, y = self._counts, self.excess / self._counts**2
        widening = 1 + n * y
        by_excess = 0.5 * ((6 * n + 1) / (6 * widening + y) - 1 / (6 + y) - 2 * n / widening) / n**2
        # The shares must still sum to the count, so raising one lowers all in proportion to their variances.
        shared = (self.excess + np.einsum("pnb,pnb,pnb->nb", self.shares, self._spreads, self._spreads)) / (
            n * widening
        )
        through_width = (2 * by_excess * self._z) * self._slack * (self._spreads - shared)
        return self._slack * (self._z - 1 + through_width)

    def draw_means(self, rng: np.random.Generator) -> Array:
        """True means, drawn given the count. Its split among the processes is taken as Gaussian."""
        variances = np.abs(self.shares) * (1 + self._spreads)
        free = np.sqrt(variances) * rng.standard_normal(variances.shape)
        split = self.shares + free - variances * free.sum(axis=0) / np.maximum(variances.sum(axis=0), 1 / EXACT)
        return rng.gamma(self._entries + np.maximum(split, 0)) * self._weights / (1 + self._weights)

    def _solve(self, means: Array) -> Array:
        """u = 1/z, from n = sum of c / (u - q). The inverse sum is concave, so Newton's steps rise to the root."""
        n, damping = self._counts, 1 / (1 + self._weights)
        c, q = means * damping, self._weights * damping
        pole = q.max(axis=0)
        u = (q + c / n).max(axis=0)
        for _ in range(_MOST_STEPS):
            inverse = 1 / (u - q)
            terms = c * inverse
            value = terms.sum(axis=0)
            residual = value / n - 1
            u = np.maximum(u + value * residual / np.einsum("pnb,pnb->nb", terms, inverse), 0.9 * pole + 0.1 * u)
            if not np.abs(residual).max() > _SOLVED:
                break
        return u
