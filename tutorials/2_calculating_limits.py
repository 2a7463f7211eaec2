# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Calculating limits
#
# A search sees 4 events where 3 of background are expected. How large can a signal be?

# %%
import numpy as np
import scipy.stats

import batpy

# %% [markdown]
# ## Exercise 1: the limit
#
# Write the model with a flat prior on a signal of at least 0, and the background fixed. The 95% upper limit is the
# value below which 95% of the posterior lies. Check it on the case that everyone knows: no events give -ln(0.05) =
# 2.996.
#
# ### Solution


# %%
class Counting(batpy.BCModel):
    def __init__(self, events):
        super().__init__("counting")
        self.data = events
        self.add_parameter("signal", 0, np.inf, unit="events")
        self.add_parameter("background", 0, np.inf, unit="events")
        self.fix("background", 3)

    def log_likelihood(self, params):
        signal, background = params
        return batpy.logpdf.poisson(self.data, signal + background)

    def simulate(self, params, rng):  # for exercise 4
        return rng.poisson(params[0] + params[1])


signal = Counting(4).sample(seed=1).marginal("signal")
print("4 events:", signal.upper_limit(0.95))
signal.plot(kind="upper", levels=[0.9, 0.95])

nothing = Counting(0).sample(seed=1).marginal("signal")
print("no events:", nothing.upper_limit(0.95))
assert abs(nothing.upper_limit(0.95) + np.log(0.05)) < 5 * nothing.quantile_error(0.95)

# %% [markdown]
# ## Exercise 2: how many digits?
#
# A limit from draws has a Monte Carlo error. Find it, and make it smaller than 0.02 events.
#
# ### Solution
#
# The error falls with the root of the effective sample size, which is 10,000 by default.

# %%
print(signal.quantile_error(0.95))
precise = Counting(4).sample(seed=1, ess=200_000).marginal("signal")
print(f"{precise.upper_limit(0.95):.3f} +- {precise.quantile_error(0.95):.3f}")

exact = scipy.stats.gamma(5).isf(0.05 * scipy.stats.gamma(5).sf(3)) - 3
print(f"exactly {exact:.3f}")
assert abs(precise.upper_limit(0.95) - exact) < 5 * precise.quantile_error(0.95) < 0.1

# %% [markdown]
# ## Exercise 3: an uncertain background
#
# The background is 3 +- 1. Give it that prior. Which way does the limit move?
#
# ### Solution

# %%
model = Counting(4)
model.release("background")
model.set_prior("background", scipy.stats.norm(3, 1))  # cut at 0, where the range ends
observed = model.sample(seed=1, ess=100_000).marginal("signal").upper_limit(0.95)
print(observed)

# %% [markdown]
# It rises a little, as the background may be smaller than was thought.
#
# ## Exercise 4: the expected limit
#
# Which limit would this experiment typically set if there were no signal? Use `batpy.ensemble_test`, which simulates
# data with the model's `simulate` and analyses each set.
#
# ### Solution

# %%
toys = batpy.ensemble_test(model, 60, {"signal": 0}, seed=1)
print("median:", toys.expected_limits("signal")[0])
toys.plot("signal", kinds="limits", observed=observed)

# %% [markdown]
# The background of each toy is drawn from its prior. Use a thousand toys or more for a band that you publish.
