"""Time to 1,000 effective draws on large posteriors, beside NumPyro's NUTS.

    OMP_NUM_THREADS=1 taskset -c 0 python -m benchmarks.gradients [PROBLEM ...] [--seed N] [--no-peer]

Times are CPU seconds with compiling and warm-up, and without imports. The ESS is ArviZ's bulk ESS of the worst
parameter. NumPyro runs one chain for 500 warm-up steps, which is the least that it could get away with, once with
a diagonal and once with a dense mass matrix. It is charged only for the draws that 1,000 ESS take at its rate.
The error is the largest difference of any mean from the exact one, or else from NumPyro's, in Monte Carlo errors.
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from arviz_stats.base import array_stats

from benchmarks import large_problems, large_templates
from benchmarks.model import Benchmark

ESS = 1000
WARM_UP = 500
PROBLEMS = {"skewed": large_problems.skewed, "templates": large_templates.problem}


def effective_sizes(draws):
    return np.array([float(array_stats.ess(column, method="bulk")) for column in draws])


def run_batpy(name, problem, seed):
    """Seconds, and the draws `[parameter, chain, draw]`."""
    start = time.process_time()
    model = large_templates.build() if name == "templates" else Benchmark(problem)
    posterior = model.sample(ess=ESS, seed=seed, progress=False)
    return time.process_time() - start, np.array([posterior[key] for key in problem.ranges])


def run_numpyro(problem, seed, dense):
    """Seconds of set-up, seconds of sampling, and the draws `[parameter, chain, draw]`."""
    low, high = np.array(list(problem.ranges.values())).T
    prior = numpyro.distributions.Uniform(low, high)
    data = {name: jnp.asarray(value) for name, value in problem.data.items()}

    def model():
        numpyro.factor("likelihood", problem.log_likelihood(numpyro.sample("p", prior.to_event(1)), data, jnp))

    start = time.process_time()
    kernel = numpyro.infer.NUTS(model, dense_mass=dense, init_strategy=numpyro.infer.init_to_median)
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=WARM_UP, num_samples=1, progress_bar=False)
    mcmc.run(jax.random.key(seed))
    state = jax.block_until_ready(mcmc.last_state)
    set_up = time.process_time() - start

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, state.z["p"]

    # Compiled off the clock, as a user who asks for all draws at once compiles only once.
    advance = jax.jit(lambda state: jax.lax.scan(step, state, length=400)).lower(state).compile()
    start = time.process_time()
    free = jax.block_until_ready(advance(state))[1]
    draws = numpyro.distributions.biject_to(prior.support)(free)
    return set_up, time.process_time() - start, np.asarray(draws).T[:, None]


def largest_error(draws, means, mean_errors):
    own = draws.std(axis=(1, 2)) / np.sqrt(effective_sizes(draws))
    return np.abs((draws.mean(axis=(1, 2)) - means) / np.hypot(own, mean_errors)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    numpyro.enable_x64()
    jnp.zeros(1).block_until_ready()
    for name in options.problems:
        problem = PROBLEMS[name]()
        seconds, draws = run_batpy(name, problem, options.seed)
        print(f"{name}: batpy {seconds:.1f} s for an ESS of {effective_sizes(draws).min():.0f}", flush=True)
        if exact := isinstance(problem, large_problems.Known):
            print(f"  largest error {largest_error(draws, problem.means, 0.0):.1f}")
        for dense in () if options.no_peer else (False, True):
            set_up, sampling, theirs = run_numpyro(problem, options.seed, dense)
            sizes = effective_sizes(theirs)
            total = set_up + sampling * ESS / sizes.min()
            errors = theirs.std(axis=(1, 2)) / np.sqrt(sizes)
            agreement = "" if exact else f", largest error {largest_error(draws, theirs.mean(axis=(1, 2)), errors):.1f}"
            print(
                f"  NumPyro, {'dense' if dense else 'diagonal'}: {total:.1f} s ({set_up:.1f} s of set-up), "
                f"{total / seconds:.1f} times as long{agreement}",
                flush=True,
            )


if __name__ == "__main__":
    main()
