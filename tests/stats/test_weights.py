import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from batpy.engines.sampling.learned.independence import visits
from batpy.stats.weights import WeightSummary, independence_time, resample


@given(st.lists(st.floats(-700, 700), min_size=2, max_size=30), st.integers(0, 30))
def test_a_summary_does_not_depend_on_how_the_weights_come(logs, cut):
    summary = WeightSummary().add(np.array(logs[:cut])).add(np.array(logs[cut:]))
    assert summary.log_mean == pytest.approx(special.logsumexp(logs) - np.log(len(logs)), abs=1e-9)


@given(st.lists(st.floats(0, 5), min_size=1, max_size=20).filter(lambda weights: sum(weights) > 0.01))
def test_resampling_is_within_one_of_its_expectation(weights):
    counts = np.bincount(resample(np.random.default_rng(0), np.array(weights), 100), minlength=len(weights))
    assert np.abs(counts - 100 * np.array(weights) / sum(weights)).max() <= 1 + 1e-9


def test_a_proposal_that_misses_three_times_in_four_needs_seven_draws_for_one():
    assert independence_time(np.tile([0.0, -np.inf, -np.inf, -np.inf], 100)) == pytest.approx(7)


@given(st.integers(0, 1000), st.floats(0.1, 5))
def test_visits_are_those_of_a_plain_metropolis_hastings_loop(seed, spread):
    weights = spread * np.random.default_rng(seed).normal(size=(3, 41))
    weights[:, 5::7] = -np.inf
    thresholds = np.random.default_rng(1).standard_exponential(weights.shape)
    for chain, found in enumerate(visits(np.random.default_rng(1), weights[:, 0], weights[:, 1:])):
        standing = 0
        for step in range(1, 41):
            if -thresholds[chain, step] < weights[chain, step] - weights[chain, standing]:
                standing = step
            assert found[step - 1] == standing - 1
