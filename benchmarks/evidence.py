"""The evidence against exact answers, and against nautilus.

`python -m benchmarks.evidence pulls [seeds] [method] [problem ...]` or `python -m benchmarks.evidence nautilus`.
"""

import sys
import time

import numpy as np

from benchmarks.model import REFERENCE, Benchmark
from benchmarks.problems import PROBLEMS


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def pulls(seeds=50, method="auto", *names):
    print(f"{'':16}{'mean pull':>10}{'width':>8}{'largest':>9}{'error':>8}{'calls':>12}{'seconds':>9}  fallbacks")
    for name in names or PROBLEMS:
        runs = [timed(Benchmark(PROBLEMS[name]).integrate, seed=seed, method=method) for seed in range(int(seeds))]
        errors = np.array([found.log_error for found, _ in runs])
        z = (np.array([found.log_value for found, _ in runs]) - REFERENCE[name]["log_evidence"]) / errors
        calls, seconds = np.median([(found.likelihood_calls, seconds) for found, seconds in runs], axis=0)
        print(
            f"{name:16}{z.mean():10.2f}{z.std():8.2f}{np.abs(z).max():9.2f}{np.median(errors):8.4f}{calls:12,.0f}"
            f"{seconds:9.3f}  {sum(bool(found.skipped) for found, _ in runs)}",
            flush=True,
        )


def _nautilus(name):
    """500 live points and one network, run to its default of 10,000 effective points, which gives +-0.01."""
    from nautilus import Sampler

    problem = PROBLEMS[name]
    low, high = np.array(list(problem.ranges.values())).T
    sampler = Sampler(
        lambda cube: low + (high - low) * cube,
        lambda point: problem.log_likelihood(point, problem.data),
        n_dim=len(low),
        n_live=500,
        n_networks=1,
        seed=1,
    )
    sampler.run(discard_exploration=True)
    return sampler.log_z, sampler.n_eff**-0.5


def against_nautilus():
    import nautilus  # noqa: F401  (imports are not timed)

    Benchmark(PROBLEMS["line"]).integrate(seed=0)
    for name in ("histogram", "peak_search", "four_modes"):
        exact = REFERENCE[name]["log_evidence"]
        (value, error), theirs = timed(_nautilus, name)
        runs = [timed(Benchmark(PROBLEMS[name]).integrate, seed=seed) for seed in range(5)]
        found, ours = runs[0][0], np.mean([seconds for _, seconds in runs])
        print(
            f"{name:12} nautilus {theirs:5.1f} s, off by {value - exact:+.3f} +- {error:.3f}; "
            f"batpy {ours:.3f} s, off by {found.log_value - exact:+.3f} +- {found.log_error:.3f}; {theirs / ours:.0f}x",
            flush=True,
        )


if __name__ == "__main__":
    {"pulls": pulls, "nautilus": against_nautilus}[sys.argv[1] if sys.argv[1:] else "pulls"](*sys.argv[2:])
