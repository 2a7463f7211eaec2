"""A W boson decays to an electron and a neutrino. The W mass leaves two solutions for the neutrino."""

import batpy

fit = batpy.BCKinematicFit("W decay")
fit.add_particle("e", [35.0, 0.5, 0.2], [1.0, 0.001, 0.001], coordinates="collider")
fit.add_missing("nu")
fit.add_measurement(["sum_x", "sum_y"], [4.3, -5.0], 5.0, unit="GeV")  # what the recoil demands of the two
fit.conserve_momentum(["sum_x", "sum_y"], axes="xy")
fit.constrain_mass(["e", "nu"], 80.4)

result = fit.sample(seed=1, ess=4000)
print(result.marginal("nu_pz").summary())
print(f"The classical fit finds one solution: {result.gaussian.values['nu_pz']:.1f} GeV")
result.plot_comparison("nu_pz", "nu_E").savefig("kinematic_fit.png")
