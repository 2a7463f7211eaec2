"""The gradient hooks, and the gradient of a whole target."""

import numpy as np
import pytest
from scipy import stats

import batpy
from batpy.model.problem import Problem
from tests.models import Formula

POINTS = np.random.default_rng(0).uniform(0.1, 0.9, (20, 3))


def gradient_of(model, points=POINTS):
    return Problem(model, "numpy").target.gradient(points, lambda: np.full(points.shape, 1e-8))


def cubic(**hooks):
    model = Formula(lambda p: np.sum(p**3), a=(0, 1), b=(0, 1), c=(0, 1))
    vars(model).update(hooks)
    return model


@pytest.mark.parametrize("hook", ["log_likelihood_gradient", "log_likelihood_gradient_batch"])
def test_a_hook_serves_the_free_parameters(hook):
    model = cubic(**{hook: lambda p: 3 * p**2})
    model.fix("b", 0.5)
    assert gradient_of(model, POINTS[:, :2]) == pytest.approx(3 * POINTS[:, :2] ** 2, rel=1e-14)
    assert model.log_likelihood_gradient(POINTS[0]) == pytest.approx(model.log_likelihood_gradient_batch(POINTS)[0])


def test_a_wrong_hook_is_named_and_left_out(caplog):
    model = cubic(log_likelihood_gradient=lambda p: 3 * p**2 * [1, -1, 1])
    assert gradient_of(model) == pytest.approx(3 * POINTS**2, rel=1e-5)
    assert "its derivative by 'b' is" in caplog.text


def test_a_hook_of_the_wrong_shape_is_an_error():
    with pytest.raises(batpy.ModelError, match=r"must return shape \(3,\).*returned shape \(2,\)"):
        gradient_of(cubic(log_likelihood_gradient=lambda p: p[:2]))


def test_priors_of_one_family_are_evaluated_together_and_stay_normalised():
    shared = stats.beta(2, 3)
    priors = [stats.norm(0, 2), stats.norm(1, 0.5), stats.norm(loc=3), shared, shared, stats.beta(4, 2), lambda x: x]
    model = Formula(lambda p: 0.0, **{f"x{k}": (0, 1, prior) for k, prior in enumerate(priors)})
    x = np.random.default_rng(1).uniform(0.01, 0.99, (20, len(priors)))
    assert Problem(model).target.log_prior(x) == pytest.approx([model.log_prior(point) for point in x])
    beta = 1 / x[:, 3:5] - 2 / (1 - x[:, 3:5])
    normal = ([0, 1, 3] - x[:, :3]) / [4, 0.25, 1]
    exact = np.column_stack([normal, beta, 3 / x[:, 5] - 1 / (1 - x[:, 5]), 1 / x[:, 6]])
    assert gradient_of(model, x) == pytest.approx(exact, rel=1e-6, abs=1e-6)


def test_nothing_is_called_where_a_joint_prior_is_zero():
    def gradient(p):
        assert p[0] < p[1]
        return np.array([-1, 1, 0]) / (p[1] - p[0])

    model = Formula(lambda p: np.log(p[1] - p[0]), a=(0, 1), b=(0, 1), c=(0, 1))
    model.log_prior = lambda p: 2 * p[2] if p[0] < p[1] else -np.inf
    model.log_likelihood_gradient = gradient
    exact = [gradient(p) + np.array([0, 0, 2]) if p[0] < p[1] else np.zeros(3) for p in POINTS]
    assert gradient_of(model) == pytest.approx(np.array(exact), abs=1e-5)
