"""Unchanged NumPy code under JAX, and the sources of gradients."""

import importlib.util
import math

import numpy as np
import pytest
from scipy import special, stats

import batpy
from batpy.evaluation import auto
from batpy.model.problem import Problem
from tests.models import Formula, benchmark

jax = pytest.importorskip("jax")

X = np.linspace(0.1, 2.0, 7)
COUNTS = np.array([0.0, 1, 3, 2, 0, 5, 4])
POINTS = np.random.default_rng(0).uniform(0.6, 1.9, (70, 3))


def filled(p):
    table = np.zeros((2, 3))
    table[1] = p * p
    table[0][1] = p[0]
    table[:, 2] += p[1]
    p[0] = 7.0
    return np.sum(table * [[1, 2, 3], [4, 5, 6]]) + p[0] * p[2]


def matrices(p):
    covariance = np.array([[p[0] + 2, p[1]], [p[1], p[2] + 2]])
    return -X[:2] @ np.linalg.solve(covariance, X[:2]) - np.linalg.slogdet(covariance)[1]


STYLES = {
    "scipy.stats": lambda p: stats.poisson.logpmf(COUNTS, p[0] * X).sum() + stats.t(4).logpdf(p[1] / p[2]),
    "math and a loop": lambda p: sum(math.exp(-p[0] * x) * math.erf(p[1]) + math.lgamma(p[2] + x) for x in X),
    "logpdf": lambda p: np.sum(batpy.logpdf.voigt(X, *p) + batpy.logpdf.split_normal(X, *p)),
    "reductions": lambda p: special.logsumexp(np.outer(p, X), axis=0).max() + np.cumsum(p)[[0, 2]].prod(),
    "filled arrays": filled,
    "matrices": matrices,
    "branches": lambda p: -p[0] * p[2] if p[0] > p[1] else p[1] ** 2,
    "an index from a parameter": lambda p: X[int(3 * p[0])] * p[1] * p[2],
}


def model_of(function):
    return Formula(function, a=(0.5, 2), b=(0.5, 2), c=(0.5, 2))


def differences(function, points):
    steps = 1e-6 * np.eye(points.shape[1])
    return np.array([[(function(point + step) - function(point - step)) / 2e-6 for step in steps] for point in points])


@pytest.mark.parametrize("style", STYLES)
def test_values_and_gradients_match_plain_python(style):
    function = STYLES[style]
    problem = Problem(model_of(function), "jax")
    assert problem.likelihood(POINTS) == pytest.approx([function(point.copy()) for point in POINTS], rel=1e-11)
    assert "not JAX" not in problem.likelihood.description
    assert problem.gradient.description == "JAX"
    gradients = problem.target.gradient(POINTS, lambda: np.full(POINTS.shape, 1e-7))
    assert gradients == pytest.approx(differences(function, POINTS), rel=1e-4, abs=1e-5)


def test_the_users_jax_settings_stay():
    before = dict(jax.config.values)
    problem = Problem(model_of(lambda p: 1e10 + np.sum(p)), "jax")
    assert problem.likelihood(POINTS) - 1e10 == pytest.approx(POINTS.sum(axis=1), abs=1e-5)
    assert dict(jax.config.values) == before
    assert jax.numpy.ones(1).dtype == np.float32


def test_code_written_in_jax_has_a_gradient():
    with jax.enable_x64(True):
        problem = Problem(model_of(lambda p: jax.numpy.sum(jax.numpy.sin(p))))
        assert problem.gradient(POINTS) == pytest.approx(np.cos(POINTS))


def test_a_function_that_jax_lacks_is_named_and_run_plainly():
    problem = Problem(model_of(lambda p: special.struve(1.0, p[0])), "jax")
    assert problem.likelihood(POINTS) == pytest.approx(special.struve(1.0, POINTS[:, 0]))
    assert problem.likelihood.description == "plain loop (not JAX, because JAX does not have struve)"


def test_without_jax_the_summary_says_how_to_get_it(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *more: None if name == "jax" else find(name, *more))
    posterior = benchmark("line").sample(seed=1, ess=300, evaluator="jax")
    assert "pip install jax" in posterior.run.evaluator


def test_large_data_go_to_jax_once_that_pays(monkeypatch):
    monkeypatch.setitem(auto._COMPILE_SECONDS, "JAX", 0.01)
    model = benchmark("unbinned")
    problem = Problem(model)
    points = problem.target.draw_prior(np.random.default_rng(1), 300)
    problem.likelihood(points[:10])
    assert problem.likelihood.description != "JAX"
    assert problem.likelihood(points) == pytest.approx(model.log_likelihood_batch(points), rel=1e-12)
    assert problem.likelihood.description == "JAX"
