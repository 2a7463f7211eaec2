"""The expected limit of a search, and the calibration of its signal yield, from pseudo-experiments."""

import numpy as np
from scipy import stats

import batpy

edges = np.linspace(0, 10, 21)
signal, background = np.diff(stats.norm(6, 0.5).cdf(edges)), np.diff(stats.expon(scale=4).cdf(edges))
counts = np.random.default_rng(1).poisson(200 * background / background.sum())
fitter = batpy.BCTemplateFitter((counts, edges), {"signal": (signal, edges), "background": (background, edges)})

observed = fitter.fit(seed=1).upper_limit("signal")
absent = batpy.ensemble_test(fitter, 200, {"signal": 0, "background": 200}, seed=1)
print(f"95% upper limit: {observed:.1f} observed, {absent.expected_limits('signal')[0]:.1f} expected")
absent.plot("signal", kinds="limits", observed=observed).savefig("expected_limits.png")

scan = batpy.ensemble_test(fitter, 200, {"signal": [20, 40, 80], "background": 200}, seed=1, method="mode")
print(scan.summary())
scan.plot("signal").savefig("calibration.png")
