"""A peak on a falling background, fitted to Poisson counts."""

import numpy as np

import batpy
from batpy.shapes import exponential, gaussian


def spectrum(x, signal, mass, width, height, slope):
    """Events per GeV."""
    return gaussian(x, signal, mass, width) + exponential(x, height, slope)


rng = np.random.default_rng(1)
events = np.concatenate([rng.normal(55, 3, 150), rng.exponential(50, 2000)])
parameters = {"signal": (0, 500), "mass": (40, 70), "width": (0.5, 10), "height": (1, 100), "slope": (0, 0.1)}

fit = batpy.BCHistogramFitter(spectrum, np.histogram(events, 50, (0, 100)), parameters).fit(seed=1)
print(fit.mode, fit.p_value, fit.posterior.marginal("signal"), sep="\n\n")
fit.plot(x_label="Mass [GeV]").savefig("histogram_fit.png")
