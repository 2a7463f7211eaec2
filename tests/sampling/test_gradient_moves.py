"""Hamiltonian moves: each move keeps exact draws exact, and whole runs give known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import batpy
from batpy.engines.exploration.chart import LINEAR, Chart, Space
from batpy.engines.sampling.gradient import dynamics as dynamics_module
from batpy.engines.sampling.gradient.dynamics import Dynamics
from batpy.engines.sampling.gradient.hierarchy import Hierarchy
from batpy.engines.sampling.gradient.metric import Metric
from batpy.engines.sampling.gradient.peaks import jump
from batpy.model.problem import Problem
from benchmarks import large_problems as large
from benchmarks.model import Benchmark
from tests.models import Formula

FORCED = {"seed": 1, "ess": 1000, "proposal": "hamiltonian"}


def assert_moments(posterior, means, widths, errors=4.8):
    for name, mean, width in zip(posterior.ess, means, widths, strict=False):
        squares = ((posterior[name] - mean) / width) ** 2
        assert abs(posterior[name].mean() - mean) < errors * width / np.sqrt(posterior.ess[name]), name
        assert abs(squares.mean() - 1) < errors * 1.3 * squares.std() / np.sqrt(posterior.tail_ess[name]), name


def assert_right(problem, **options):
    posterior = Benchmark(problem).sample(**FORCED | options)
    assert_moments(posterior, problem.means, problem.widths)
    return posterior


def linear_dynamics(model):
    target = Problem(model, "numpy").target
    chart = Chart(np.full(target.size, LINEAR), np.zeros(target.size), np.ones(target.size))
    return Dynamics.of(Space(target, chart), Metric(np.ones((target.size, 1))))


def funnel_after(move, steps):
    """The smallest Kolmogorov-Smirnov p-value of the funnel's unit normals, after moves from exact draws."""
    dynamics, rng = linear_dynamics(Benchmark(large.funnel(4))), np.random.default_rng(1)
    y = rng.standard_normal((4, 8000))
    y[0] *= 3
    y[1:] *= np.exp(y[0] / 2)
    sample = dynamics.evaluate(y)
    with np.errstate(all="ignore"):
        for _ in range(steps):
            sample = move(dynamics, sample, rng)
    assert np.mean(sample.y[0] != y[0]) > 0.7
    normals = [sample.y[0] / 3, (sample.y[1:] * np.exp(-sample.y[0] / 2)).ravel()]
    return min(stats.kstest(values, "norm").pvalue for values in normals)


def trajectory(dynamics, sample, rng):
    return dynamics.move(dynamics.at(sample), 0.5, 2, rng, local=True).chains.sample


def test_trajectories_with_local_steps_keep_a_funnel_exact():
    assert funnel_after(trajectory, 20) > 1e-4


def test_that_check_notices_a_step_that_is_not_corrected_for(monkeypatch):
    original, last = dynamics_module._step_distribution, []

    def same_at_both_ends(forces, local):
        if last:
            return last.pop()
        last.append(original(forces, local))
        return last[0]

    monkeypatch.setattr(dynamics_module, "_step_distribution", same_at_both_ends)
    assert funnel_after(trajectory, 20) < 1e-4


def test_non_centred_moves_keep_a_funnel_exact():
    hierarchy = Hierarchy(np.arange(4) == 0, np.array([0]), np.full(4, 0.3), np.full(4, 2.0))
    assert funnel_after(hierarchy.move, 4) > 1e-4


def test_jumps_find_the_weights_of_peaks():
    dynamics, rng = linear_dynamics(Benchmark(large.two_peaks(2, share=0.2))), np.random.default_rng(1)
    sample = dynamics.evaluate(rng.standard_normal((2, 4000)) + np.array([[8.0], [0.0]]))
    for _ in range(20):
        sample = jump(dynamics, sample, np.array([[8.2, -7.9], [0.0, 0.1]]), rng)
    assert np.mean(sample.y[0] > 0) == pytest.approx(0.2, abs=4.5 * 0.4 / np.sqrt(4000))


@given(st.integers(2, 12), st.integers(0, 1000))
def test_the_metric_of_a_gaussian_follows_from_points_that_are_not_its_draws(size, seed):
    rng = np.random.default_rng(seed)
    root = np.exp(rng.uniform(-3, 3, (size, 1))) * (np.eye(size) + 0.2 * rng.uniform(-1, 1, (size, size)) / size**0.5)
    offsets = root.diagonal()[:, None] * rng.uniform(0.1, 10) * rng.standard_normal((size, 30 * size))
    metric = Metric(np.ones((size, 1))).improved(offsets, -np.linalg.solve(root @ root.T, offsets), dense=True)
    assert np.linalg.svd(metric.whiten(root), compute_uv=False) == pytest.approx(1.0, abs=0.01)


def test_many_parameters_with_a_hook_get_gradient_moves_by_default():
    problem = large.skewed(100)
    model, inverse = Benchmark(problem), problem.data["inverse"]
    model.log_likelihood_gradient_batch = lambda points: (3 - np.exp(points @ inverse.T)) @ inverse
    posterior = model.sample(seed=1, ess=500)
    assert posterior.run.method.startswith("Hamiltonian")
    assert posterior.run.method.endswith("the model's own gradient")
    assert_moments(posterior, problem.means, problem.widths)


def test_without_gradients_the_summary_says_what_would_be_faster():
    posterior = assert_right(large.piled(40), ess=300, evaluator="numpy")
    assert "differences" in posterior.run.method
    assert "log_likelihood_gradient would be faster" in posterior.summary().replace("\n", " ")


@pytest.mark.slow
def test_a_gradient_that_is_wrong_near_the_peak_cannot_bias_the_draws():
    model = Formula(lambda p: -0.5 * np.sum(p**2), a=(-99, 99), b=(-99, 99))
    model.log_likelihood_gradient_batch = lambda points: -points + 0.5 * (np.abs(points) < 2)
    posterior = model.sample(**FORCED)
    assert "own gradient" in posterior.run.method
    assert_moments(posterior, [0, 0], [1, 1])


def test_scales_limits_circles_and_fixed_parameters_need_no_tuning():
    def log_likelihood(p):
        pulls = ((p[0] - 5e-9) / 1e-9) ** 2 + (p[1] / 1e6) ** 2 + ((p[2] - 3e-42) / 1e-42 - p[1] / 1e6) ** 2
        return -0.5 * (pulls + (p[3] - p[6]) ** 2) - p[4] + 9 * np.cos(p[5])

    circle = {"lower": 0, "upper": 2 * np.pi, "periodic": True}
    ranges = {"a": (-1e-3, 1e-3), "b": (), "c": (-1e-40, 1e-40), "d": (-1e6, 1e6), "e": (0, None)}
    model = Formula(log_likelihood, **ranges, angle=circle, held=(0, 9))
    model.fix("held", 7.0)
    posterior = model.sample(**FORCED)
    assert_moments(posterior, [5e-9, 0, 3e-42, 7, 1], [1e-9, 1e6, 2**0.5 * 1e-42, 1, 1])
    assert np.cos(posterior["angle"]).mean() == pytest.approx(special.i1(9) / special.i0(9), abs=0.015)
    assert np.mean(posterior["angle"] < np.pi) == pytest.approx(0.5, abs=0.07)


def test_a_joint_prior_with_a_wall():
    model = Formula(lambda p: -0.5 * np.sum(p**2) + 0 * np.log(p[1] - p[0]), low=(-9, 9), high=(-9, 9))
    model.log_prior = lambda p: 0.0 if p[0] < p[1] else -np.inf
    mean, width = np.pi**-0.5, (1 - 1 / np.pi) ** 0.5
    assert_moments(model.sample(**FORCED, evaluator="numpy"), [-mean, mean], [width, width])


def test_an_unconstrained_infinite_range_is_named():
    with pytest.raises(batpy.ModelError, match="does not fall off along 'loose'"):
        Formula(lambda p: -0.5 * p[0] ** 2, x=(-9, 9), loose=()).sample(**FORCED)


def test_two_peaks_get_their_weights():
    assert "jumps between 2 peaks" in assert_right(large.two_peaks(8), ess=500).run.method


def test_peaks_that_no_jump_connects_are_not_passed_off_as_converged():
    problem = large.two_peaks(20, share=0.5, ratio=0.4)
    with pytest.raises(batpy.ConvergenceError, match="'x0'"):
        Benchmark(problem).sample(**FORCED, max_iterations=300, start=np.array([[8.0] + [0.1] * 19]), evaluator="numpy")


def test_the_same_seed_gives_the_same_draws_through_a_file(tmp_path):
    model, options = Benchmark(large.gaussian(3)), {"seed": 1, "proposal": "hamiltonian", "chains": 4}
    model.sample(iterations=210, checkpoint=tmp_path / "run.h5", **options)
    resumed = model.sample(iterations=300, checkpoint=tmp_path / "run.h5", **options)
    assert np.array_equal(resumed["x0"], model.sample(iterations=300, **options)["x0"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        large.skewed,
        large.piled,
        large.two_peaks,
        lambda: large.gaussian(100, 0.9999, 1e6),
        lambda: large.hierarchical(10),
        lambda: large.hierarchical(25),
        lambda: large.hierarchical(60),
        lambda: large.funnel(40),
    ],
    ids=["skewed", "piled", "two peaks", "thin in a wide range", "8 values", "23 values", "58 values", "funnel"],
)
def test_large_posteriors_are_right_by_default(make):
    pytest.importorskip("jax")
    assert_right(make(), proposal="auto")


@pytest.mark.slow
def test_a_funnel_that_is_not_recognised_is_right_or_refused(monkeypatch):
    monkeypatch.setattr("batpy.engines.sampling.gradient.warm_up.hierarchy_of", lambda *arguments: None)
    try:
        assert_right(large.funnel(10), max_iterations=2000)
    except batpy.ConvergenceError as error:
        assert "'x0'" in str(error) or "diverged" in str(error)
