"""Times of small template fits and of their ensemble tests, and the coverage over 1,000 toys with --coverage."""

import argparse
import time

import numpy as np
from iminuit import Minuit, cost

import batpy


def timed(work):
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


def inputs(bins):
    rng, edges = np.random.default_rng(1), np.linspace(0, 10, bins + 1)

    def sample(signal, background):
        return np.histogram(np.append(rng.normal(4, 0.7, signal), rng.exponential(4, background)), edges)

    return sample(15 * bins, 150 * bins), {"signal": sample(100 * bins, 0), "background": sample(0, 300 * bins)}


def with_iminuit(toys, templates):
    for toy in toys:
        minuit = Minuit(cost.Template(*toy.to_numpy(), [each for each, _ in templates.values()]), 300, 3000)
        minuit.migrad().hesse()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coverage", action="store_true")
    coverage = parser.parse_args().coverage
    data, templates = inputs(20)
    batpy.BCTemplateFitter(data, templates).fit(seed=1, ess=100)  # imports are not timed
    for bins in (20, 200, 2000):
        fitters = [batpy.BCTemplateFitter(*inputs(bins), template_statistics=each) for each in (False, True)]
        exact, profiled = (timed(lambda fitter=fitter: fitter.fit(seed=1))[1] for fitter in fitters)
        print(f"{bins} bins: fit() takes {exact:.3f} s with exact templates, {profiled:.3f} s with their statistics")
    fitter, truth = batpy.BCTemplateFitter(data, templates), {"signal": 300, "background": 3000}
    for method, toys in (("posterior", 30), ("mode", 250)):
        seconds = timed(lambda m=method, n=toys: batpy.ensemble_test(fitter, n, truth, seed=1, method=m))[1]
        print(f"ensemble by {method}: {1e3 * seconds / toys:.1f} ms a toy")
    toys = [fitter.simulate(truth, np.random.default_rng(seed)) for seed in range(100)]
    seconds = timed(lambda: with_iminuit(toys, templates))[1]
    print(f"iminuit.cost.Template, Migrad and Hesse: {1e3 * seconds / len(toys):.1f} ms a toy")
    if coverage:
        fitter.add_shape_systematic("slope", "background", templates["background"][0] * np.linspace(0.8, 1.2, 20))
        print(batpy.ensemble_test(fitter, 1000, seed=1))


if __name__ == "__main__":
    main()
