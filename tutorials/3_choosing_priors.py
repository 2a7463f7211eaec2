# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Choosing priors
#
# Where the data say little, the prior matters. Here 2 events were seen, with no background.

# %%
import numpy as np
import scipy.stats

import batpy
from batpy import plots, priors


class Rate(batpy.BCModel):
    def __init__(self, events, prior=None, lower=0):
        super().__init__("rate")
        self.data = events
        self.add_parameter("rate", lower, 500, prior)

    def log_likelihood(self, params):
        return batpy.logpdf.poisson(self.data, params[0])


# %% [markdown]
# ## Exercise 1: three kinds of ignorance
#
# Compare the 95% upper limits under a flat prior, Jeffreys' prior (`priors.JeffreysPoisson`), and one that is flat in
# the logarithm (`priors.LogUniform`). Repeat it for 200 events.
#
# ### Solution
#
# A prior of 1/x cannot be normalised down to 0, and batpy refuses that range. It needs a lower limit.

# %%
choices = {"flat": (None, 0), "Jeffreys": (priors.JeffreysPoisson(), 0), "1/x": (priors.LogUniform(), 0.001)}
for events in 200, 2:
    posteriors = {name: Rate(events, *choice).sample(seed=1) for name, choice in choices.items()}
    print(events, {name: round(each.marginal("rate").upper_limit(0.95), 1) for name, each in posteriors.items()})
plots.overlay(posteriors)

# %% [markdown]
# With 2 events the limits differ by a third, and with 200 by half a percent. Where the prior matters, say which you
# used, and show how the result moves with it.
#
# ## Exercise 2: an earlier measurement
#
# An earlier run of the same length saw 5 events, so its posterior under a flat prior is `scipy.stats.gamma(6)`. Use
# that as the prior, and draw what the new data added. Check against the closed form: 7 events in two runs give
# `gamma(8, scale=1 / 2)`.
#
# ### Solution

# %%
updated = Rate(2, scipy.stats.gamma(6)).sample(seed=1)
plots.knowledge_update(updated)

rate = updated.marginal("rate")
print(rate.mean, "+-", rate.mean_error)
assert abs(rate.mean - scipy.stats.gamma(8, scale=1 / 2).mean()) < 5 * rate.mean_error

# %% [markdown]
# ## Exercise 3: another prior without another run
#
# If the likelihood is slow, `model.reweight(posterior, priors)` tries a prior on the draws that you have. Go from the
# flat prior to `exp(-rate / 5)`, given as a function.
#
# ### Solution

# %%
softened = Rate(2).reweight(posteriors["flat"], {"rate": lambda rate: np.exp(-rate / 5)}, seed=1)
print(softened.marginal("rate").upper_limit(0.95), "from", round(softened.ess["rate"]), "effective draws")

# %% [markdown]
# If the new prior favours a region with few draws, `reweight` refuses, and you must sample again.
#
# ## Exercise 4: what does the prior claim?
#
# Two rates have flat priors from 0 to 10, and theory says that the first is the smaller. Write that as a `log_prior`.
# Is the prior of the first rate still flat? Look with `sample_prior`.
#
# ### Solution


# %%
class TwoRates(batpy.BCModel):
    def __init__(self):
        super().__init__("two rates")
        self.add_parameter("first", 0, 10)
        self.add_parameter("second", 0, 10)

    def log_prior(self, params):
        return 0.0 if params[0] < params[1] else -np.inf


first = TwoRates().sample_prior(seed=1).marginal("first")
first.plot()
assert abs(first.mean - 10 / 3) < 5 * first.mean_error

# %% [markdown]
# It is a triangle with the mean 10/3. Look at a joint prior before you trust it to be uninformative.
