# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Judging convergence
#
# batpy checks every run, and raises `ConvergenceError` if it fails. This tutorial provokes failures with a plain random
# walk, to show what the checks see and what they cannot.

# %%
import numpy as np

import batpy
from batpy import plots


class Ridge(batpy.BCModel):
    """The data fix the difference of two parameters 30 times better than their sum."""

    def __init__(self):
        super().__init__("ridge")
        self.add_parameter("a", -10, 10)
        self.add_parameter("b", -10, 10)

    def log_likelihood(self, params):
        a, b = params
        return -0.5 * ((a + b) / 3) ** 2 - 0.5 * ((a - b) / 0.1) ** 2


# %% [markdown]
# ## Exercise 1: a walk that does not converge
#
# Sample with `proposal="breit-wigner"`, which moves one parameter at a time. Catch the error, and draw the traces of
# the draws in its `.posterior`.
#
# ### Solution

# %%
try:
    stuck = Ridge().sample(seed=1, proposal="breit-wigner")
except batpy.ConvergenceError as error:
    print(error)
    stuck = error.posterior
assert not stuck.converged
plots.traces(stuck)

# %% [markdown]
# Each chain stays in its own stretch of the ridge. R compares the spread within the chains with that of all draws, and
# is near 1 only if they agree.
#
# ## Exercise 2: effective draws
#
# Draws in a row are alike, so they are worth fewer independent ones: the effective sample size (ESS). How many
# likelihood calls does an effective draw cost with `"multivariate"` steps, which follow the ridge, and with the
# default?
#
# ### Solution

# %%
for proposal in "auto", "multivariate":
    posterior = Ridge().sample(seed=1, proposal=proposal, ess=5000)
    calls = posterior.likelihood_calls / posterior.ess["a"]
    print(f"{proposal}: R = {posterior.r_value['a']:.4f}, {calls:.1f} calls for an effective draw")
plots.autocorrelation(posterior)

# %% [markdown]
# ## Exercise 3: is the Monte Carlo error honest?
#
# The true mean of `a` is 0. Run ten seeds, and compare the scatter of their means with `mean_error`.
#
# ### Solution

# %%
marginals = [Ridge().sample(seed=seed, ess=2000).marginal("a") for seed in range(10)]
pulls = np.array([each.mean / each.mean_error for each in marginals])
print(pulls.round(1))
assert np.abs(pulls).max() < 5

# %% [markdown]
# ## Exercise 4: converged, and wrong
#
# The model below has two equal peaks. Start Gaussian steps at `x = 10`, and look at R and at the share of the draws
# above zero. Then try the default sampler.


# %%
class TwoPeaks(batpy.BCModel):
    def __init__(self):
        super().__init__("two peaks")
        self.add_parameter("x", -20, 20)

    def log_likelihood(self, params):
        return -0.5 * ((abs(params[0]) - 10) / 0.1) ** 2


# %% [markdown]
# ### Solution

# %%
walked = TwoPeaks().sample(seed=1, proposal="gaussian", start={"x": 10.0}, ess=2000)
explored = TwoPeaks().sample(seed=1)
for posterior in walked, explored:
    print(f"R = {posterior.r_value['x']:.3f}, share above zero {np.mean(posterior['x'] > 0):.2f}")
assert abs(np.mean(explored["x"] > 0) - 0.5) < 0.03

# %% [markdown]
# The walk passes every check with half of the posterior missing: chains that all miss a peak agree with each other. The
# default sampler searches the whole range first. No search is sure to find a needle, though, so pass as `start=` any
# place where you suspect one. The default sampler then searches there as well.
