# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Setting up a model
#
# A counter records the decays of a source for one second at a time. We want the source's lifetime.
#
# Try each exercise in a cell of your own before you read its solution.

# %%
import numpy as np

import batpy

times = np.arange(12.0)
counts = np.array([64, 47, 30, 27, 16, 15, 8, 9, 5, 7, 4, 5])

# %% [markdown]
# ## Exercise 1: the model
#
# The counts are Poisson, with the mean `height * exp(-t / lifetime) + background`. Write a subclass of `batpy.BCModel`.
# It needs `add_parameter(name, lower, upper)` for each parameter, and a method `log_likelihood(self, params)`.
# `batpy.logpdf.poisson(count, mean)` gives the log probability of counts.
#
# ### Solution


# %%
class Decay(batpy.BCModel):
    def __init__(self, times, counts):
        super().__init__("decay")
        self.times, self.data = times, counts
        self.add_parameter("height", 0, 200)
        self.add_parameter("lifetime", 0.1, 10, label=r"$\tau$", unit="s")
        self.add_parameter("background", 0, 20)

    def log_likelihood(self, params):
        height, lifetime, background = params  # in the order added
        mean = height * np.exp(-self.times / lifetime) + background
        return np.sum(batpy.logpdf.poisson(self.data, mean))


model = Decay(times, counts)

# %% [markdown]
# ## Exercise 2: the posterior
#
# Sample the posterior. Give the lifetime with its central 68% interval, and draw its correlation with the background.
#
# ### Solution

# %%
posterior = model.sample(seed=1)
lifetime = posterior.marginal("lifetime")
print(lifetime.median, lifetime.central_interval(0.68))
posterior.marginal("lifetime", "background").plot()

# %% [markdown]
# A longer lifetime explains the late counts with less background. The marginal of the lifetime has the background
# integrated out, so its width includes that. `print(posterior.summary())` gives all marginals as text.
#
# ## Exercise 3: fixing a parameter
#
# Suppose that the background is known to be 3. How much narrower does the lifetime get?
#
# ### Solution

# %%
model.fix("background", 3)
known = model.sample(seed=1).marginal("lifetime")
model.release("background")
print(f"{lifetime.std:.2f} s becomes {known.std:.2f} s")
assert known.std < lifetime.std

# %% [markdown]
# ## Exercise 4: functions of the parameters
#
# Find the half-life, and draw the curve with its uncertainty on the data. No formula for errors is needed: a function
# of the draws is a draw of the function.
#
# ### Solution

# %%
print(posterior.with_observable("half-life", lambda params: np.log(2) * params[1], unit="s").marginal("half-life"))


def curve(t, height, lifetime, background):
    return height * np.exp(-t / lifetime) + background


ax = posterior.band(curve, np.linspace(0, 11, 50)).plot(x_label="t [s]", y_label="counts")
ax.plot(times, counts, "ko")
