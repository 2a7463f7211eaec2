import numpy as np
import pytest
from matplotlib import pyplot

import batpy
from tests.models import Formula

COVARIANCE = np.array([[1.0, 1.2, 0.1], [1.2, 4.0, -0.5], [0.1, -0.5, 0.25]])
PRECISION = np.linalg.inv(COVARIANCE)


@pytest.fixture(scope="module")
def model():
    return Formula(lambda p: -0.5 * p @ PRECISION @ p, **dict.fromkeys("abc", (-100, 100)))


@pytest.fixture(scope="module")
def mode(model):
    return model.find_mode(seed=1)


def test_a_gaussian_profile_has_the_marginal_width(model, mode):
    scan = model.profile("b", mode=mode)
    assert scan.delta == pytest.approx(scan.x**2 / 4, abs=1e-5)
    assert scan.values["a"] == pytest.approx(0.3 * scan.x, abs=1e-3)
    assert scan.intervals()[0] == pytest.approx((-2, 2), abs=1e-3)
    assert 9 < scan.delta[0] < 40


def test_a_slice_has_the_conditional_width(model, mode):
    scan = model.slice("b", mode=mode)
    assert scan.delta == pytest.approx(scan.x**2 * PRECISION[1, 1], abs=1e-4)
    moved = model.slice("b", x=np.linspace(-3, 3, 61), at={"a": 1.0}, mode=mode)
    assert np.mean(moved.intervals()[0]) == pytest.approx(-PRECISION[0, 1] / PRECISION[1, 1], abs=1e-3)


def test_two_dimensions(model, mode):
    scan = model.profile("a", "c", x=9, y=[-1, 0, 0.5], mode=mode)
    nodes = np.stack(np.meshgrid(scan.x, scan.y, indexing="ij"), axis=-1)
    assert scan.delta == pytest.approx(np.vecdot(nodes @ np.linalg.inv(COVARIANCE[::2, ::2]), nodes), abs=1e-4)
    assert scan.threshold() == pytest.approx(2.2957, abs=1e-4) and len(scan.to_table()) == 27


def test_a_profile_changes_to_the_better_branch():
    def branches(p):
        return np.logaddexp(-0.5 * (p[0] ** 2 + (p[1] - 5) ** 2 / 0.1), -1 - 0.5 * ((p[0] - 6) ** 2 + (p[1] + 5) ** 2))

    scan = Formula(branches, x=(-20, 20), y=(-20, 20)).profile("x", seed=1)
    assert scan.delta == pytest.approx(np.minimum(scan.x**2, 2 + (scan.x - 6) ** 2), abs=1e-3)
    assert len(scan.intervals(0.95)) == 2


def test_an_interval_ends_at_a_limit_but_not_at_the_end_of_the_grid():
    model = Formula(lambda p: -0.5 * (p[0] + 1) ** 2, x=(0, 10))
    assert model.profile("x", seed=1).intervals()[0] == pytest.approx((0, np.sqrt(2) - 1), abs=1e-3)
    assert np.isnan(model.profile("x", x=[0, 0.1, 0.2], seed=1).intervals()[0][1])


def test_scans_are_drawn(model, mode):
    assert model.slice("a", mode=mode).plot().get_xlabel() == "a"
    assert model.slice("a", "b", mode=mode).plot().get_ylabel() == "b"
    pyplot.close("all")


def test_bad_requests(model, mode):
    for names, options, hint in [
        (("A",), {}, "Did you mean 'a'"),
        (("a", "a"), {}, "two different"),
        (("a",), {"x": [0, 200]}, r"\[-100, 100\]"),
        (("a", "b"), {"x": 2000, "y": 2000}, "at most"),
    ]:
        with pytest.raises(batpy.ModelError, match=hint):
            model.profile(*names, mode=mode, **options)
    other = Formula(lambda p: -np.sum((p - 1) ** 2), **dict.fromkeys("abc", (-100, 100)))
    with pytest.raises(batpy.ModelError, match="does not belong"):
        other.profile("a", mode=mode)
