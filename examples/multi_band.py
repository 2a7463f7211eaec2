"""A peak plus a straight line, fitted to a peak on a parabola: two solutions, so the smallest band splits."""

import numpy as np
from matplotlib import pyplot

import batpy

x = np.linspace(0.5, 19.5, 40)
y = 0.5 * x + 0.03 * x**2 + 5.5 * np.exp(-0.5 * ((x - 5) / 0.6) ** 2) + np.random.default_rng(5).normal(0, 2, 40)


def curve(x, offset, slope, area, mean, width):
    return offset + slope * x + area / (2.5066 * width) * np.exp(-0.5 * ((x - mean) / width) ** 2)


class PeakOnLine(batpy.BCModel):
    def __init__(self):
        super().__init__("peak on a line")
        ranges = {"offset": (0, 10), "slope": (0, 2), "area": (0, 200), "mean": (2, 18), "width": (0.4, 4)}
        for name, (lower, upper) in ranges.items():
            self.add_parameter(name, lower, upper)

    def log_likelihood(self, params):
        return -0.5 * np.sum(((y - curve(x, *params)) / 2) ** 2)


posterior = PeakOnLine().sample(seed=1)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.errorbar(x, y, 2, fmt=".", color="black", elinewidth=0.5, label="data")
posterior.band(curve, np.linspace(0, 20, 161), kind="smallest", levels=[0.6827, 0.9545]).plot(ax=left)
posterior.marginal("mean").plot(ax=right, levels=[0.6827, 0.9545], markers=["mode"])
figure.savefig("multi_band.png")
