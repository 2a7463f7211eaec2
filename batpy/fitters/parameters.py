"""Parameters as the fitters take them: a range, a prior or a fixed number for each."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from batpy.core.errors import ModelError
from batpy.model.definition import Definition


def add_described(
    model: Definition, name: str, description: Any, lower: float = -math.inf, upper: float = math.inf
) -> None:
    """Add the parameter `name` to `model`.

    `description` is `(lower, upper)`, a prior, `(lower, upper, prior)`, a number at which to fix it, or a dict
    of `add_parameter`'s options. `lower` and `upper` are the limits wherever it gives none.
    """
    if isinstance(description, np.ndarray):
        description = description.tolist()
    if isinstance(description, Real):
        value = float(description)
        model.add_parameter(name, min(lower, value), max(upper, value))
        model.fix(name, value)
    elif isinstance(description, Mapping):
        model.add_parameter(name, **{"lower": lower, "upper": upper, **description})
    elif isinstance(description, tuple | list) and len(description) in (2, 3):
        if len(description) == 3 and isinstance(description[2], Real):
            raise ModelError(f"Parameter {name!r} has three numbers. A fit needs no start value: give (lower, upper).")
        model.add_parameter(name, *description)
    elif isinstance(description, tuple | list | str):
        raise ModelError(
            f"Parameter {name!r} needs (lower, upper), a prior, (lower, upper, prior) or a number at which to fix "
            f"it, but got {description!r}."
        )
    else:
        model.add_parameter(name, lower, upper, description)
