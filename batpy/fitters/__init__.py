"""Ready-made models for the usual fits.

| Data | Fitter | Likelihood |
|---|---|---|
| points with errors | `BCGraphFitter` | Gaussian |
| counts in bins | `BCHistogramFitter` | Poisson |
| passed out of total, in bins | `BCEfficiencyFitter` | binomial |
| a list of events | `BCUnbinnedFitter` | the density of each event |
| counts in bins, and histograms of what they are made of | `BCTemplateFitter` | Poisson |
"""
