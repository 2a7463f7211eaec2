"""What all fitters share: the verb `fit`."""

import copy
from abc import ABC, abstractmethod
from typing import Any

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.core.seeding import choose_seed
from batpy.fitters.fit import Fit
from batpy.model.base import BCModel
from batpy.model.ownership import check_mode
from batpy.model.problem import Problem
from batpy.results.mode import Mode
from batpy.results.p_value import PValue
from batpy.results.posterior import Posterior


class Fitter(BCModel, ABC):
    """A model that knows its data well enough to test and to draw a fit to them."""

    def fit(self, *, seed: Any = None, **options: Any) -> Fit:
        """Sample the posterior, polish its mode and test the fit there. `options` are those of `sample`."""
        posterior = self.sample(seed=seed, **options)
        seed = choose_seed(posterior.seed)  # the one that sample chose, or found in its checkpoint
        mode = self.find_mode(seed=seed, start=posterior)
        # The result draws its curves later, and must not follow what is done to this model in between.
        return copy.copy(self)._result(posterior, mode, self._goodness_of_fit(mode, mode.values.array, seed))

    def p_value(self, statistic: Any = None, *, mode: Mode | None = None, seed: Any = None, **options: Any) -> PValue:
        """The p-value that `fit` gives, without sampling. With a `statistic` or other options, that of any model."""
        if statistic is not None or options:
            return super().p_value(statistic, mode=mode, seed=seed, **options)
        seed = choose_seed(seed)
        mode = self.find_mode(seed=seed) if mode is None else mode
        check_mode(Problem(self), mode)
        if (found := self._goodness_of_fit(mode, mode.values.array, seed)) is None:
            raise ModelError(f"The fit of {self.name!r} has no p-value: it needs more data than free parameters.")
        return found

    @abstractmethod
    def _goodness_of_fit(self, mode: Mode, params: Array, seed: int) -> PValue | None:
        """The default p-value at the mode, whose parameters are `params`. None if no freedom is left to test."""

    @abstractmethod
    def _result(self, posterior: Posterior, mode: Mode, p_value: PValue | None) -> Fit:
        """The `Fit` of this kind of fitter."""
