"""A weighted sum of priors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.core.priors.base import Density
from batpy.core.priors.conversion import as_prior

_BISECTIONS = 64


class Mixture(Density):
    """The sum of normalised `components`, in proportion to `weights` (equal by default).

    A range cuts the sum as a whole, so a component that reaches beyond the range loses weight.
    """

    def __init__(self, components: Sequence[Any], weights: Sequence[float] | None = None) -> None:
        priors = [as_prior(component) for component in components]
        shares = np.ones(len(priors)) if weights is None else np.asarray(weights, float)
        if shares.shape != (len(priors),) or not (np.all(shares >= 0) and 0 < shares.sum() < np.inf):
            raise ModelError(
                f"A mixture of {len(priors)} components needs as many weights, none negative and not all zero, "
                f"but got {shares.tolist()}."
            )
        densities = [prior for prior in priors if isinstance(prior, Density) and prior.proper]
        if len(densities) < len(priors):
            raise ModelError(
                "Each component of a mixture must be normalised by itself. "
                "Give it a range first, as in Flat(0, 10) or LogUniform().on_range(1, 100)."
            )
        self.components = tuple(density for density, share in zip(densities, shares, strict=True) if share > 0)
        self.weights = shares[shares > 0] / shares.sum()
        self.lower = min(component.lower for component in self.components)
        self.upper = max(component.upper for component in self.components)

    def log_inside(self, x: Any) -> Any:
        terms = [np.log(w) + c.logpdf(x) for w, c in zip(self.weights, self.components, strict=True)]
        return np.logaddexp.reduce(terms, axis=0)

    def cdf(self, x: Any) -> Any:
        return sum(w * c.cdf(x) for w, c in zip(self.weights, self.components, strict=True))

    def ppf(self, probability: Any) -> Any:
        probability = np.asarray(probability, float)
        quantiles = np.array([component.ppf(probability) for component in self.components])
        low, high = quantiles.min(axis=0), quantiles.max(axis=0)
        for _ in range(_BISECTIONS):
            middle = 0.5 * (low + high)
            below = self.cdf(middle) < probability
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.where(probability <= 0, self.lower, np.where(probability >= 1, self.upper, high))[()]

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        counts = rng.multinomial(count, self.weights)
        return rng.permutation(np.concatenate([c.draw(rng, n) for c, n in zip(self.components, counts, strict=True)]))

    def __repr__(self) -> str:
        return " + ".join(f"{w:.3g} {c!r}" for w, c in zip(self.weights, self.components, strict=True))
