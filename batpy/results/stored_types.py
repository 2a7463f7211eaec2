"""The types that result files may hold: the name of each in a file, and where its class lives today.

Files name types only by these keys, so a class may move or be renamed if its key stays. A key and the fields of its
class never change their meaning, and a new field needs a default.
"""

STORED_TYPES = {
    "Axis": "core.histogram:Axis",
    "AxisTraits": "core.histogram:Traits",
    "Band": "results.band:Band",
    "ChannelFit": "fitters.templates.result:ChannelFit",
    "Comparison": "results.comparison:Comparison",
    "CurveFit": "fitters.curves.result:CurveFit",
    "DrawSpan": "io.draw_log:Span",
    "Ensemble": "results.ensemble:Ensemble",
    "EventFits": "reconciliation.events.result:EventFits",
    "Evidence": "results.evidence:Evidence",
    "FitView": "fitters.curves.likelihood:View",
    "GaussianApproximation": "reconciliation.judging.gaussian:GaussianApproximation",
    "Graph": "core.graph:Graph",
    "GrossErrors": "reconciliation.judging.gross_errors:GrossErrors",
    "Histogram": "core.histogram:Histogram",
    "Impacts": "results.impacts:Impacts",
    "Kept": "engines.sampling.record:Kept",
    "LocalMode": "results.mode:LocalMode",
    "Marginal": "results.marginal:Marginal",
    "Marginal2D": "results.marginal2d:Marginal2D",
    "Mode": "results.mode:Mode",
    "Named": "core.named:Named",
    "PValue": "results.p_value:PValue",
    "Posterior": "results.posterior:Posterior",
    "PreRun": "engines.sampling.kernel:PreRun",
    "Reconciled": "reconciliation.judging.reconciled:Reconciled",
    "Run": "results.run:Run",
    "Scan": "results.scan:Scan",
    "Shape": "stats.shape:Shape",
    "Steps": "engines.sampling.kernel:Block",
    "Tally": "stats.tally:Tally",
    "TemplateFit": "fitters.templates.result:TemplateFit",
    "Unfinished": "results.unfinished:Unfinished",
    "Variable": "core.variables:Variable",
}
