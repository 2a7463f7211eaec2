"""The upper limit on a signal, from 5 events where 3.2 +- 0.8 of background were expected."""

import numpy as np
import scipy.stats

import batpy


class Counting(batpy.BCModel):
    def __init__(self, events):
        super().__init__("counting")
        self.data = events
        self.add_parameter("signal", 0, np.inf, unit="events")
        self.add_parameter("background", 0, np.inf, prior=scipy.stats.norm(3.2, 0.8), unit="events")

    def log_likelihood(self, params):
        signal, background = params
        return batpy.logpdf.poisson(self.data, signal + background)


model = Counting(5)
signal = model.sample(seed=1, ess=100_000).marginal("signal")
print(f"95% upper limit: {signal.upper_limit(0.95):.2f} (Monte Carlo error {signal.quantile_error(0.95):.2f})")
signal.plot(kind="upper", levels=[0.9, 0.95]).figure.savefig("poisson_limit.png")

model.fix("background", 3.2)
signal = model.sample(seed=1, ess=100_000).marginal("signal")
print(f"With the background known exactly: {signal.upper_limit(0.95):.2f}")
