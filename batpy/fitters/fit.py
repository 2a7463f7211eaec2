"""The result of a fit."""

import functools
import os
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from batpy.core.table import Table
from batpy.results.mode import Mode
from batpy.results.p_value import PValue
from batpy.results.posterior import Posterior
from batpy.results.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result):
    """The posterior, its mode, and the p-value there, which is None if the parameters leave nothing to test.

    Each kind of fitter returns a subclass that can also draw the fit on its data.
    """

    posterior: Posterior
    mode: Mode
    p_value: PValue | None

    @abstractmethod
    def plot(self, **options: Any) -> Any:
        """Draw the data, the best fit, its band and the residuals, and return the figure."""

    def summary(self) -> str:
        return self.posterior.summary(self.mode, self.p_value)

    def to_table(self) -> Table:
        """The posterior's table."""
        return self.posterior.to_table()

    def report(self, path: str | os.PathLike[str], plot: dict[str, Any] | None = None, **options: Any) -> None:
        """Write the posterior's report and the picture of the fit, with the options `plot`, as a PDF or a page."""
        from batpy.results.report import Section

        sections = [
            Section("Fit", figures=[functools.partial(self.plot, **(plot or {}))]),
            *options.pop("sections", ()),
        ]
        self.posterior.report(path, mode=self.mode, p_value=self.p_value, sections=sections, **options)

    def __repr__(self) -> str:
        tested = "" if self.p_value is None else f", {self.p_value.text}"
        return f"<{type(self).__name__} {self.posterior.name!r}: {', '.join(self.posterior.names)}{tested}>"
