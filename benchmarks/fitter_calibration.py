"""The curve fitters over pseudo-experiments drawn from the prior: coverage, and the uniformity of the p-values.

python -m benchmarks.fitter_calibration coverage|p-values [CASE ...] [--toys N]
"""

import argparse

import numpy as np
import scipy.stats

import batpy

X = np.linspace(0.5, 9.5, 12)
PEAK = {"mean": (4, 6), "sigma": (0.3, 1.0)}
TURN_ON = {"plateau": (0.7, 1.0), "threshold": (3, 6), "width": (0.5, 2)}


def graph(**options):
    ranges = {"a": (5, 20), "tau": (2, 8)}
    return batpy.BCGraphFitter("a * exp(-x / tau)", parameters=ranges, **options)


def histogram(events, bins):
    """A falling spectrum of `events` to twice as many."""
    data, ranges = (np.zeros(bins), np.linspace(0, 10, bins + 1)), {"n": (events, 2 * events), "slope": (0.1, 0.5)}
    return batpy.BCHistogramFitter("n * slope * exp(-slope * x)", data, ranges)


def peak(events):
    ranges = {"area": (0.3 * events, 0.6 * events), **PEAK, "p0": (0.05 * events, 0.1 * events)}
    return batpy.BCHistogramFitter("gaussian + pol0", (np.zeros(40), np.linspace(0, 10, 41)), ranges)


def efficiency(trials, bins):
    total = (np.full(bins, trials), np.linspace(0, 10, bins + 1))
    return batpy.BCEfficiencyFitter("logistic", (total, total), TURN_ON)


def unbinned(events, extended=False):
    ranges = {"n": (events, 2 * events) if extended else 1.0, "slope": (0.1, 0.5)}
    data = np.linspace(1, 9, events)
    return batpy.BCUnbinnedFitter("n * slope * exp(-slope * x)", data, ranges, range=(0, 10), extended=extended)


CASES = {
    "graph": lambda: graph(data=(X, X, (0.4 + 0 * X, 0.7 + 0 * X))),
    "graph-x-errors": lambda: graph(data=(X, X, 0.4, 0.1)),
    "graph-covariance": lambda: graph(data=(X, X), covariance=0.25 * 0.7 ** np.abs(X - X[:, None])),
    "histogram-10-events": lambda: histogram(8, 40),
    "histogram-30-events": lambda: histogram(22, 40),
    "histogram-5-bins": lambda: histogram(15, 5),
    "histogram-100-events": lambda: histogram(80, 40),
    "histogram-10000-events": lambda: histogram(10_000, 20),
    "histogram-peak": lambda: peak(100),
    "efficiency-1-trial": lambda: efficiency(1, 60),
    "efficiency-5-trials": lambda: efficiency(5, 20),
    "efficiency-50-trials": lambda: efficiency(50, 20),
    "unbinned-10-events": lambda: unbinned(10),
    "unbinned-300-events": lambda: unbinned(300),
    "unbinned-extended": lambda: unbinned(12, extended=True),
}


def p_values(fitter, toys, seed=1):
    """The default p-value of each pseudo-experiment that has one."""
    rng, found = np.random.default_rng(seed), []
    for number in range(toys):
        truth = [fitter.prior_of(v.name).draw(rng, 1)[0] if v.free else v.fixed for v in fitter.variables]
        toy = fitter.with_data(fitter.simulate(truth, rng))
        start = {v.name: value for v, value in zip(fitter.variables, truth, strict=True) if v.free}
        mode = toy.find_mode(seed=number, method="minuit", start=start)
        found.append(toy.p_value(mode=mode, seed=number).value)
    return np.array(found)


def coverage(fitter, toys, seed=1):
    """The share of central 68% and 95% intervals that hold the truth, for each free parameter."""
    ensemble = batpy.ensemble_test(fitter, toys, seed=seed)
    names = [variable.name for variable in fitter.variables if variable.free]
    return {name: [ensemble.coverage(name, level).value for level in (0.68, 0.95)] for name in names}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("coverage", "p-values"))
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--toys", type=int, default=1000)
    options = parser.parse_args()
    for case in options.cases:
        if options.study == "coverage":
            found = coverage(CASES[case](), options.toys)
            text = "  ".join(f"{name} {low:.1%} {high:.1%}" for name, (low, high) in found.items())
        else:
            found = p_values(CASES[case](), options.toys)
            shares = "  ".join(f"below {cut}: {np.mean(found < cut):.1%}" for cut in (0.05, 0.5, 0.95))
            test = scipy.stats.kstest(found, "uniform")
            text = f"{shares}  KS distance {test.statistic:.3f} (p = {test.pvalue:.2g})"
        print(f"{case:24}{text}", flush=True)


if __name__ == "__main__":
    main()
