"""Two electron tracks with Gaussian-sum errors come from one point, first anywhere and then in a target foil."""

import numpy as np

import batpy


def track(parameters: list[float]) -> batpy.priors.GaussianMixture:
    """Perigee parameters with a narrow component, and a wide one for an electron that has radiated."""
    errors = np.array([0.03, 0.05, 4e-4, 4e-4, 0.003])
    radiated = np.multiply(parameters, [1, 1, 1, 1, 0.9])
    return batpy.priors.GaussianMixture(
        [parameters, radiated], [np.diag(errors**2), np.diag(16 * errors**2)], [0.7, 0.3]
    )


fit = batpy.BCVertexFit("two electrons", field=2.0)
fit.add_track("e1", track([0.66, 4.05, 0.10, 1.20, 0.25]))
fit.add_track("e2", track([-0.71, 4.49, 0.60, 1.35, -0.20]))
fit.add_mass("mass", ["e1", "e2"])

for title in ("free", "in the foil"):
    result = fit.sample(seed=1)
    print(title, *(repr(result.marginal(name)) for name in ("x", "y", "z", "mass")), sep="\n  ")
    print(f"  e1 has radiated with probability {result.components['e1_qop'][1]:.2f}")
    if title == "free":
        fit.tie_to_plane(point=[0, 0, 5.2], normal=[0, 0, 1])
