import pytest
from hypothesis import given
from hypothesis import strategies as st

from batpy.core.formatting import with_error


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(1.234, 0.01, "1.2340 +- 0.0100"), (3e-20, 1e-21, "3.000e-20 +- 0.100e-20"), (12345.6, 789, "12346 +- 789")],
)
def test_a_value_is_rounded_to_its_error(value, error, text):
    assert with_error(value, error) == text


@given(st.floats(-1e6, 1e6), st.integers(-60, 60))
def test_rounding_loses_a_hundredth_of_the_error_at_most(pull, exponent):
    error = 1.7 * 10.0**exponent
    value, printed_error = map(float, with_error(pull * error, error).split(" +- "))
    assert abs(value - pull * error) <= 0.01 * error
    assert printed_error == pytest.approx(error, rel=0.01, abs=0)
