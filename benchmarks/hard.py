"""Count right, refused and wrong runs on hard posteriors: python -m benchmarks.hard [PROBLEM ...] [--seeds N]

A run is right if no marginal distribution function is further than 0.025 from that of exact draws, which 10,000
independent draws miss about once in 100,000 times. The problem `mixtures` is a new random mixture for each seed.
"""

import argparse
import functools
import time

import numpy as np

import batpy
from benchmarks.hard_problems import HARD_PROBLEMS, random_mixture
from benchmarks.model import Benchmark

LARGEST_DISTANCE = 0.025
_LEVELS = np.linspace(0, 1, 501)[1:-1]


def exact_quantiles(problem):
    return np.quantile(problem.draw(np.random.default_rng(0), 400_000), _LEVELS, axis=0).T


@functools.cache
def quantiles_of(name):
    return exact_quantiles(HARD_PROBLEMS[name])


def distance(columns, quantiles):
    """The largest Kolmogorov-Smirnov distance of any parameter's draws from its exact quantiles."""
    return max(
        np.abs(np.searchsorted(np.sort(column, axis=None), exact) / np.size(column) - _LEVELS).max()
        for column, exact in zip(columns, quantiles, strict=True)
    )


def run(name, seed):
    """The distance, or NaN for a refusal, and the CPU seconds."""
    problem = random_mixture(seed) if name == "mixtures" else HARD_PROBLEMS[name]
    start = time.process_time()
    try:
        posterior = Benchmark(problem).sample(seed=seed, progress=False)
    except batpy.ConvergenceError:
        return np.nan, time.process_time() - start
    seconds = time.process_time() - start
    quantiles = exact_quantiles(problem) if name == "mixtures" else quantiles_of(name)
    return distance([posterior[key] for key in problem.ranges], quantiles), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=[*HARD_PROBLEMS, "mixtures"])
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    print(f"{'problem':18}{'right':>6}{'refused':>8}{'wrong':>6}{'worst':>8}{'seconds':>9}  wrong seeds")
    for name in options.problems:
        distances, seconds = np.array([run(name, seed) for seed in range(options.seeds)]).T
        right, wrong = distances <= LARGEST_DISTANCE, distances > LARGEST_DISTANCE
        counts = f"{right.sum():6}{np.isnan(distances).sum():8}{wrong.sum():6}"
        print(
            f"{name:18}{counts}{np.nan_to_num(distances).max():8.3f}{np.median(seconds):9.2f}",
            *np.flatnonzero(wrong),
            flush=True,
        )


if __name__ == "__main__":
    main()
