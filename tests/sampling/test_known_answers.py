import numpy as np
import pytest

from benchmarks import hard
from benchmarks.hard_problems import HARD_PROBLEMS
from tests.models import REFERENCE, benchmark

_SLOW = {"unbinned", "shells", "product", "student", "eight_schools", "skewed"}


def marked(names):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in _SLOW)) for name in names]


@pytest.mark.parametrize("name", marked(REFERENCE))
def test_benchmark_problems_are_right_by_default(name):
    posterior = benchmark(name).sample(seed=11)
    assert min(posterior.ess.values()) >= 10_000
    for key, true in REFERENCE[name]["parameters"].items():
        marginal = posterior.marginal(key)
        assert [marginal.mean, marginal.std] == pytest.approx([true["mean"], true["sd"]], abs=0.05 * true["sd"])
        assert marginal.cdf([true["q05"], true["q95"]]) == pytest.approx([0.05, 0.95], abs=0.012)


@pytest.mark.parametrize("name", marked(HARD_PROBLEMS))
def test_hard_posteriors_are_right_by_default(name):
    assert hard.run(name, seed=101)[0] < hard.LARGEST_DISTANCE


@pytest.mark.parametrize("seeds", [range(200, 205), pytest.param(range(205, 305), marks=pytest.mark.slow)])
def test_random_mixtures_are_right(seeds):
    assert all(hard.run("mixtures", seed)[0] < hard.LARGEST_DISTANCE for seed in seeds)


@pytest.mark.parametrize("seeds", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_four_modes_have_their_weights(seeds):
    centres = np.random.RandomState(8).uniform(-15, 15, (4, 5))
    for seed in range(seeds):
        points = benchmark("four_modes").sample(seed=seed).points()
        nearest = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        assert np.bincount(nearest, minlength=4) / len(points) == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.022)
