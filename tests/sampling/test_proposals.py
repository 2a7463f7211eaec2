"""The learned proposals draw from the densities that they state."""

import numpy as np
import pytest
from scipy import stats

from batpy.engines.exploration.mixture import HEAVY_DOF, Mixture
from batpy.engines.sampling.learned.bend_fitting import fit_bend
from batpy.stats.weights import effective_number

MIXTURE = Mixture(
    np.array([0.7, 0.3]), np.array([[0.0, 0], [2, 1]]), np.array([[[1.0, 0], [0.5, 1]], [[0.3, 0], [0, 2]]])
)


def curved(rng, count):
    first = rng.normal(size=count)
    return np.array([first, first**2 + np.exp(0.5 * first) * 0.2 * rng.normal(size=count), rng.gamma(4, size=count)])


def curved_density(y):
    bent = stats.norm.logpdf(y[1], y[0] ** 2, 0.2 * np.exp(0.5 * np.clip(y[0], -50, 50)))
    return stats.norm.logpdf(y[0]) + bent + stats.gamma.logpdf(y[2], 4)


def test_a_mixtures_density_is_scipys():
    y, expected = np.random.default_rng(0).normal(0, 3, (2, 20)), 0
    for weight, mean, root in zip(MIXTURE.weights, MIXTURE.means, MIXTURE.roots, strict=True):
        core = stats.multivariate_normal(mean, root @ root.T).pdf(y.T)
        tails = stats.multivariate_t(mean, root @ root.T, HEAVY_DOF).pdf(y.T)
        expected += weight * ((1 - MIXTURE.heavy) * core + MIXTURE.heavy * tails)
    np.testing.assert_allclose(MIXTURE.log_density(y), np.log(expected))


@pytest.mark.parametrize("heavy", [0.05, 0.35])
def test_importance_weights_average_to_one(heavy):
    rng = np.random.default_rng(1)
    bent = fit_bend(None, curved(rng, 4000), np.ones(4000))
    for proposal, exact in [(MIXTURE, lambda y: stats.norm.logpdf(y).sum(axis=0)), (bent, curved_density)]:
        drawn = proposal.with_heavy(heavy).sample(rng, 200_000)
        weights = np.exp(exact(drawn.y) - drawn.log_density)
        assert weights.mean() == pytest.approx(1, abs=4 * weights.std() / np.sqrt(len(weights)))


def test_a_bent_gaussian_follows_a_curve_with_a_changing_width():
    rng = np.random.default_rng(2)
    bent = fit_bend(None, curved(rng, 4000), np.ones(4000))
    drawn = bent.sample(rng, 20_000)
    np.testing.assert_allclose(bent.log_density(drawn.y), drawn.log_density, atol=1e-6)
    assert effective_number(np.exp(curved_density(drawn.y) - drawn.log_density)) > 0.7 * 20_000


def test_points_that_lack_a_tail_leave_no_hole_there():
    y = np.random.default_rng(3).normal(size=(6, 20_000))
    seen = y[:, y[2] > -1.5]
    bent = fit_bend(None, seen, np.ones(seen.shape[1]))
    log_weights = stats.norm.logpdf(y).sum(axis=0) - bent.log_density(y)
    assert log_weights.max() < np.log(300)
