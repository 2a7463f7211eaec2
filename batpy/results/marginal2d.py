"""The joint posterior of two variables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.core.formatting import with_error
from batpy.core.histogram import Histogram
from batpy.core.table import Table
from batpy.core.variables import Variable
from batpy.results.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Marginal2D(Result):
    """Two variables' posterior, from `draws[2, draw]` that are worth `ess` independent ones."""

    variables: tuple[Variable, Variable]
    mean: Array
    covariance: Array
    histogram: Histogram
    draws: Array
    ess: float

    @property
    def std(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    @property
    def correlation(self) -> float:
        return float(self.covariance[0, 1] / self.std[0] / self.std[1]) if self.std.all() else np.nan

    def plot(self, **options: Any) -> Any:
        """Draw the marginal with its smallest regions, and return the axes."""
        from batpy.results.plots import plot_marginal2d

        return plot_marginal2d(self, **options)

    def summary(self) -> str:
        each = zip(self.variables, self.mean, self.std, strict=True)
        lines = [f"{variable.name} = {with_error(mean, std)}" for variable, mean, std in each]
        return "\n".join([*lines, f"correlation {self.correlation:.3f}"])

    def to_table(self) -> Table:
        return Table({"name": [variable.name for variable in self.variables], "mean": self.mean, "std": self.std})

    def __repr__(self) -> str:
        first, second = (variable.name for variable in self.variables)
        return f"<Marginal2D {first!r}, {second!r}: correlation {self.correlation:.3f}>"
