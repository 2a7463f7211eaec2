"""Four invented measurements of one mass. Two share a systematic error, and one is far from the rest."""

import batpy

values = {"A": 172.4, "B": 172.9, "C": 172.1, "D": 176.5}
errors = {"A": 0.5, "B": 0.6, "C": (0.5, 0.9), "D": 0.8}
correlation = [[1, 0.4, 0, 0], [0.4, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]

plain = batpy.combine(values, errors, correlation=correlation, name="mass", seed=1)
print(repr(plain.marginal("mass")), plain.gross_errors, sep="\n")

robust = batpy.combine(values, errors, correlation=correlation, name="mass", robust=True, seed=1)
print(repr(robust.marginal("mass")), f"D is an outlier with probability {robust.outlier_probability['D']:.2f}")
robust.plot_comparison("A", "D").savefig("combination.png")
