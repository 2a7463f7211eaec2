"""What the tests of stored results share."""

import dataclasses
import functools

import numpy as np

import batpy
from tests.models import Formula

AWKWARD = ("m top", "s-b", "x[0]", "a/b", "Chain", "<b>", "=A1", "50%_$", "sb", "θ", "chain")


def awkward_model():
    """Eight free parameters, of which the kth is normal around k, a fixed one and two observables."""
    ranges = {name: {"lower": -10, "upper": 20} for name in AWKWARD[:-2]}
    ranges["m top"] |= {"label": r"$m_{\tau}$", "unit": "GeV", "upper": np.inf, "bins": [-1, 0, 0.5, 2]}
    model = Formula(lambda p: -0.5 * np.sum((p - np.arange(9)) ** 2), "my model: 1/2", **ranges)
    model.fix("x[0]", 2.0)
    model.add_observable("θ", lambda p: p[0] + p[1])
    model.add_observable("chain", lambda p: 1 / p[0])
    return model


@functools.cache
def awkward_posterior():
    return awkward_model().sample(seed=1, iterations=600)


def line_model(shift=0.0, **changes):
    x = np.arange(5.0)
    y = 1 + 2 * x + shift * (x == 2)
    ranges = {"a": (-10, 10), "b": (-10, 10)} | changes
    model = Formula(lambda p: -0.5 * np.sum((y - p[0] - p[1] * x) ** 2), "line", **ranges)
    model.add_observable("sum", lambda p: p[0] + p[1])
    return model


def assert_same(one, other, path="result"):
    """Equal in every stored field, with the same types throughout."""
    one = one.item() if isinstance(one, np.generic) else one
    assert type(one) is type(other), path
    if dataclasses.is_dataclass(one):
        for field in dataclasses.fields(one):
            if field.metadata.get("stored", True):
                assert_same(getattr(one, field.name), getattr(other, field.name), f"{path}.{field.name}")
    elif isinstance(one, dict | batpy.Table):
        assert_same(list(dict(one).items()), list(dict(other).items()), path)
    elif isinstance(one, tuple | list):
        assert len(one) == len(other), path
        for index, pair in enumerate(zip(one, other, strict=True)):
            assert_same(*pair, f"{path}[{index}]")
    elif isinstance(one, np.ndarray):
        assert one.shape == other.shape and (one.dtype == other.dtype or one.dtype.kind in "OU"), path
        assert np.array_equal(one, other, equal_nan=one.dtype.kind == "f"), path
    else:
        assert repr(one) == repr(other), path
