"""The likelihood of a count whose mean is a sum of templates that are themselves known only from counts.

A template bin with `a` effective entries and the nominal mean `m` measures its true mean as a Poisson count does.
Barlow and Beeston (Comput. Phys. Commun. 77 (1993) 219) maximise over the true means. These are then `m / (1 + w t)`
with `w = m / a`, where the one number `t` of each bin makes them sum to `n / (1 - t)` for the observed count `n`.

Integrating over the true means instead would need a prior for them, and the usual ones shift a signal by a good part
of its error when the background's template is small. The maximum does not.
"""

import numpy as np

from batpy.core.arrays import Array

EXACT = 1e100
"""The entries of a template without statistical uncertainty. The formulas then give Poisson's to all digits."""

_MOST_STEPS = 60
_SOLVED = 3e-4  # the relative residual before the last Newton step, which squares it


class Profile:
    """The solution for `counts[point, bin]`, `means[process, point, bin]` and `entries`, which broadcast to those."""

    def __init__(self, counts: Array, means: Array, entries: Array) -> None:
        total = means.sum(axis=0)
        self._impossible = (total < 0) | ((total == 0) & (counts > 0))
        if self._impossible.any():
            means = np.where(self._impossible, 1.0, means)
        if means.min() < 0:  # the equation has no unique root for a negative yield, unless its template is exact
            entries = np.where(means < 0, EXACT, entries)
        self._means, self._entries, self._weights = means, entries, means / entries
        self._counts = np.where(counts > 0, counts, 1.0)
        self._ratio = (counts > 0) / self._solve(means if total.all() else np.where(total == 0, 1.0, means))
        self._tilts = self._weights * (1 - self._ratio)

    def log_ratio(self) -> Array:
        """The log likelihood as `[point, bin]`, less that of a summed mean which equals the count."""
        templates = -(self._entries * np.log1p(self._tilts)).sum(axis=0)
        return np.where(self._impossible, -np.inf, templates - self._counts * np.log(self._ratio + (self._ratio == 0)))

    def slopes(self) -> Array:
        """The derivatives of `log_ratio` by the means."""
        return (self._ratio - 1) / (1 + self._tilts)

    def best_factors(self) -> Array:
        """The true means that maximise the likelihood, as factors on the nominal ones."""
        return 1 / (1 + self._tilts)

    def draw_means(self, rng: np.random.Generator) -> Array:
        """True means around the best ones: gamma distributed, given a Gaussian split of the count among processes."""
        shares = self._means * self._ratio / (1 + self._tilts)
        variances = np.abs(shares) * (1 + shares / self._entries)
        free = np.sqrt(variances) * rng.standard_normal(variances.shape)
        split = shares + free - variances * free.sum(axis=0) / np.maximum(variances.sum(axis=0), 1 / EXACT)
        return rng.gamma(self._entries + np.maximum(split, 0)) * self._weights / (1 + self._weights)

    def _solve(self, means: Array) -> Array:
        """u = 1 / (1 - t), from n = sum of c / (u - q). Its inverse is concave, so Newton's steps rise to the root."""
        n, damping = self._counts, 1 / (1 + self._weights)
        c, q = means * damping, self._weights * damping
        pole = q.max(axis=0)
        # Two lower bounds: the root of each single term, and a Newton step from 1, which is the root for a perfect fit.
        total = means.sum(axis=0)
        step = total * (total / n - 1) / (total + np.einsum("pnb,pnb->nb", means, self._weights))
        u = np.maximum((q + c / n).max(axis=0), 1 + step)
        for _ in range(_MOST_STEPS):
            inverse = 1 / (u - q)
            terms = c * inverse
            value = terms.sum(axis=0)
            residual = value / n - 1
            u = np.maximum(u + value * residual / np.einsum("pnb,pnb->nb", terms, inverse), 0.9 * pole + 0.1 * u)
            if not np.abs(residual).max() > _SOLVED:
                break
        return u
