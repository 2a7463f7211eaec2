"""Probabilities, and the kinds of interval, as users ask for them."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from batpy.core.arrays import Array
from batpy.core.errors import ModelError
from batpy.core.formatting import percent

ONE_SIGMA, TWO_SIGMA, THREE_SIGMA = SIGMA_LEVELS = tuple(math.erf(sigmas / math.sqrt(2)) for sigmas in (1, 2, 3))
KINDS = ("smallest", "central", "upper", "lower")


def checked_level(level: Any) -> float:
    """A probability strictly between 0 and 1."""
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ModelError(f"A level must lie between 0 and 1, such as 0.95 for 95%, but got {level!r}.")
    return float(level)


def checked_levels(levels: Any) -> tuple[float, ...]:
    """One level or several, rising."""
    listed = list(levels) if isinstance(levels, Iterable) and not isinstance(levels, str) else [levels]
    return tuple(sorted({checked_level(level) for level in listed or [levels]}))


def checked_probabilities(probability: Any) -> Array:
    """One probability or several, 0 and 1 included."""
    values = np.asarray(probability)
    if values.dtype.kind not in "fiu" or not np.all((values >= 0) & (values <= 1)):
        raise ModelError(f"A probability must lie in [0, 1], such as 0.9 for 90%, but got {probability!r}.")
    return values


def probabilities_at_ends(kind: str, level: float) -> tuple[float, float]:
    """The probability below each end of a central interval, or of the range that an upper or lower limit allows."""
    below = {"central": 0.5 * (1 - level), "upper": 0.0, "lower": 1 - level}[kind]
    return below, 1.0 if kind == "lower" else below + level


def describe(kind: str, level: float) -> str:
    """`smallest 68.27%` or `95% upper limit`."""
    return f"{percent(level)} {kind} limit" if kind in ("upper", "lower") else f"{kind} {percent(level)}"
