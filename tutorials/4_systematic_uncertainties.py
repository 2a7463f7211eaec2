# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Systematic uncertainties
#
# A systematic uncertainty is one more parameter, with a prior that says what is known of it. The marginal of the
# parameter of interest then includes it.

# %%
import numpy as np
import scipy.stats

import batpy

# %% [markdown]
# ## Exercise 1: nuisance parameters
#
# A selection keeps 130 events. The background is 40 +- 6, the efficiency 0.45 +0.02 -0.04, and the luminosity 20 +- 0.5
# per pb. Find the cross section. `batpy.priors.SplitNormal(mode, down, up)` takes asymmetric errors.
#
# ### Solution


# %%
class CrossSection(batpy.BCModel):
    def __init__(self, events):
        super().__init__("cross section")
        self.data = events
        self.add_parameter("sigma", 0, 50, unit="pb")
        self.add_parameter("background", 0, np.inf, prior=scipy.stats.norm(40, 6))
        self.add_parameter("efficiency", 0, 1, prior=batpy.priors.SplitNormal(0.45, 0.04, 0.02))
        self.add_parameter("luminosity", 0, np.inf, prior=scipy.stats.norm(20, 0.5))

    def log_likelihood(self, params):
        sigma, background, efficiency, luminosity = params
        return batpy.logpdf.poisson(self.data, sigma * efficiency * luminosity + background)


model = CrossSection(130)
posterior = model.sample(seed=1)
print(posterior.marginal("sigma"))

# %% [markdown]
# ## Exercise 2: the statistical and the systematic part
#
# Fix the nuisance parameters to get the statistical error, which should be sqrt(131) / (0.45 * 20). Then rank the
# systematics with `posterior.impacts`.
#
# ### Solution

# %%
for name, value in {"background": 40, "efficiency": 0.45, "luminosity": 20}.items():
    model.fix(name, value)
statistical, total = model.sample(seed=1).marginal("sigma").std, posterior.marginal("sigma").std
print(f"statistical {statistical:.2f} pb, systematic {np.sqrt(total**2 - statistical**2):.2f} pb")
assert abs(statistical / (np.sqrt(131) / 9) - 1) < 0.04

impacts = posterior.impacts("sigma")
print(impacts)
impacts.plot()

# %% [markdown]
# ## Exercise 3: systematics of a shape
#
# Below are a spectrum, templates of signal and background, and the background with its slope varied up and down. Fit
# them with `batpy.BCTemplateFitter`, and compare the limit on the signal with and without the variation.

# %%
edges = np.linspace(0, 10, 21)


def template(distribution, events):
    return events * np.diff(distribution.cdf(edges)), edges


signal = template(scipy.stats.norm(7, 1), 1)
background, up, down = (template(scipy.stats.expon(scale=scale), 1000) for scale in (3.0, 3.3, 2.7))
data = np.random.default_rng(1).poisson(background[0]), edges

# %% [markdown]
# ### Solution

# %%
fitter = batpy.BCTemplateFitter(data, {"signal": signal, "background": background})
fitter.add_shape_systematic("slope", "background", up, down)

fit = fitter.fit(seed=1)
without = fitter.without(systematics="slope").fit(seed=1)
print(f"limit: {fit.upper_limit('signal'):.0f} events, and {without.upper_limit('signal'):.0f} without the systematic")
print(fit.posterior.impacts("signal"))
fit.plot()

# %% [markdown]
# A flatter background looks like a signal, so the two are anticorrelated. The column `constraint` shows that the data
# know the slope better than its prior did. That is real only if the variation is the one way in which the shape can be
# wrong.
