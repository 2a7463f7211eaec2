"""Three measurements of a small cross section, as in Fruehwirth and Cencic's talk (Connecting the Dots, 2015).

None of them is Gaussian. A weighted mean would nearly double the result, and reach below zero.
"""

from scipy import stats

import batpy

model = batpy.BCReconciliation("cross section")
model.add_measurement("x1", stats.expon(scale=1.1))
model.add_measurement("x2", stats.gamma(2, scale=0.5))
model.add_measurement("x3", stats.halfnorm(scale=1.2))
model.add_constraint("x1 = x2")
model.add_constraint("x1 = x3")


def describe(title, result):
    x = result.marginal("x1")
    print(f"{title}: {x.mean:.3f} +- {x.std:.3f}, median {x.median:.3f}, 95% upper limit {x.upper_limit(0.95):.2f}")


result = model.sample(seed=1, ess=50_000)
describe("Independent", result)
for name in result.names:
    distance = result.discrepancy(name)
    print(f"    distance from {name}: Kolmogorov-Smirnov {distance.ks:.3f}, Hellinger {distance.hellinger:.3f}")
print(f"Weighted mean: {result.gaussian.values['x1']:.3f} +- {result.gaussian.errors['x1']:.3f}")
result.plot_comparison().savefig("combined_cross_section.png")

for pair in ("x1", "x2"), ("x1", "x3"), ("x2", "x3"):
    model.correlate(*pair, 0.25)
describe("Correlated by 0.25", model.sample(seed=1, ess=50_000))
