"""The verb `sample_prior`."""

import copy
from typing import Any

from batpy.model.definition import Definition
from batpy.model.sampling import sample
from batpy.results.posterior import Posterior


def sample_prior(self: Definition, **options: Any) -> Posterior:
    """Draw from the prior alone, observables included. It takes the options of `sample`."""
    twin = copy.copy(self)
    vars(twin).update(log_likelihood=_no_data, likelihood_cost=None)
    vars(twin).pop("log_likelihood_batch", None)
    return sample(twin, **options)


def _no_data(params: Any) -> float:
    return 0.0
