"""All plots, on matplotlib. Each takes `ax=`, returns its axes or its figure, and changes no global style.

| Plot | Shows |
|---|---|
| `marginal`, `marginals` | one variable, or each, with its bands, mode, mean and median |
| `marginal2d` | the smallest regions of a pair, and its profile |
| `corner` | all variables and all pairs, of one posterior or of several |
| `overlay`, `overlay2d` | several posteriors over each other |
| `overview`, `correlations` | all variables at a glance, and their correlation matrix |
| `knowledge_update`, `knowledge_update2d` | the prior against the posterior |
| `ranking` | `posterior.impacts(name)` |
| `band` | `posterior.band(function, x)` |
| `traces`, `ranks`, `autocorrelation`, `pre_run` | whether the chains can be trusted |

`Section` adds your own text, tables and figures to `posterior.report(path, sections=[...])`.
"""

from batpy.results.plots.bands import band
from batpy.results.plots.corners import corner
from batpy.results.plots.diagnostics import autocorrelation, pre_run, ranks, traces
from batpy.results.plots.marginals import marginal, marginals, overlay
from batpy.results.plots.overviews import correlations, overview
from batpy.results.plots.pairs import marginal2d, overlay2d
from batpy.results.plots.rankings import ranking
from batpy.results.plots.updates import knowledge_update, knowledge_update2d
from batpy.results.report import Section

__all__ = [
    "Section", "autocorrelation", "band", "corner", "correlations", "knowledge_update", "knowledge_update2d",
    "marginal", "marginal2d", "marginals", "overlay", "overlay2d", "overview", "pre_run", "ranking", "ranks", "traces",
]  # fmt: skip
