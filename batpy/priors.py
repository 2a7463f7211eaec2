"""One-dimensional priors.

Wherever a prior is expected, a frozen `scipy.stats` distribution works too. `add_parameter` cuts
the prior to the parameter's range and renormalises it there.

| Prior | For |
|---|---|
| `Flat` | no preference inside the range; the default |
| `LogUniform` | a scale of unknown magnitude |
| `SplitNormal` | a measurement with asymmetric errors |
| `Mixture` | a weighted sum of other priors |
| `Histogram`, `Table` | a published distribution, binned or as a curve |
| `Function` | any formula, normalised or not |
"""

from batpy.core.priors import Density, Flat, Function, Histogram, LogUniform, Mixture, Prior, SplitNormal, Table

__all__ = ["Density", "Flat", "Function", "Histogram", "LogUniform", "Mixture", "Prior", "SplitNormal", "Table"]
