# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Comparing models
#
# Do these points need a curved line? The evidence Z of a model is the mean of its likelihood over its prior, and the
# ratio of two evidences, the Bayes factor, is what the data say about the two models.

# %%
import numpy as np

import batpy

x = np.linspace(0, 10, 15)
y = np.array([0.9, 1.7, 1.4, 2.5, 2.6, 3.5, 3.4, 4.6, 5.0, 5.4, 6.6, 6.8, 8.0, 8.5, 9.6])
data = x, y, 0.3

# %% [markdown]
# ## Exercise 1: the Bayes factor
#
# Make a `batpy.BCGraphFitter` for a line and one for a parabola, with flat priors: the offset in [-5, 5], the slope in
# [-2, 2] and the curvature in [-0.1, 0.1]. Weigh them with `batpy.compare`.
#
# ### Solution

# %%
ranges = {"a": (-5, 5), "b": (-2, 2)}
line = batpy.BCGraphFitter(lambda x, a, b: a + b * x, data, ranges, name="line")


def parabola(reach):
    return batpy.BCGraphFitter("a + b * x + c * x**2", data, ranges | {"c": (-reach, reach)}, name="parabola")


comparison = batpy.compare([line, parabola(0.1)], seed=1)
print(comparison)

# %% [markdown]
# ## Exercise 2: the price of a wide prior
#
# Make the range of the curvature 10, 100 and 1,000 times as wide. What happens to its posterior, and what to the Bayes
# factor?
#
# ### Solution

# %%
narrow = comparison.bayes_factor("parabola", "line")
for reach in 1, 10, 100:
    factor = batpy.compare([line, parabola(reach)], seed=1).bayes_factor("parabola", "line")
    curvature = parabola(reach).sample(seed=1, ess=2000).marginal("c")
    print(f"|c| < {reach}: c = {curvature.mean:.4f} +- {curvature.std:.4f}, Bayes factor {factor.value:.3g}")
    assert abs(narrow.log_value - factor.log_value - np.log(reach / 0.1)) < 0.1

# %% [markdown]
# The posterior stays, but the Bayes factor falls in proportion: a model pays for the values that it allowed and the
# data excluded. So the range of a parameter that only one model has must be a real statement, made before you look at
# the data.
#
# ## Exercise 3: does the better model fit?
#
# A comparison only ranks the models that it is given. Find each model's p-value, and look at the residuals.
#
# ### Solution

# %%
for model in line, parabola(0.1):
    fit = model.fit(seed=1)
    print(f"{model.name}: p = {fit.p_value.value:.2g}")
    fit.plot()

# %% [markdown]
# A p-value is the probability of a fit this bad or worse, if the model is true. It is not the probability of the model.
#
# ## Exercise 4: prior probabilities
#
# You held the line 100 times as probable as the parabola. What do you believe now? Reuse the evidences.
#
# ### Solution

# %%
sceptic = batpy.compare(comparison.evidences, prior={"line": 100, "parabola": 1})
print(sceptic.probability["parabola"])
assert np.isclose(sceptic.probability["parabola"], narrow.value / (narrow.value + 100))
