"""Whether two runs, or a run and a model, belong to the same posterior."""

from collections.abc import Sequence

import numpy as np

from batpy.core.arrays import Array
from batpy.core.variables import Variable
from batpy.results.run import Run

TOLERANCE, RELATIVE_TOLERANCE = 1e-6, 1e-10  # for a log density
_DECIDING = ("lower", "upper", "periodic", "fixed", "observable")


def variables_differ(first: Sequence[Variable], second: Sequence[Variable]) -> str:
    """The first difference that matters to the draws, in words; "" if there is none. Labels and bins may differ."""
    names = [[variable.name for variable in variables] for variables in (first, second)]
    if names[0] != names[1]:
        return f"the variables are {', '.join(names[0]):.200} in one and {', '.join(names[1]):.200} in the other"
    for one, other in zip(first, second, strict=True):
        for key in _DECIDING:
            if getattr(one, key) != getattr(other, key):
                return f"{one.name!r} has {key} = {getattr(one, key)} in one and {getattr(other, key)} in the other"
    return ""


def densities_differ(first: Array, second: Array, tolerance: float = TOLERANCE) -> str:
    """The like for two arrays `[point, column]` whose last columns are the log likelihood and the log prior."""
    for column, what, cause in ((-1, "log prior", "the priors"), (-2, "log likelihood", "the data or the code")):
        one, other = first[:, column], second[:, column]
        if (wrong := ~np.isclose(one, other, rtol=RELATIVE_TOLERANCE, atol=tolerance)).any():
            at = wrong.argmax()
            return (
                f"at one point the {what} is {one[at]:.12g} in one and {other[at]:.12g} in the other, so {cause} differ"
            )
    return ""


def runs_differ(first: Run, second: Run) -> str:
    """The like for two runs, by their fingerprints. Those of other programs have none, and tell nothing."""
    one, other = first.fingerprint, second.fingerprint
    if one is None or other is None:
        return ""
    if one.shape == other.shape and np.allclose(one[:, :-2], other[:, :-2], rtol=1e-9, atol=0):
        return densities_differ(one, other)
    # The points are drawn from the priors, in a way that another release may change.
    return "the priors differ" if first.version == second.version else ""
