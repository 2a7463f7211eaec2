"""The turn-on of a trigger, from all events and those that fired it."""

import numpy as np

import batpy
from batpy.shapes import turn_on

rng = np.random.default_rng(1)
momentum = rng.exponential(30, 2000)
fired = rng.random(2000) < turn_on(momentum, 0.95, 30, 6)
edges = [0, 10, 15, 20, 24, 28, 32, 36, 40, 45, 50, 60, 80, 120]

data = np.histogram(momentum, edges), np.histogram(momentum[fired], edges)
fitter = batpy.BCEfficiencyFitter(turn_on, data, {"plateau": (0, 1), "threshold": (10, 60), "width": (1, 20)})
fitter.add_observable("fully efficient from", lambda p: p[1] + 2.326 * p[2], unit="GeV")  # 99% of the plateau
fit = fitter.fit(seed=1)
print(fit.mode, fit.p_value, fit.posterior.marginal("fully efficient from"), sep="\n\n")
fit.plot(x_label="$p_T$ [GeV]").savefig("efficiency_fit.png")
