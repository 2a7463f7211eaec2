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


def run_peer(peer, name, seed):
    """The same for a peer, which is taken to refuse if R exceeds 1.01, its ESS is under 400, or it has diverged."""
    from benchmarks import peers

    settings = argparse.Namespace(
        seed=seed, variant=peers.VARIANTS[peer][0], seconds=3.0, warmup=None, keep_stragglers=False
    )
    start = time.process_time()
    done = getattr(peers, f"run_{peer}")(HARD_PROBLEMS[name], settings)
    seconds, report = time.process_time() - start, peers.summarise(done)
    if (
        not (report["r_hat"] <= 1.01 and report["ess"] >= 400)
        or report.get("divergences")
        or report.get("warns_too_short")
    ):
        return np.nan, seconds
    # The bound is that for 10,000 effective draws, so a peer with fewer is allowed more.
    allowance = max(1.0, np.sqrt(10_000 / report["ess"]))
    return distance(np.moveaxis(done.draws, 2, 0), quantiles_of(name)) / allowance, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=[*HARD_PROBLEMS, "mixtures"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--peer", choices=["emcee", "numpyro"], help="run this sampler in place of batpy")
    options = parser.parse_args()
    runner = functools.partial(run_peer, options.peer) if options.peer else run
    names = [name for name in options.problems if not options.peer or name in HARD_PROBLEMS]
    print(f"{'problem':18}{'right':>6}{'refused':>8}{'wrong':>6}{'worst':>8}{'seconds':>9}  wrong seeds")
    for name in names:
        distances, seconds = np.array([runner(name, seed) for seed in range(options.seeds)]).T
        right, wrong = distances <= LARGEST_DISTANCE, distances > LARGEST_DISTANCE
        counts = f"{right.sum():6}{np.isnan(distances).sum():8}{wrong.sum():6}"
        print(
            f"{name:18}{counts}{np.nan_to_num(distances).max():8.3f}{np.median(seconds):9.2f}",
            *np.flatnonzero(wrong),
            flush=True,
        )


if __name__ == "__main__":
    main()
