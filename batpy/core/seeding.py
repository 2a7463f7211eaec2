"""All randomness of a calculation, derived from one seed."""

from numbers import Integral
from typing import Any

import numpy as np

from batpy.core.errors import ModelError


def choose_seed(seed: Any) -> int:
    """The seed that a result records: the user's, one drawn from their generator, or a fresh one for None."""
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return int(np.random.default_rng(seed).integers(2**63))
    if isinstance(seed, Integral) and 0 <= int(seed) < 2**63:
        return int(seed)
    raise ModelError(f"seed must be a whole number from 0 to 2**63 - 1, a NumPy Generator or None, but got {seed!r}.")


def stream(seed: int, *key: int) -> np.random.Generator:
    """The generator for one part of a calculation. Different keys give independent streams."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))
