"""A mass constraint on 500 pairs of photons in one call. One event has a broken measurement."""

import numpy as np

import batpy

MASS, COUNT = 0.135, 500
rng = np.random.default_rng(1)
true = rng.uniform(2, 6, (2, COUNT))
angle = np.arccos(1 - MASS**2 / (2 * true[0] * true[1]))
errors = 0.06 * np.sqrt(true)
measured = rng.normal(true, errors)
measured[0, 7] = np.nan

fit = batpy.BCReconciliation("two photons")  # holds one typical event
fit.add_measurement("E1", 4.0, 0.1)
fit.add_measurement("E2", 4.0, 0.1)
fit.add_measurement("angle", 0.034, 2e-4)
fit.add_constraint(f"2*E1*E2*(1 - cos(angle)) = {MASS}^2")

events = {
    "E1": (measured[0], errors[0]),
    "E2": (measured[1], errors[1]),
    "angle": (rng.normal(angle, 2e-4), np.full(COUNT, 2e-4)),
}
fits = fit.fit_events(events, seed=1)
print(fits.summary())
for title, values in (("measured", measured[0]), ("fitted", fits.mean["E1"])):
    print(f"resolution of E1, {title}: {np.std((values - true[0])[fits.ok]):.3f} GeV")
fits.save("events.csv")
