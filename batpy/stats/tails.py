"""How heavy the tail of importance weights is."""

import math

import numpy as np

from batpy.core.arrays import Array
from batpy.stats.weights import normalised

HEAVY_TAIL = 0.7
_FEWEST_IN_A_TAIL = 10


def tail_index(largest: Array, count: int) -> float:
    """The shape k of a generalised Pareto distribution that fits the `largest` of `count` log weights.

    The weights have 1/k moments, and above `HEAVY_TAIL` their mean converges too slowly to be trusted (Vehtari,
    Simpson, Gelman, Yao and Gabry 2024). The estimate is Zhang and Stephens' (2009). It is infinite if there are
    too few weights, and -inf if the largest are all the same.
    """
    length = min(int(min(0.2 * count, 3 * math.sqrt(count))), len(largest) - 1)
    if length < _FEWEST_IN_A_TAIL or not np.isfinite(largest.max()):
        return math.inf
    weights = np.exp(np.sort(largest)[-length - 1 :] - largest.max())
    excess = weights[1:] - weights[0]
    quartile = excess[int(length / 4 + 0.5) - 1]
    if quartile <= 1e-12 * excess[-1] or excess[-1] < 1e-9:
        return -math.inf if weights[0] > 0.1 else math.inf
    nodes = 30 + int(math.sqrt(length))
    rates = 1 / excess[-1] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = rates @ normalised(length * (np.log(-rates / shapes) - shapes - 1))
    return float(np.log1p(-rate * excess).mean())
