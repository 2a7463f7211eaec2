"""The diagnostics of a random walk on a correlated Gaussian, and its report."""

import batpy
from batpy import plots


class Ridge(batpy.BCModel):
    def __init__(self):
        super().__init__("ridge")
        self.add_parameter("a", -100, 100)
        self.add_parameter("b", -100, 100)

    def log_likelihood(self, params):
        a, b = params
        return -0.5 * (a**2 + (b - 2 * a) ** 2)


posterior = Ridge().sample(seed=1, proposal="breit-wigner", iterations=10_000, keep_pre_run=True)

plots.traces(posterior).savefig("traces.png")
plots.ranks(posterior).savefig("ranks.png")
plots.autocorrelation(posterior).figure.savefig("autocorrelation.png")
plots.pre_run(posterior).savefig("pre_run.png")
posterior.report("ridge.html")
