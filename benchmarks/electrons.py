"""Simulated J/psi -> e+ e- decays, measured with Gaussian-sum errors, in mm, GeV and tesla.

Each track's density is a mixture of three Gaussians for little, some and much bremsstrahlung. It is placed so that
the true parameters are a draw from it, as they are for a filter that models the energy loss correctly.
"""

from dataclasses import dataclass

import numpy as np

import batpy

MASS, FIELD = 3.0969, 2.0
WEIGHTS = np.array([0.6, 0.3, 0.1])
_ERRORS = np.array([0.03, 0.05, 4e-4, 4e-4, 0.012])  # d0, z0, phi, theta and relative q/p, of the first component
_WIDENINGS = np.array([[1, 1, 1, 1, 1], [2.5, 1.3, 2.5, 1.3, 3.5], [6, 2, 6, 2, 8]])
_SHIFTS = np.array([[0, 0, 0, 0, 0], [1, 0, -1, 0, -5], [4, 0, -4, 0, -16]])  # in the first one's errors
_CORRELATION = np.eye(5)
_CORRELATION[[0, 2, 1, 3, 2, 4], [2, 0, 3, 1, 4, 2]] = -0.7, -0.7, 0.6, 0.6, 0.3, 0.3


@dataclass(frozen=True)
class Decays:
    """True vertices `[event, 3]` and perigee parameters `[track, event, 5]`, and the tracks' mixtures."""

    vertices: np.ndarray
    tracks: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def events(self, parameters: list[int]) -> dict[str, tuple[np.ndarray, ...]]:
        """The mixtures in some of the parameters, as `fit_events` takes them."""
        weights = np.tile(WEIGHTS, (len(self.vertices), 1))
        parts = zip(self.means[..., parameters], self.covariances[..., parameters, :][..., parameters], strict=True)
        return {f"e{number}": (*part, weights) for number, part in enumerate(parts, 1)}


def perigee(vertices: np.ndarray, momenta: np.ndarray, charge: float) -> np.ndarray:
    """The parameters of helices through `vertices`, from the centres of their circles."""
    transverse, direction = np.hypot(*momenta.T[:2]), np.arctan2(momenta[:, 1], momenta[:, 0])
    radius = -charge * transverse / (0.299792458e-3 * FIELD)  # positive for a turn to the left
    centre = vertices[:, 0] + 1j * vertices[:, 1] + 1j * radius * np.exp(1j * direction)
    phi = np.angle(centre / (1j * radius))
    arc = radius * np.angle(np.exp(1j * (direction - phi)))
    d0, z0 = np.sign(radius) * np.abs(centre) - radius, vertices[:, 2] - arc * momenta[:, 2] / transverse
    return np.column_stack(
        [d0, z0, phi, np.arctan2(transverse, momenta[:, 2]), charge / np.linalg.norm(momenta, axis=1)]
    )


def simulate(count: int, seed: int, displaced: float = 2.0, pairs: int = 1) -> Decays:
    """Decays at vertices that scatter by `displaced`. With several `pairs`, those share each vertex."""
    rng = np.random.default_rng(seed)
    vertices = displaced * rng.standard_normal((count, 3))
    tracks = np.array(
        [perigee(vertices, p, q) for _ in range(pairs) for p, q in zip(_decay(count, rng), (1, -1), strict=True)]
    )
    errors = np.broadcast_to(_ERRORS, tracks.shape).copy()
    errors[..., 4] *= np.abs(tracks[..., 4])
    widths, shifts = errors[:, :, None] * _WIDENINGS, errors[:, :, None] * _SHIFTS * np.sign(tracks[..., 4:, None])
    chosen = rng.choice(3, (*tracks.shape[:2], 1, 1), p=WEIGHTS)
    noise = rng.standard_normal((*chosen.shape[:3], 5)) @ np.linalg.cholesky(_CORRELATION).T
    offsets = np.take_along_axis(shifts + widths * noise, chosen, axis=2)
    covariances = _CORRELATION * widths[..., None] * widths[..., None, :]
    return Decays(vertices, tracks, tracks[:, :, None] - offsets + shifts, covariances)


def _decay(count: int, rng: np.random.Generator) -> np.ndarray:
    """The momenta `[2, event, 3]` of isotropic decays in which both electrons are well inside the detector."""
    azimuth, transverse = rng.uniform(-np.pi, np.pi, 8 * count + 50), rng.uniform(4, 12, 8 * count + 50)
    boost = (
        transverse[:, None]
        / MASS
        * np.column_stack([np.cos(azimuth), np.sin(azimuth), rng.uniform(-1, 1, len(azimuth))])
    )
    rest = rng.standard_normal(boost.shape)
    rest *= 0.5 * MASS / np.linalg.norm(rest, axis=1, keepdims=True)
    gamma = np.sqrt(1 + (boost**2).sum(axis=1))
    momenta = np.array([p + boost * (np.vecdot(boost, p) / (gamma + 1) + 0.5 * MASS)[:, None] for p in (rest, -rest)])
    seen = (np.hypot(momenta[..., 0], momenta[..., 1]) > np.maximum(1.5, 0.5 * np.abs(momenta[..., 2]))).all(axis=0)
    return momenta[:, seen][:, :count]


def kinematic_fit(decays: Decays, event: int = 0) -> tuple[batpy.BCKinematicFit, dict]:
    """The mass constraint for one event, and all events for it. The decays must not be displaced."""
    model, events = batpy.BCKinematicFit("J/psi"), decays.events([4, 3, 2])
    for name, arrays in events.items():
        model.add_particle(name, batpy.priors.GaussianMixture(*(each[event] for each in arrays)), coordinates="track")
    model.constrain_mass(list(events), MASS)
    return model, events


def vertex_fit(decays: Decays, event: int = 0) -> tuple[batpy.BCVertexFit, dict]:
    """The common vertex for one event, and all events for it."""
    model, events = batpy.BCVertexFit("vertex", field=FIELD), decays.events([0, 1, 2, 3, 4])
    for name, arrays in events.items():
        model.add_track(name, batpy.priors.GaussianMixture(*(each[event] for each in arrays)))
    return model, events
