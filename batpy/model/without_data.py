"""A model's prior, as a model."""

import copy
from typing import Any

from batpy.model.definition import Definition


def without_data(model: Definition) -> Definition:
    """A copy of `model` whose likelihood is 1 everywhere."""
    twin = copy.copy(model)
    vars(twin).update(log_likelihood=_no_data, likelihood_cost=None)
    vars(twin).pop("log_likelihood_batch", None)
    return twin


def _no_data(params: Any) -> float:
    return 0.0
