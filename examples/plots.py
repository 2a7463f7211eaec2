"""Every kind of plot, for a peak on a falling background with two systematic uncertainties."""

import numpy as np
import scipy.stats

import batpy
from batpy import plots

MASS = np.arange(100.5, 160)


def expected(mass, signal, peak, background, slope, scale, smearing):
    width = 2.0 * 1.25**smearing
    shape = np.exp(-0.5 * ((mass - peak * (1 + 0.003 * scale)) / width) ** 2) / (2.5066 * width)
    return signal * shape + background * np.exp(-slope * (mass - 100))


class Search(batpy.BCModel):
    def __init__(self, name, counts):
        super().__init__(name)
        self.data = counts
        self.add_parameter("signal", 0, 400, label="$N_s$")
        self.add_parameter("peak", 118, 132, label="$m$", unit="GeV")
        self.add_parameter("background", 0, 200, label="$B$", unit="1/GeV")
        self.add_parameter("slope", 0, 0.1, label=r"$\lambda$", unit="1/GeV")
        self.add_parameter("scale", prior=scipy.stats.norm(), label="energy scale")
        self.add_parameter("smearing", -5, 5, prior=scipy.stats.norm(), label="resolution")

    def log_likelihood(self, params):
        mean = expected(MASS, *params)
        return np.sum(self.data * np.log(mean) - mean)


rng = np.random.default_rng(3)
truth = expected(MASS, 90, 125, 80, 0.03, 0, 0)
posterior = Search("run 1", rng.poisson(truth)).sample(seed=1, ess=30_000)
second = Search("run 2", rng.poisson(truth)).sample(seed=1, ess=30_000)

posterior.marginal("signal").plot().figure.savefig("marginal.png")
posterior.marginal("signal").plot(kind="upper", colours="bat", smooth=False).figure.savefig("upper_limits.png")
posterior.marginal("smearing", "signal").plot(profile="y").figure.savefig("marginal2d.png")
posterior.plot().savefig("marginals.png")
plots.corner(posterior, "signal", "peak", "slope", "scale").savefig("corner.png")
plots.corner([posterior, second], "signal", "peak", "slope").savefig("two_posteriors.png")
plots.overview(posterior).figure.savefig("overview.png")
plots.correlations(posterior).figure.savefig("correlations.png")
plots.knowledge_update(posterior, "signal", "smearing").savefig("knowledge_update.png")
plots.knowledge_update2d(posterior, "peak", "smearing").figure.savefig("knowledge_update2d.png")
posterior.impacts("signal").plot().figure.savefig("impacts.png")
posterior.band(expected, MASS).plot(x_label="$m$ [GeV]", y_label="events / GeV").figure.savefig("band.png")
