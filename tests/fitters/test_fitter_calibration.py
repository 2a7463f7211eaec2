"""Coverage and p-values over pseudo-experiments. benchmarks/fitter_calibration.py runs more of them."""

import numpy as np
import pytest
import scipy.stats

import batpy
from benchmarks.fitter_calibration import CASES, coverage, p_values

EDGES = np.linspace(0, 10, 41)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["graph", "histogram-30-events", "efficiency-5-trials", "unbinned-extended"])
def test_intervals_cover_at_their_rates(case):
    toys, levels = 400, np.array([0.68, 0.95])
    for found in coverage(CASES[case](), toys).values():
        assert (np.abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / toys)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["graph", "histogram-10-events", "histogram-100-events", "efficiency-5-trials", "unbinned-10-events"]
)
def test_p_values_are_uniform(case):
    assert scipy.stats.kstest(p_values(CASES[case](), 400), "uniform").pvalue > 1e-4


def test_many_counts_follow_the_chi_square_law():
    counts = np.random.default_rng(1).poisson(500, 40)
    found = batpy.BCHistogramFitter("c", (counts, EDGES), {"c": (0, 5000)}).p_value(seed=1)
    assert found.value == pytest.approx(scipy.stats.power_divergence(counts, lambda_="log-likelihood").pvalue)


def test_few_counts_are_ranked_among_histograms_with_the_same_total():
    counts = np.random.default_rng(2).poisson(1.5, 40)
    toys = np.random.default_rng(2).multinomial(counts.sum(), np.full(40, 1 / 40), 20_000)
    ratios = scipy.stats.power_divergence(np.vstack([counts, toys]), axis=1, lambda_="log-likelihood").statistic
    found = batpy.BCHistogramFitter("c", (counts, EDGES), {"c": (0, 50)}).p_value(seed=1)
    assert found.value == pytest.approx(np.mean(ratios[1:] >= ratios[0] - 1e-9), abs=4 * found.error)


def test_events_against_scipys_cramer_von_mises_test():
    events = np.random.default_rng(6).exponential(2, 200)
    found = batpy.BCUnbinnedFitter("exp(-r * x)", events, {"r": (0, 5)}, range=(0, np.inf)).p_value(seed=1)
    known = scipy.stats.goodness_of_fit(scipy.stats.expon, events, known_params={"loc": 0}, statistic="cvm", rng=1)
    assert found.value == pytest.approx(known.pvalue, abs=3.5 * found.error)


@pytest.mark.parametrize("count", [15, 200, 20_000])
def test_a_wrong_shape_is_found_out(count):
    events = np.random.default_rng(1).exponential(2, count)
    assert batpy.BCHistogramFitter("c", np.histogram(events, EDGES), {"c": (0, 1e4)}).p_value(seed=1).value < 0.005
    assert (
        batpy.BCUnbinnedFitter("c", events, {"c": (0, 1e4)}, range=(0, 10), extended=True).p_value(seed=1).value < 0.005
    )


def test_a_limit_that_keeps_the_curve_from_the_data_is_no_excuse():
    counts = np.random.default_rng(1).poisson(4, 40)
    assert batpy.BCHistogramFitter("c", (counts, EDGES), {"c": (0, 6)}).p_value(seed=1).value < 0.005
