"""Mapping x^4 sin^2 x with a random walk, and the effect of a lag, as in Kollar's talk on BAT (2010).

Each run keeps the same number of draws. With a larger lag they are more nearly independent, so the chi-square of their
histogram falls to 1 a bin. The walk takes `lag` times as many steps for that.
"""

import numpy as np
from matplotlib import pyplot

import batpy


def function(x):
    return x**4 * np.sin(x) ** 2


class Mapping(batpy.BCModel):
    def __init__(self):
        super().__init__("mapping")
        self.add_parameter("x", 0, 20)

    def log_likelihood(self, params):
        return np.log(function(params[0]))


edges, x = np.linspace(0, 20, 101), np.linspace(0.001, 19.999, 10_000)
shares = np.histogram(x, edges, weights=function(x))[0] / function(x).sum()

lags, misfits = [1, 2, 5, 10, 20, 50], []
for lag in lags:
    posterior = Mapping().sample(seed=1, proposal="breit-wigner", iterations=4000 * lag, lag=lag)
    counts, expected = np.histogram(posterior["x"], edges)[0], shares * posterior["x"].size
    misfits.append(np.mean(((counts - expected) ** 2 / expected)[expected > 5]))
    print(f"lag {lag:2}: {counts.sum():,} draws, {posterior.ess['x']:6,.0f} effective, chi2 a bin {misfits[-1]:.2f}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.stairs(counts, edges, fill=True, alpha=0.5, label=f"draws with lag {lag}")
left.plot(x, function(x) * counts.sum() / (function(x).mean() * len(counts)), color="black", label=r"$x^4 \sin^2 x$")
left.set(xlabel="x", ylabel="draws a bin")
left.legend()
right.semilogx(lags, misfits, "o-")
right.axhline(1, color="grey", linestyle=":")
right.set(xlabel="lag", ylabel=r"$\chi^2$ a bin", ylim=0)
figure.savefig("lag.png")
