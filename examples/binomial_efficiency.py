"""An efficiency from 19 of 20 events, where sqrt(e (1 - e) / n) would reach past 1 at two sigma."""

import scipy.stats

import batpy


class Efficiency(batpy.BCModel):
    def __init__(self, passed, total, prior=None):
        super().__init__("efficiency")
        self.passed, self.total = passed, total
        self.add_parameter("efficiency", 0, 1, prior, label=r"$\epsilon$")

    def log_likelihood(self, params):
        return batpy.logpdf.binomial(self.passed, self.total, params[0])


for title, prior, alpha in ("Flat prior", None, 1.0), ("Jeffreys' prior", batpy.priors.JeffreysBinomial(), 0.5):
    efficiency = Efficiency(19, 20, prior).sample(seed=1).marginal("efficiency")
    exact = scipy.stats.beta(19 + alpha, 1 + alpha)
    ((low, high),) = efficiency.smallest_intervals(0.68)
    print(f"{title}: the smallest 68% interval is [{low:.3f}, {high:.3f}]")
    print(
        f"    mean {efficiency.mean:.4f} +- {efficiency.mean_error:.4f} from the draws, and exactly {exact.mean():.4f}"
    )
efficiency.plot().figure.savefig("binomial_efficiency.png")
