"""The ratio of two measurements. It is skewed, which the linear formula for errors cannot show."""

import math

import batpy


class Ratio(batpy.BCModel):
    def __init__(self):
        super().__init__("ratio")
        self.add_parameter("x", 0, 10)
        self.add_parameter("y", 0.5, 10)
        self.add_observable("ratio", lambda params: params[0] / params[1], label="$x / y$")

    def log_likelihood(self, params):
        x, y = params
        return batpy.logpdf.normal(4.0, x, 0.4) + batpy.logpdf.normal(2.0, y, 0.4)


posterior = Ratio().sample(seed=1)
ratio = posterior.marginal("ratio")
low, high = ratio.central_interval(0.6827)
print(f"x / y = {ratio.median:.2f} + {high - ratio.median:.2f} - {ratio.median - low:.2f}")
print(f"The linear formula gives 2.00 +- {2.0 * math.hypot(0.4 / 4.0, 0.4 / 2.0):.2f}")
ratio.plot(kind="central").figure.savefig("error_propagation.png")

# An observable can also be added after the run.
print(posterior.with_observable("product", lambda params: params[0] * params[1]).marginal("product"))
