"""One data set and four models, as in Kollar's talk on BAT (School of Statistics, 2010).

The data are a narrow peak on a parabola. A model's peak can sit on the two high points, or be broad and bend the
background, so the fit has two solutions and its smallest band splits.
"""

import numpy as np
from matplotlib import pyplot

import batpy
from batpy.shapes import gaussian

x, error = np.linspace(0.5, 19.5, 20), 2.0
y = 0.5 * x + 0.02 * x**2 + gaussian(x, 15, 5, 0.5) + np.random.RandomState(3).normal(0, error, len(x))

ranges = {"p0": (0, 10), "p1": (0, 2), "p2": (0, 0.5), "area": (0, 200), "mean": (2, 18), "sigma": (0.2, 4)}
models = {
    "parabola": ("pol2", "p0 p1 p2"),
    "peak + constant": ("gaussian + pol0", "p0 area mean sigma"),
    "peak + line": ("gaussian + pol1", "p0 p1 area mean sigma"),
    "peak + parabola": ("gaussian + pol2", "p0 p1 p2 area mean sigma"),
}
fitters = [
    batpy.BCGraphFitter(formula, (x, y, error), {key: ranges[key] for key in keys.split()}, name=name)
    for name, (formula, keys) in models.items()
]
print(batpy.compare(fitters, seed=1))

figure, axes = pyplot.subplots(2, 2, figsize=(12, 8), layout="constrained")
for fitter, ax in zip(fitters, axes.flat, strict=True):
    fit = fitter.fit(seed=1, ess=3000)
    ax.set_title(f"{fitter.name}: p = {fit.p_value.value:.2g}")
    fit.plot(ax=ax, kind="smallest", levels=(0.68, 0.95))
figure.savefig("four_models.png")
