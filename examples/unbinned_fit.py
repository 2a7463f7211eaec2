"""A mass peak in 100,000 events, without binning."""

import numpy as np

import batpy
from batpy.shapes import exponential, gaussian


def density(x, signal, mass, width, height, slope):
    """Events per GeV."""
    return gaussian(x, signal, mass, width) + exponential(x, height, slope, origin=3.0)


rng = np.random.default_rng(1)
events = np.concatenate([rng.normal(3.097, 0.04, 4000), 2.5 + rng.exponential(1.5, 96_000)])
parameters = {"signal": (0, 1e4), "mass": (3.0, 3.2), "width": (0.01, 0.1), "height": (1e4, 1e5), "slope": (0, 3)}

fit = batpy.BCUnbinnedFitter(density, events, parameters, range=(2.5, 3.7), extended=True).fit(seed=1)
print(fit.mode, fit.p_value, sep="\n\n")
fit.plot(x_label="Mass [GeV]").savefig("unbinned_fit.png")
