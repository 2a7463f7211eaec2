import numpy as np
import pytest

from benchmarks import calibration


@pytest.mark.slow
@pytest.mark.parametrize("case", calibration.CASES)
def test_ranks_are_uniform(case):
    p_value, _, refused = calibration.calibrate(case, toys=60, seed=2)
    assert p_value > calibration.SMALLEST_P
    assert refused <= 3


def test_the_calibration_sees_a_likelihood_that_counts_the_data_three_times(monkeypatch):
    class Overconfident(calibration.Spectrum):
        def log_likelihood(self, params):
            return 3 * super().log_likelihood(params)

    monkeypatch.setitem(calibration.CASES, "wrong", lambda rng: calibration.from_model(Overconfident, rng))
    p_value, coverage, _ = calibration.calibrate("wrong", toys=30)
    assert p_value < calibration.SMALLEST_P and not np.isclose(coverage, 0.9, atol=0.1)
