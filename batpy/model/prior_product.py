"""The product of the parameters' own priors, as an `Evaluator`."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from batpy.core.arrays import Array
from batpy.core.priors import Density, Flat
from batpy.evaluation.method import Layout, Unsupported

_SECONDS_PER_PRIOR = 1e-8


class PriorProduct:
    """The summed log densities of `priors`, at points inside their supports."""

    calls = 0

    def __init__(self, priors: Sequence[Density]) -> None:
        self._size = len(priors)
        self._constant = float(sum(prior.log_height for prior in priors if isinstance(prior, Flat)))
        self._shaped = [(index, prior) for index, prior in enumerate(priors) if not isinstance(prior, Flat)]
        self.cost = _SECONDS_PER_PRIOR * len(self._shaped)

    def __call__(self, points: Array) -> Array:
        values = np.full(len(points), self._constant)
        with np.errstate(all="ignore"):
            for index, prior in self._shaped:
                values += prior.log_inside(points[:, index])
        return values

    def pointwise(self, calls: int) -> tuple[Callable[[Array], float], bool]:
        if calls and self._compiled is not None:
            return self._compiled, True
        return _sum_of(self._shaped, self._constant), False

    def verify(self, points: Array, values: Array, calls: int) -> None:
        """The densities are batpy's own or scipy's, so there is nothing to audit."""

    @functools.cached_property
    def _compiled(self) -> Callable[[Array], float] | None:
        from batpy.evaluation.compiled.runner import Compiled

        layout = Layout(("",) * self._size, np.zeros(self._size), np.arange(self._size))
        try:
            return Compiled(_sum_of(self._shaped, self._constant), layout, 0.0).at
        except Unsupported:
            return None


def _sum_of(priors: Sequence[tuple[int, Density]], constant: float) -> Callable[[Array], float]:
    """The sum as a tree of small functions, which numba can follow as it cannot a loop over objects."""
    if not priors:
        return lambda point: constant
    if len(priors) == 1:
        index, prior = priors[0]
        return lambda point: constant + prior.log_inside(point[index])
    left, right = _sum_of(priors[: len(priors) // 2], constant), _sum_of(priors[len(priors) // 2 :], 0.0)
    return lambda point: left(point) + right(point)
