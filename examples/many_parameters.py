"""Combine 60 measurements that scatter more than their errors allow: a hierarchical model with 62 parameters."""

import numpy as np

import batpy


class Combination(batpy.BCModel):
    """Each experiment measures its own value, and those values scatter about the true one."""

    def __init__(self, measured, errors):
        super().__init__("combination")
        self.measured, self.errors = measured, errors
        self.add_parameter("truth", 0, 20)
        self.add_parameter("scatter", 0, 5)
        for index in range(len(measured)):
            self.add_parameter(f"value{index}", -10, 30)

    def log_likelihood(self, params):
        truth, scatter, values = params[0], params[1], params[2:]
        measurements = batpy.logpdf.normal(self.measured, values, self.errors)
        return np.sum(measurements + batpy.logpdf.normal(values, truth, scatter))


rng = np.random.default_rng(1)
errors = rng.uniform(0.5, 1.5, 60)
model = Combination(rng.normal(10.0, np.hypot(0.8, errors)), errors)
posterior = model.sample(seed=1, ess=500)
print(posterior.run.method)
print(posterior.marginal("truth"))
print(posterior.marginal("scatter"))
