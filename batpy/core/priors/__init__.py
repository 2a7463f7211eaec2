"""One-dimensional priors. `batpy.priors` makes them public."""

from batpy.core.priors.base import Density, Prior
from batpy.core.priors.closed import Flat, LogUniform, SplitNormal
from batpy.core.priors.conversion import as_prior
from batpy.core.priors.mixture import Mixture
from batpy.core.priors.numeric import Function
from batpy.core.priors.tabulated import Histogram, Table

__all__ = [
    "Density",
    "Flat",
    "Function",
    "Histogram",
    "LogUniform",
    "Mixture",
    "Prior",
    "SplitNormal",
    "Table",
    "as_prior",
]
