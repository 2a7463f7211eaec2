"""Histograms of draws: edges that zoom to the posterior, and counts for one variable or a pair."""

import math

import numpy as np

from batpy.core.arrays import Array
from batpy.core.variables import Variable

_TAIL = 5e-4
_MOST_BINS_IN_A_PAIR = 200


def zoomed_edges(draws: Array, variable: Variable) -> Array:
    """The variable's own edges, or else even bins over its draws, short of far outliers and inside its range."""
    if isinstance(variable.bins, tuple):
        return np.array(variable.bins)
    sample = draws.ravel()[:: max(1, draws.size // 200_000)]
    first, low, q1, q3, high, last = np.quantile(sample, [0, _TAIL, 0.05, 0.95, 1 - _TAIL, 1]).tolist()
    if q3 > q1:  # long tails would leave the bulk a few bins
        low, high = max(low, q1 - 3 * (q3 - q1)), min(high, q3 + 3 * (q3 - q1))
    margin = 0.25 * (high - low) or 0.05 * abs(high) or 0.5
    low, high = max(low - margin, first - 0.2 * margin), min(high + margin, last + 0.2 * margin)
    if variable.periodic:
        excess = max(0.0, 0.5 * (high - low - (variable.upper - variable.lower)))
        low, high = low + excess, high - excess
    elif not variable.observable or (variable.lower <= first and last <= variable.upper):
        low, high = max(low, variable.lower), min(high, variable.upper)
    return np.linspace(low, max(high, low + 4 * variable.bins * np.spacing(abs(low))), variable.bins + 1)


def pair_edges(edges: Array) -> Array:
    """The edges for one axis of a 2-D histogram: very fine ones are merged, as the bins multiply."""
    step = math.ceil((len(edges) - 1) / _MOST_BINS_IN_A_PAIR)
    return np.append(edges[:-1:step], edges[-1])


def bin_indices(values: Array, edges: Array) -> Array:
    """Each value's bin. The last bin includes its upper edge, and values outside get the number of bins."""
    bins, flat = len(edges) - 1, values.ravel()
    widths = np.diff(edges)
    if widths.max() - widths.min() < 1e-9 * widths.max():
        indices = np.clip((flat - edges[0]) * (bins / (edges[-1] - edges[0])), 0, bins - 1).astype(np.int32)
    else:
        indices = np.searchsorted(edges[1:-1], flat, "right").astype(np.int32)
    indices[(flat < edges[0]) | (flat > edges[-1])] = bins
    return indices


def count(indices: Array, bins: int) -> Array:
    """The contents of a 1-D histogram, from `bin_indices`."""
    return np.bincount(indices, minlength=bins + 1)[:bins].astype(float)


def count_pairs(first: Array, second: Array, bins: tuple[int, int]) -> Array:
    """The contents of a 2-D histogram, from the `bin_indices` of both variables."""
    counts = np.bincount(first * (bins[1] + 1) + second, minlength=(bins[0] + 1) * (bins[1] + 1))
    return counts.reshape(bins[0] + 1, -1)[:-1, :-1].astype(float)
