"""The p-value of a template fit.

The statistic is the likelihood ratio to a prediction that equals the data, plus the squared pull of each parameter
whose prior acts as a measurement. With many counts it is chi-square distributed. Otherwise it is ranked among toys
of the counts and of those measurements, given their scores, which allows for the fitted parameters.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy import linalg

from batpy.core.arrays import Array
from batpy.core.priors import Density
from batpy.core.seeding import stream
from batpy.fitters.templates.counts import Observation
from batpy.fitters.templates.likelihood import TemplateLikelihood
from batpy.results.p_value import PValue

_TOYS = 2000
_TOYS_PER_DIRECTION = 12
_MEANS_PER_CHUNK = 2**17
_STEP = 1e-3
_RANK_TOLERANCE = 1e-7
_LARGEST_BIAS = 0.03  # of the chi-square's mean, in its standard deviations
_TOY_STREAM = 62


def p_value_at(
    likelihood: TemplateLikelihood, params: Array, priors: Mapping[int, Density], seed: int
) -> PValue | None:
    """The p-value at the mode `params`. `priors` are those of the fitted parameters, by their positions."""
    observation, means = likelihood.observation, likelihood.means_at(params)
    total, variance = observation.nominal(means)[0], observation.variances(means)[0]
    used = variance > 0
    spread = np.sqrt(variance[used])
    slopes, curvatures, pulls = _linearised(likelihood, params, priors)
    measured = np.flatnonzero(curvatures)
    design = np.vstack([slopes.T[used] / spread[:, None], np.diag(np.sqrt(curvatures))[measured]])
    lengths = np.linalg.norm(design, axis=0)
    fitted = design[:, lengths > 0] / lengths[lengths > 0]
    directions = linalg.orth(fitted, _RANK_TOLERANCE) if fitted.size else fitted
    dof = len(design) - directions.shape[1]
    if dof < 1:
        return None
    statistic = float(likelihood.counts.deviances(means).sum() + pulls @ pulls)
    with np.errstate(divide="ignore"):
        bias = np.sum(variance[used] / total[used] ** 2) / 6
    if bias < _LARGEST_BIAS * math.sqrt(2 * dof):
        return PValue.from_chi_square(statistic, dof, "likelihood ratio")
    rng = stream(seed, _TOY_STREAM)
    residuals, deviances = _toys(observation, means, max(_TOYS, _TOYS_PER_DIRECTION * (directions.shape[1] + 2)), rng)
    toy_pulls = rng.standard_normal((len(residuals), len(measured)))
    scores = (
        np.hstack([(residuals - (observation.observed - total))[:, used] / spread, toy_pulls - pulls[measured]])
        @ directions
    )
    toys = deviances + np.vecdot(toy_pulls, toy_pulls)
    return PValue.from_toys(statistic, toys, "likelihood ratio", seed, scores if scores.size else None)


def _linearised(likelihood: TemplateLikelihood, params: Array, priors: Mapping[int, Density]) -> tuple[Array, ...]:
    """The slopes `[parameter, bin]` of the prediction, and each prior as a Gaussian: its curvature and its pull."""
    points = np.tile(params, (len(priors), 2, 1))
    steps, curvatures, pulls = np.zeros((3, len(priors)))
    for row, (position, prior) in enumerate(priors.items()):
        value = params[position]
        width = min(prior.upper - prior.lower, max(abs(value), 1.0))
        step = steps[row] = min(_STEP * width, 0.5 * (value - prior.lower), 0.5 * (prior.upper - value))
        points[row, :, position] = value - step, value + step
        below, here, above = prior.logpdf(value + step * np.arange(-1, 2))
        if (bend := 2 * here - below - above) > 1e-12 * max(1.0, abs(here)):
            curvatures[row], pulls[row] = bend / step**2, 0.5 * (above - below) / math.sqrt(bend)
    chunks = [likelihood.observation.nominal(means) for means in likelihood.means(points.reshape(-1, len(params)))]
    totals = np.concatenate([np.empty((0, likelihood.bins)), *chunks])
    return (totals[1::2] - totals[::2]) / (2 * steps[:, None]), curvatures, pulls


def _toys(observation: Observation, means: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """For toys drawn around `means`: their contents `[toy, bin]` less their own templates' sum, and their deviances."""
    residuals, deviances = [], []
    for rows in np.array_split(np.zeros(count, int), min(count, math.ceil(count * means.size / _MEANS_PER_CHUNK))):
        toys, factors = observation.redrawn(*observation.draw(means[:, rows], rng))
        residuals.append(toys.observed - toys.nominal(means * factors))
        deviances.append(toys.counts().deviances(means * factors).sum(axis=1))
    return np.concatenate(residuals), np.concatenate(deviances)
