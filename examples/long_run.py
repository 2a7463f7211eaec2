"""A run that outlives an interruption, is joined with another, and gets a new observable afterwards."""

import contextlib

import numpy as np

import batpy


class Decay(batpy.BCModel):
    def __init__(self, times):
        super().__init__("decay")
        self.times = times
        self.add_parameter("tau", 0.1, 20, unit="s", label=r"$\tau$")

    def log_likelihood(self, params):
        return np.sum(-np.log(params[0]) - self.times / params[0])


def press_ctrl_c(draws):
    if draws.first > 5000:
        raise KeyboardInterrupt


model = Decay(np.random.default_rng(0).exponential(2.2, 40))

with contextlib.suppress(KeyboardInterrupt):
    model.sample(seed=1, iterations=20_000, checkpoint="decay_1.h5", callback=press_ctrl_c)
print("On disk:", repr(batpy.load("decay_1.h5")))

for seed in (1, 2):  # the first goes on from its checkpoint
    model.sample(seed=seed, iterations=20_000, checkpoint=f"decay_{seed}.h5")

posterior = batpy.merge(["decay_1.h5", "decay_2.h5"])
posterior = posterior.with_observable("half life", lambda params: np.log(2) * params[0], unit="s")
posterior.save("decay.root")
print(posterior.format_table())
