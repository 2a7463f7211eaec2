"""Three measurements of one small cross section, after Fruehwirth and Cencic (2015)."""

from scipy import stats

import batpy

measurements = {"x1": stats.expon(scale=1.1), "x2": stats.gamma(2, scale=0.5), "x3": stats.halfnorm(scale=1.2)}

result = batpy.combine(measurements, seed=1)
print(result.summary())
result.plot_comparison("x1", "x2", "x3").savefig("combination.png")

correlated = batpy.combine(measurements, correlation=0.25, seed=1)
for title, each in (("independent", result), ("correlated", correlated)):
    print(f"95% upper limit, {title}: {each.marginal('combined').upper_limit(0.95):.2f}")
