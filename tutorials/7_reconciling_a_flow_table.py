# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Reconciling a flow table
#
# Scrap is collected, sorted and smelted. The figures come from several sources and do not add up. Reconciliation finds
# the flows that keep every balance, and weighs each figure by its uncertainty.

# %%
import numpy as np
import pandas

import batpy

columns = ["name", "from", "to", "value", "uncertainty", "min", "mode", "max"]
table = pandas.DataFrame(
    [
        ["collected", "households", "sorting", 104, 4, None, None, None],
        ["rejects", "sorting", "landfill", None, None, 10, 15, 35],
        ["sorted", "sorting", "smelter", 80, 3, None, None, None],
        ["metal", "smelter", "market", 70, 2, None, None, None],
        ["slag", "smelter", "slag store", None, None, None, None, None],
        ["dumped", "slag store", "landfill", 8, 1, None, None, None],
        ["sold", "slag store", "roads", 4, 1, None, None, None],
    ],
    columns=columns,
)
print(table)

# %% [markdown]
# ## Exercise 1: the balance
#
# The uncertainties are standard deviations in tonnes. The rejects are an estimate, with a triangular density, and the
# slag was not measured. Reconcile the table with `batpy.BCMaterialFlow`, which also takes the name of a CSV or Excel
# file, and draw the flows.
#
# ### Solution

# %%
flows = batpy.BCMaterialFlow(table, uncertainty="sd")
result = flows.reconcile(seed=1)
print(result)
result.plot()

draws = result.posterior
assert np.allclose(draws["collected"], draws["rejects"] + draws["metal"] + draws["dumped"] + draws["sold"])

# %% [markdown]
# Every process with both inflows and outflows is balanced, in every draw. The slag now has a value, and the
# measurements that others check have become more precise.
#
# ## Exercise 2: a recovery rate
#
# Which share of the collected scrap becomes metal? How probable is it that a target of 70% is met?
#
# ### Solution

# %%
flows.add_derived("recovery", "metal / collected")
recovery = flows.sample(seed=1).marginal("recovery")
print(f"{recovery.mean:.3f} +- {recovery.std:.3f}, and above 70% with the probability {1 - recovery.cdf(0.7):.2f}")

# %% [markdown]
# ## Exercise 3: a gross error
#
# Change the sorted scrap from 80 to 60, as a typing error might. Can `gross_errors` tell which figure is wrong?
#
# ### Solution

# %%
mistyped = table.copy()
mistyped.loc[mistyped["name"] == "sorted", "value"] = 60
faulty = batpy.BCMaterialFlow(mistyped, uncertainty="sd")
tests = faulty.gross_errors(seed=1)
print(tests)
assert "sorted" in tests.suspects[0]

# %% [markdown]
# It can, because this flow breaks two balances. An error in a flow that enters only one could not be told from an error
# in the others of that balance.
#
# ## Exercise 4: a robust fit
#
# Reconcile the faulty table as it is, and again after `allow_outliers()`. Compare the metal with that of exercise 1.
#
# ### Solution

# %%
plain = faulty.sample(seed=1)
robust = faulty.allow_outliers().sample(seed=1)
for title, posterior in {"correct table": draws, "faulty table": plain, "faulty table, robust": robust}.items():
    print(f"{title}: {posterior.marginal('metal').mean:.1f} +- {posterior.marginal('metal').std:.1f} t")
print("The probability that the sorted scrap is an outlier:", round(robust.outlier_probability["sorted"], 2))
assert robust.outlier_probability["sorted"] > 0.8

# %% [markdown]
# The plain fit spreads the error over all flows and still claims small uncertainties. The robust fit sets the figure
# aside. Go back to its source all the same.
