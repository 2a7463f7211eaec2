"""Measures of misfit, to build a `statistic` for `BCModel.p_value` from. Each is large for a bad fit.

| Function | For |
|---|---|
| `poisson_deviance`, `pearson` | counts in bins: the likelihood ratio, and chi-square |
| `binomial_deviance` | efficiencies |
| `kolmogorov_smirnov`, `binned_kolmogorov_smirnov` | a shape, from events or from bins |
"""

from batpy.stats.goodness import (
    binned_kolmogorov_smirnov,
    binomial_deviance,
    kolmogorov_smirnov,
    pearson,
    poisson_deviance,
)

__all__ = ["binned_kolmogorov_smirnov", "binomial_deviance", "kolmogorov_smirnov", "pearson", "poisson_deviance"]
