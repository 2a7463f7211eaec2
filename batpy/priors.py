"""One-dimensional priors.

Wherever a prior is expected, a frozen `scipy.stats` distribution works too. `add_parameter` cuts
the prior to the parameter's range and renormalises it there.

| Prior | For |
|---|---|
| `Flat` | no preference inside the range; the default |
| `LogUniform` | a scale of unknown magnitude |
| `SplitNormal` | a measurement with asymmetric errors |
| `Triangular`, `Trapezoidal` | an expert's least, likeliest and greatest value |
| `JeffreysPoisson`, `JeffreysBinomial` | a rate or an efficiency, without prior knowledge |
| `ReferenceCounting` | a signal over an uncertain background, without prior knowledge |
| `Mixture` | a weighted sum of other priors |
| `Histogram`, `Table` | a published distribution, binned or as a curve |
| `Function` | any formula, normalised or not |

`GaussianMixture` describes several measurements at once, for `BCReconciliation`.
"""

from batpy.core.priors import Density, Flat, Function, Histogram, LogUniform, Mixture, Prior, SplitNormal, Table
from batpy.core.priors.corners import Trapezoidal, Triangular
from batpy.core.priors.counting import JeffreysBinomial, JeffreysPoisson, ReferenceCounting
from batpy.core.priors.gaussian_mixture import GaussianMixture

__all__ = [
    "Density",
    "Flat",
    "Function",
    "GaussianMixture",
    "Histogram",
    "JeffreysBinomial",
    "JeffreysPoisson",
    "LogUniform",
    "Mixture",
    "Prior",
    "ReferenceCounting",
    "SplitNormal",
    "Table",
    "Trapezoidal",
    "Triangular",
]
