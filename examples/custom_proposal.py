"""Your own proposal for a random walk: steps by a factor, for a rate whose posterior spans three decades."""

import numpy as np

import batpy


class Rate(batpy.BCModel):
    def __init__(self):
        super().__init__("rate")
        self.add_parameter("rate", 0.001, 100, prior=batpy.priors.LogUniform())

    def log_likelihood(self, params):
        return batpy.logpdf.poisson(0, params[0])


def scale(rng, rate):
    return rate * np.exp(3 * rng.normal())


def log_density(proposed, current):
    """A step up and the step back are not equally likely, so the sampler needs their density."""
    return batpy.logpdf.log_normal(proposed, np.log(current), 3)


proposals = {"own": {"rate": batpy.Proposal(scale, log_density)}, "BAT's": "breit-wigner", "default": "auto"}
for title, proposal in proposals.items():
    posterior = Rate().sample(seed=1, proposal=proposal, ess=2000)
    rate, calls = posterior.marginal("rate"), posterior.likelihood_calls
    print(f"{title:8} median {rate.median:.4f} +- {rate.quantile_error(0.5):.4f} after {calls:,} likelihood calls")
