"""A straight line through points with errors."""

import numpy as np

import batpy

x, error = np.arange(5.0, 100.0, 10.0), 5.0
y = 11 + x + np.random.default_rng(1).normal(0, error, len(x))

fitter = batpy.BCGraphFitter(
    lambda x, p0, p1: p0 + p1 * x, (x, y, error), {"p0": (-20, 30), "p1": (0.5, 1.5)}, name="line"
)
fit = fitter.fit(seed=1)
print(fit.summary())

low, high = fit.band(150)
print(f"At x = 150 the line lies between {low[0]:.1f} and {high[0]:.1f} (68%).")
fit.plot().savefig("graph_fit.png")
fit.save("graph_fit.root")
